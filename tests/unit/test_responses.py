import asyncio
import time
from types import SimpleNamespace

import orjson
import pytest

from syncer.kube.responses import Reader
from syncer.rules.classes import copies
from syncer.rules.kinds import STORAGE_CLASS
from tests.support.objects import published
from tests.unit.virtual_time import virtual_time


@pytest.mark.parametrize(
    ("is_tenant", "size", "take_turns"), [(True, 300_000, True), (True, 1000, False), (False, 300_000, False)]
)
@virtual_time
async def test_only_a_tenants_large_objects_take_turns(is_tenant, size, take_turns):
    reader, document = Reader(is_tenant=is_tenant), {"padding": "x" * size}

    async def parsed_at():
        assert await reader.parse(bytearray(orjson.dumps(document))) == document
        return time.monotonic()

    times = await asyncio.gather(*(parsed_at() for _ in range(3)))
    assert len(set(times)) == (3 if take_turns else 1)


@pytest.mark.parametrize(("item", "limit"), [({}, 150_000), ("", 600_000)])
async def test_what_is_published_can_be_read_back_with_the_tenants_labels_on_it(item, limit):
    def wanted(count):
        return copies.publish(STORAGE_CLASS, published("fast", allowedTopologies=[item] * count), ())

    assert f"{limit:,}" in (copies.why_uncopyable(STORAGE_CLASS, wanted(limit)) or "")
    largest = wanted(limit - 100)
    assert copies.why_uncopyable(STORAGE_CLASS, largest) is None
    copy, keys = copies.build(STORAGE_CLASS, largest, None, {}), range(copies.MAX_METADATA_KEYS)
    copy["metadata"]["labels"] |= {f"k{key}": "" for key in keys}
    copy["metadata"]["managedFields"] = [{f"f:k{key}": {} for key in keys}]
    assert await Reader(is_tenant=True).parse(bytearray(orjson.dumps(copy))) == copy


def answer(*chunks):
    rest = iter([*chunks, b""])

    async def readany():
        return next(rest)

    return SimpleNamespace(content=SimpleNamespace(readany=readany))


async def watch(response, handled):
    async with asyncio.timeout(30) as timeout:
        await Reader(is_tenant=True).events(response, timeout, handled.append)


async def test_tenants_that_send_a_burst_of_events_take_turns():
    handled = []
    bursts = (answer(b'{"from": "%s"}\n' % name * 3) for name in (b"red", b"blue"))
    await asyncio.gather(*(watch(each, handled) for each in bursts))
    assert [event["from"] for event in handled] == ["red", "blue"] * 3


async def test_waiting_for_its_turn_does_not_time_out_a_watch(monkeypatch):
    loop, handled = asyncio.get_running_loop(), []
    now = loop.time()
    with monkeypatch.context() as patch:
        patch.setattr(loop, "time", lambda: now)
        watching = asyncio.create_task(watch(answer(b"{}\n" * 100), handled))
        while not watching.done():
            now += 1  # as if the other tenants' events took a second
            await asyncio.sleep(0)
    await watching
    assert len(handled) == 100
