"""Requests that keep failing back off, and are reported for as long as they fail."""

import math

import pytest

from tests.cluster.helpers import copy_of
from tests.faults import injections as faults
from tests.faults.settling import mirrors
from tests.support.objects import CLASSES, LEASES, published
from tests.support.waiting import consistently, eventually


def hand_lease_to(sup, holder):
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 3600}
    if sup.get(LEASES, "class-syncer"):
        sup.patch(LEASES, "class-syncer", {"spec": spec})
    else:
        sup.create(LEASES, {"metadata": {"name": "class-syncer"}, "spec": spec})


@pytest.mark.parametrize(("code", "reason"), [(409, "AlreadyExists"), (404, "NotFound")])
def test_creates_that_keep_failing_back_off_and_are_reported(sup, tenant, start, behind_proxy, code, reason):
    proxy, names = behind_proxy(tenant), [f"class-{number}" for number in range(20)]
    for name in names:
        sup.create(CLASSES, published(name))
    creates = proxy.inject(faults.refusal(code, reason), faults.class_create, math.inf)
    sup.register(proxy.config(), "red")
    daemon = start()

    def backs_off():
        # A delay that doubles takes minutes to reach these counts.
        return creates.hits <= 12 * len(names) and sum(map(faults.class_list, proxy.exchanges)) <= 10

    eventually(lambda: not backs_off() or len(tenant.events("SyncFailed")) == len(names))
    consistently(backs_off)
    sup.event("SyncFailed", "red")
    assert daemon.metric("syncer_tenants", state="synced") == 0
    proxy.heal()
    eventually(lambda: mirrors(tenant, sup), 90)


def test_a_failure_ends_with_the_work_that_met_it(sup, tenant, start, behind_proxy):
    proxy = behind_proxy(tenant)
    sup.create(CLASSES, published("fast"))
    proxy.inject(faults.status(401), faults.class_create, math.inf)
    sup.register(proxy.config(), "red")
    daemon = start("--leader-elect").wait_for("unauthorized")
    hand_lease_to(sup, "another-replica")
    eventually(lambda: not daemon.leads())
    sup.delete(CLASSES, "fast")
    eventually(lambda: daemon.metric("syncer_published_objects") == 0)
    hand_lease_to(sup, "")
    daemon.wait_for("synced")


@pytest.mark.parametrize("side", ["tenant", "super"])
def test_watches_that_keep_failing_back_off_and_are_reported(sup, tenant, start, behind_proxy, side):
    proxies = {"super": behind_proxy(sup), "tenant": behind_proxy(tenant)}
    proxy = proxies[side]
    sup.register(proxies["tenant"].config(), "red")
    daemon = start(kubeconfig=proxies["super"].config()).wait_for("synced")
    eventually(lambda: proxy.watching("storageclasses"))
    proxy.exchanges.clear()
    watches = proxy.inject(faults.status(500), lambda exchange: exchange.is_watch, math.inf)
    proxy.cut_watches()

    def is_reported():
        if side == "tenant":
            return daemon.metric("syncer_tenants", state="unreachable") == 1
        health = daemon.samples("syncer_super_watch_healthy")
        return [each.value for each in health if each.labels["resource"] == "storageclasses"] == [0]

    eventually(is_reported)
    consistently(is_reported, 60)  # a list that succeeds in between does not end it
    assert watches.hits
    for requests in (faults.class_list, faults.class_watch):
        assert sum(map(requests, proxy.exchanges)) <= 12
    proxy.heal()
    eventually(lambda: not is_reported(), 90)
    sup.create(CLASSES, published("fast"))
    copy_of(tenant, "fast")
    daemon.wait_for("synced")
