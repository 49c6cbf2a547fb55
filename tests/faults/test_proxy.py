"""The proxy does what the fault tests rely on."""

import contextlib
import http.client
import json
import queue
import ssl
import threading

import pytest

from syncer import pki
from tests.support.objects import CLASSES, storage_class
from tests.support.proxy import Proxy
from tests.support.waiting import consistently


@pytest.fixture
def proxy(tenant):
    with Proxy(tenant) as proxy:
        yield proxy


def lines_of(proxy, path):
    """A queue that fills with the lines of the answer, after a None for its headers."""
    context = ssl.create_default_context(cadata=proxy.cluster.plane.ca.cert.decode())
    pki.load_into(context, proxy.cluster.plane.admin)
    connection = http.client.HTTPSConnection(proxy.server.removeprefix("https://"), context=context)
    connection.request("GET", path, headers={"User-Agent": "class-syncer/test"})
    lines = queue.Queue()

    def read():
        with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
            response = connection.getresponse()
            lines.put(None)
            for line in response:
                lines.put(json.loads(line))

    threading.Thread(target=read, daemon=True).start()
    return lines


def watch(proxy):
    version = proxy.cluster.must("GET", CLASSES)["metadata"]["resourceVersion"]
    lines = lines_of(proxy, f"{CLASSES}?watch=true&resourceVersion={version}")
    lines.get(timeout=30)
    return lines


def test_a_frozen_proxy_says_nothing_until_it_thaws(proxy, tenant):
    events = watch(proxy)
    proxy.freeze()
    tenant.create(CLASSES, storage_class("fast"))
    listing = lines_of(proxy, CLASSES)
    consistently(lambda: events.empty() and listing.empty(), 0.3)
    proxy.thaw()
    assert events.get(timeout=30)["type"] == "ADDED"
    assert [listing.get(timeout=30), listing.get(timeout=30)["kind"]] == [None, "StorageClassList"]
    assert "list" in [entry["verb"] for entry in tenant.requests()]


def test_held_watches_deliver_late_and_silenced_ones_never(proxy, tenant):
    silenced = watch(proxy)
    proxy.silence_watches()
    proxy.hold_watches()
    held = watch(proxy)
    tenant.create(CLASSES, storage_class("fast"))
    consistently(held.empty, 0.3)
    proxy.release_watches()
    assert held.get(timeout=30)["type"] == "ADDED"
    consistently(silenced.empty, 0.3)
