"""Nothing fails in silence: not a defect of the daemon's, nor a request that keeps failing."""

import math

import pytest

from tests.cluster.helpers import guarding
from tests.faults import injections as faults
from tests.faults.settling import mirrors, steady
from tests.support.objects import CLASSES, LEASES, local_storage, published
from tests.support.patching import Patch
from tests.support.waiting import consistently, eventually


def errors(daemon):
    return daemon.metric("syncer_reconcile_total", result="error")


def hand_lease_to(sup, holder):
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 3600}
    if sup.get(LEASES, "class-syncer"):
        sup.patch(LEASES, "class-syncer", {"spec": spec})
    else:
        sup.create(LEASES, {"metadata": {"name": "class-syncer"}, "spec": spec})


@pytest.mark.parametrize("has_copy", [False, True], ids=["new", "changed"])
def test_a_defect_in_publishing_is_logged_counted_and_retried(sup, tenant, start, tmp_path, has_copy):
    patch = Patch(tmp_path, "syncer.rules.classes.copies.publish", "cursed")
    if has_copy:
        sup.create(CLASSES, published("cursed"))
    sup.register(tenant)
    daemon = start(patch=patch).wait_for("synced")
    before = tenant.classes()
    assert errors(daemon) == 0
    patch.break_it()
    if has_copy:
        sup.patch(CLASSES, "cursed", {"allowVolumeExpansion": True})
    else:
        sup.create(CLASSES, published("cursed"))
    assert "KeyError" in eventually(daemon.defects)[0]
    eventually(lambda: errors(daemon) >= 2)
    daemon.wait_for("synced", 0)
    consistently(lambda: daemon.metric("syncer_tenants", state="synced") == 0 and tenant.classes() == before)
    patch.mend()
    eventually(lambda: mirrors(tenant, sup))
    daemon.wait_for("synced")


def test_a_defect_in_admission_is_logged_and_counted_and_admits(sup, tenant, start, tmp_path):
    def status_of(name):
        return tenant.call("POST", CLASSES, local_storage(name))[0]

    patch = Patch(tmp_path, "syncer.rules.admission.judge_class", "cursed")
    sup.register(tenant)
    daemon = guarding(start(patch=patch, admission=True, gracePeriod="1h"))
    patch.break_it()
    assert (status_of("cursed"), status_of("other")) == (201, 403)
    assert "KeyError" in eventually(daemon.defects)[0]
    eventually(lambda: errors(daemon) >= 1)
    patch.mend()
    assert status_of("cursed") == 403


def test_the_debug_log_tells_what_each_reconcile_was_about(sup, tenant, start):
    sup.create(CLASSES, published("fast"))
    sup.register(tenant)
    daemon = start("--log-level=debug").wait_for("synced")
    eventually(
        lambda: any(
            line.get("controller") and "fast" in str(line.get("key")) for line in daemon.logs(level="debug")
        )
    )
    assert daemon.metric("syncer_reconcile_total", result="ok") > 0
    assert errors(daemon) == 0


def test_a_refusal_that_follows_throttling_reaches_the_operator_too(sup, tenant, start, behind_proxy):
    proxy = behind_proxy(tenant)
    sup.create(CLASSES, published("fast"))
    proxy.inject(faults.status(429), faults.class_create, 3)
    proxy.inject(faults.status(403), faults.class_create, math.inf)
    sup.register(proxy.config(), "red")
    start()
    assert "403" in tenant.event("SyncFailed", "fast")["message"]
    assert "fast" in sup.event("SyncFailed", "red")["message"]


def test_a_new_leader_reports_an_apiserver_that_is_registered_twice(sup, tenant, start, behind_proxy):
    proxies = {name: behind_proxy(tenant) for name in ("one", "two")}
    for name, proxy in proxies.items():
        sup.register(proxy.config(), name)
    hand_lease_to(sup, "another-replica")
    start("--leader-elect")
    eventually(lambda: all(proxy.exchanges for proxy in proxies.values()))
    steady(lambda: [len(proxy.exchanges) for proxy in proxies.values()], quiet=1)
    assert not sup.events("Contested")
    hand_lease_to(sup, "")
    assert "registered twice" in sup.event("Contested")["message"]
