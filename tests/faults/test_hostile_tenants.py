"""A tenant that works against the daemon costs only itself, and gets a bounded number of writes."""

import pytest
import yaml

from tests.faults.settling import class_writes, mirrors, steady
from tests.simulated.webhook import MUTATING, class_webhook, refuse, rewrite
from tests.support.objects import CLASSES, local_storage, published, storage_class
from tests.support.waiting import eventually


def wait_until_consulted(tenant, seen):
    eventually(lambda: tenant.call("POST", f"{CLASSES}?dryRun=All", storage_class("trial")) and seen)


def test_a_tenant_that_refuses_copies_is_told_and_keeps_the_old_one(sup, tenant, other, start):
    sup.create(CLASSES, published("fast", parameters={"type": "hdd"}))
    sup.register(tenant)
    sup.register(other)
    start(withdrawDelay="1m")
    old = eventually(tenant.classes)

    def no_creates(request):
        return refuse("no new classes here") if request["operation"] == "CREATE" else {"allowed": True}

    with class_webhook(tenant, no_creates, failurePolicy="Ignore") as seen:
        wait_until_consulted(tenant, seen)
        sup.delete(CLASSES, "fast")
        sup.create(CLASSES, published("fast", parameters={"type": "ssd"}))
        sup.create(CLASSES, published("new"))
        eventually(lambda: mirrors(other, sup))
        for name in ("fast", "new"):
            assert "no new classes here" in tenant.event("SyncFailed", name)["message"]
        assert steady(lambda: len(seen), quiet=1.5) < 30, "retries do not back off"
        assert tenant.classes() == old
    eventually(lambda: mirrors(tenant, sup))


@pytest.mark.parametrize(
    ("path", "value"),
    [("/allowVolumeExpansion", True), pytest.param("/parameters", {"zone": "a"}, marks=pytest.mark.soak)],
    ids=["mutable-field", "immutable-field"],
)
def test_a_tenant_that_rewrites_copies_is_not_fought(sup, tenant, other, start, path, value):
    def decide(request):
        return {"allowed": True} if request["operation"] == "DELETE" else rewrite(path, value)

    with class_webhook(tenant, decide, MUTATING) as seen:
        wait_until_consulted(tenant, seen)
        sup.create(CLASSES, published("fast"))
        sup.register(tenant)
        sup.register(other)
        start(gracePeriod="100ms")
        eventually(lambda: tenant.events("Contested", "fast") or tenant.events("SyncFailed", "fast"))
        assert steady(lambda: len(tenant.writes("storageclasses")), quiet=2) <= 15
        assert len(tenant.saved()) <= 1
        assert mirrors(other, sup)


def test_a_flood_of_classes_leaves_others_served_and_nothing_unsaved(sup, other, start, simulator):
    flooder = simulator.tenant("flooder")
    sup.register(flooder)
    sup.register(other)
    daemon = start().wait_for("synced", 2)
    flooder.preload(CLASSES, local_storage(), (f"flood-{number}" for number in range(4000)))
    eventually(flooder.saved)
    sup.create(CLASSES, published("fast"))
    eventually(lambda: mirrors(other, sup) and "fast" in other.summary())
    eventually(lambda: flooder.get(CLASSES, "fast") and class_writes(flooder, "delete"))
    daemon.kill()
    saved = {yaml.safe_load(item["data"]["manifest.yaml"])["metadata"]["name"] for item in flooder.saved()}
    assert {*class_writes(flooder, "delete")} <= saved
    assert len(saved) <= 1000
