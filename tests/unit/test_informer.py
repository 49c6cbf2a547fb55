"""The informer's timing, on virtual time, against a stand-in that fails on demand."""

import asyncio
import contextlib
import itertools
import time
from unittest import mock

import pytest
from structlog.testing import capture_logs

from syncer.kube.errors import ApiError, RequestTimeout, Unreachable
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection
from syncer.kube.responses import Reader
from syncer.runtime.tasks import scoped_tasks
from tests.unit.virtual_time import virtual_time

PATH = "/apis/example.com/v1/widgets"
NO_ROUTE = ApiError(404, "Not Found")


def widget(name, version):
    metadata = {"name": name, "uid": name, "resourceVersion": str(version)}
    return {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata}


class Server:
    """`cut` ends each watch: after how many seconds, and with which error."""

    def __init__(self):
        self.reader, self.connections = Reader(is_tenant=True), mock.Mock()
        self.version, self.items, self.groups = 10, [widget("a", 10)], ["other.example.com/v1"]
        self.list_error = self.cut = self.send = None
        self.lists, self.watches = [], []

    async def page(self, path, query, *_):
        if query["limit"] > 1:
            self.lists.append(time.monotonic())
        if self.list_error:
            raise self.list_error
        return {"metadata": {"resourceVersion": str(self.version)}, "items": self.items}

    async def request(self, verb, path):
        if self.groups is None:
            raise NO_ROUTE
        return {"groups": [{"versions": [{"groupVersion": each}]} for each in self.groups]}

    async def watch(self, path, query, deadline, handle, _headers):
        self.watches.append(query["resourceVersion"])
        self.send = lambda change, obj: handle({"type": change, "object": obj})
        seconds, error = self.cut or (int(query["timeoutSeconds"]), None)
        await asyncio.sleep(seconds)
        if error:
            raise error


@contextlib.asynccontextmanager
async def informing(server, project=lambda obj: obj["metadata"]["resourceVersion"], **callbacks):
    informer = Informer(server, Collection("widgets", (PATH,)), project, **callbacks)
    async with scoped_tasks() as tasks:
        tasks.create_task(informer.run())
        await asyncio.sleep(0.001)
        yield informer


@virtual_time
async def test_watches_follow_on_from_the_last_event_with_a_new_list_every_half_hour():
    async with informing(server := Server()) as informer:
        server.send("ADDED", widget("b", 11))
        await asyncio.sleep(1400)
        assert (informer.items, len(server.lists)) == ({"a": "10", "b": "11"}, 1)
        assert server.watches[:3] == ["10", "11", "11"]
        await asyncio.sleep(800)
        assert (informer.items, len(server.lists)) == ({"a": "10"}, 2)


@pytest.mark.parametrize("error", [Unreachable("reset"), None], ids=["reset", "closed"])
@virtual_time
async def test_a_cut_watch_resumes_unless_the_server_went_back_in_time(error):
    server = Server()
    server.cut = (50, error)
    async with informing(server) as informer:
        await asyncio.sleep(600)
        assert (len(server.lists), len(server.watches), informer.is_current) == (1, 12, True)
        assert server.connections.verify_again.call_count == 11
        server.version, server.items = 5, [widget("restored", 5)]
        await asyncio.sleep(51)
        assert informer.items == {"restored": "5"}


@pytest.mark.parametrize("error", [ApiError(410, "too old"), RequestTimeout("no answer")])
@virtual_time
async def test_an_expired_or_dead_watch_leads_to_a_list(error):
    server = Server()
    server.cut = (20, error)
    async with informing(server):
        await asyncio.sleep(22)
        assert len(server.lists) == 2


@virtual_time
async def test_watches_that_keep_failing_back_off_and_are_reported_until_one_lasts():
    server = Server()
    server.cut = (0, ApiError(500, "broken"))
    async with informing(server) as informer:
        assert informer.is_current
        await asyncio.sleep(600)
        assert min(later - earlier for earlier, later in itertools.pairwise(server.lists[6:])) >= 21
        assert (informer.is_readable, informer.is_current, informer.error.status) == (True, False, 500)
        server.cut = None
        await asyncio.sleep(36)
        assert informer.is_current


@virtual_time
async def test_a_failed_list_keeps_the_items_and_heeds_retry_after():
    async with informing(server := Server()) as informer:
        server.list_error = ApiError(429, "later", retry_after=40)
        informer.relist()
        await asyncio.sleep(100)
        assert (informer.items, informer.is_readable) == ({"a": "10"}, False)
        assert server.lists[-1] - server.lists[-2] == pytest.approx(40)


@pytest.mark.parametrize(
    ("groups", "is_absent"), [(["other.example.com/v1"], True), (None, False), ([], False)]
)
@virtual_time
async def test_only_discovery_shows_that_an_api_is_absent(groups, is_absent):
    server = Server()
    server.list_error, server.groups = NO_ROUTE, groups
    async with informing(server) as informer:
        assert (informer.is_absent, informer.is_readable) == (is_absent, False)


@virtual_time
async def test_an_event_older_than_our_own_write_is_ignored():
    async with informing(server := Server()) as informer:
        informer.learn(widget("a", 13))
        server.send("MODIFIED", widget("a", 11))
        server.send("DELETED", widget("a", 12))
        assert informer.items == {"a": "13"}
        server.send("DELETED", widget("a", 14))
        assert informer.items == {}


@virtual_time
async def test_the_late_reply_to_a_delete_does_not_hide_its_successor_from_a_list():
    def on_change(key, _):
        if key == "first":
            informer.learn_gone("a", "10")

    async with informing(server := Server(), on_change=on_change) as informer:
        server.version, server.items = 20, [widget("first", 15), widget("a", 12)]
        informer.relist()
        await asyncio.sleep(1)
        assert informer.items == {"first": "15", "a": "12"}


@virtual_time
async def test_a_defect_in_a_callback_is_not_taken_for_the_servers_fault():
    on_change = mock.Mock(side_effect=[KeyError("bug"), None])
    with capture_logs() as lines:
        async with informing(Server(), on_change=on_change) as informer:
            assert "internal error" in str(informer.error)
            await asyncio.sleep(1)
            assert (informer.is_current, on_change.call_count) == (True, 2)
    assert [type(line["exc_info"]) for line in lines if line["log_level"] == "error"] == [KeyError]


@pytest.mark.parametrize("arrives_by", ["list", "watch"])
@pytest.mark.parametrize(("labels", "is_defect"), [({"tier": "a"}, True), (["a"], False), ({"a": 1}, False)])
@virtual_time
async def test_a_projection_that_fails_is_our_defect_unless_the_object_is_malformed(
    arrives_by, labels, is_defect
):
    server, odd = Server(), widget("odd", 11)
    odd["metadata"]["labels"] = labels
    server.items = [odd] if arrives_by == "list" else []

    async def watch(path, query, deadline, handle, _headers):
        handle({"type": "ADDED", "object": odd})

    server.watch = watch
    with capture_logs() as lines:
        async with informing(server, lambda obj: obj["metadata"]["labels"]["teir"]) as informer:
            await asyncio.sleep(10)
    assert ("internal error" if is_defect else "not what an apiserver sends") in str(informer.error)
    assert any("exc_info" in line for line in lines) == is_defect
