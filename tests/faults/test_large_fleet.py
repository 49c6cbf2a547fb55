"""Above 200 tenants, watches begin late and together. Paused tenants make up the number."""

import asyncio
import threading

import pytest

from tests.faults.settling import mirrors
from tests.support.objects import CLAIMS, CLASSES, CONFIG_MAPS, claim, published
from tests.support.waiting import eventually

PAUSED = {"name": "paused", "tenantSelector": {"matchLabels": {"paused": "yes"}}, "paused": True}


@pytest.fixture
def proxy(sup, tenant, behind_proxy):
    sup.create(CLASSES, published("fast"))
    for number in range(200):
        sup.register(tenant, f"paused-{number}", {"paused": "yes"})
    proxy = behind_proxy(tenant)
    sup.register(proxy.config(), "red")
    return proxy


def test_what_a_tenant_does_right_after_its_first_sync_is_seen(sup, tenant, proxy, start):
    start(policies=[PAUSED])
    eventually(lambda: tenant.get(CLASSES, "fast"))
    tenant.delete(CLASSES, "fast")
    tenant.create(CLAIMS, claim("lost", storageClassName="missing"))
    tenant.event("Restored", "fast")
    tenant.event("ClassNotOffered", "lost")
    assert mirrors(tenant, sup)


def claim_requests(proxy):
    return [each for each in proxy.exchanges if each.path.endswith("persistentvolumeclaims")]


def test_a_connection_is_left_open_for_the_next_write_after_each_list(tenant, proxy, start):
    for number in range(10):
        tenant.create(CLAIMS, claim(f"data-{number}", storageClassName="fast"))
    daemon, port = start(policies=[PAUSED]), int(proxy.server.rpartition(":")[2])
    for lists in (1, 2):
        eventually(lambda lists=lists: sum(each.is_watch for each in claim_requests(proxy)) >= lists)
        eventually(lambda: proxy.watching("storageclasses") and proxy.watching("persistentvolumeclaims"))
        eventually(lambda: sum(each[1] == port for each in daemon.descriptors()) > 2)
        proxy.cut_watches()


def test_the_record_is_read_after_new_watches_even_if_it_was_being_written(sup, proxy, start):
    start(policies=[PAUSED]).wait_for("synced")
    eventually(lambda: proxy.watching("storageclasses") and proxy.watching("persistentvolumeclaims"))
    released = threading.Event()

    async def hold(exchange):
        await asyncio.to_thread(released.wait, 45)
        return await exchange.forward()

    def is_record(exchange):
        return exchange.path == f"{CONFIG_MAPS}/class-syncer"

    # The write with the log line: one with the summary alone would leave more to write.
    held = proxy.inject(hold, lambda each: is_record(each) and b"storageClassName: slow" in each.body)
    sup.create(CLASSES, published("slow"))
    eventually(lambda: held.hits)
    proxy.exchanges.clear()
    proxy.cut_watches()
    eventually(lambda: len({each.path for each in proxy.exchanges if each.is_watch}) == 2)
    released.set()
    eventually(lambda: any(is_record(each) and each.method == "GET" for each in proxy.exchanges))


def test_a_connection_that_carried_many_claims_is_not_kept(tenant, proxy, start):
    for number in range(10):
        tenant.create(CLAIMS, claim(f"data-{number}", storageClassName="missing"))
    start(policies=[PAUSED])
    tenant.event("ClassNotOffered", "data-9")
    [bulky] = [each for each in claim_requests(proxy) if "continue" in each.query]
    eventually(lambda: bulky.request.transport is None)


def test_a_probe_leaves_no_connection_to_the_webhook(proxy, start):
    daemon = start(policies=[PAUSED], admission=True)
    eventually(lambda: [each.value for each in daemon.samples("syncer_tenant_webhook_reachable")] == [1])

    def callers():
        return [each for each in daemon.descriptors() if each[0] == daemon.webhook_port and each[1]]

    eventually(lambda: not callers(), 15)  # an idle connection would get 20 s


@pytest.mark.soak
def test_a_silent_watch_is_noticed(sup, tenant, proxy, start):
    start(policies=[PAUSED]).wait_for("synced")
    eventually(lambda: proxy.watching("storageclasses") and proxy.watching("persistentvolumeclaims"))
    proxy.silence_watches()
    tenant.delete(CLASSES, "fast")
    tenant.create(CLAIMS, claim("lost", storageClassName="missing"))
    eventually(lambda: mirrors(tenant, sup), 90)
    tenant.event("ClassNotOffered", "lost")
