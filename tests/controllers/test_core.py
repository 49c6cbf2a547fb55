"""What a change costs, and what happens at a tenant's limit."""

import time

from syncer.tenant import cache
from tests.cluster.helpers import annotate, come_to_rest, copy_of, has_classes
from tests.support.objects import CLASSES, published, storage_class
from tests.support.statuses import install_crd, is_ready, named, status_of
from tests.support.waiting import eventually

RETIRE_ON, SUCCESSOR = "class-syncer/retire-on", "class-syncer/successor"


def test_a_change_to_one_class_leaves_the_deprecated_ones_alone(sup, tenant, start):
    for number in range(30):
        sup.create(CLASSES, published(f"old-{number}", annotations={RETIRE_ON: "2999-01-01"}))
    sup.create(CLASSES, published("replaced", annotations={RETIRE_ON: "2999-01-01", SUCCESSOR: "new"}))
    sup.create(CLASSES, published("plain"))
    sup.register(tenant)
    daemon = start().wait_for("synced")
    come_to_rest(tenant)

    def reconciles():
        return sum(daemon.metric("syncer_reconcile_total", controller=each) for each in ("copies", "catalog"))

    before = reconciles()
    sup.patch(CLASSES, "plain", annotate({"changed": "yes"}))
    tenant.event("Updated", "plain")
    time.sleep(30)
    assert reconciles() - before < 10

    sup.create(CLASSES, published("new"))
    eventually(
        lambda: [each for each in tenant.events("Deprecated", "replaced") if '"new"' in each["message"]]
    )


def test_a_copy_that_would_take_a_tenant_past_its_limit_waits_for_room(sup, tenant, start, monkeypatch):
    monkeypatch.setattr(cache, "MAX_OBJECTS", 4)
    install_crd(sup)
    for name in ("own-1", "own-2"):
        tenant.create(CLASSES, storage_class(name))
    for name in "abc":
        sup.create(CLASSES, published(name))
    id_ = sup.register(tenant)
    start(mode="allow", withdrawal="prompt")
    status = status_of(sup, id_, lambda found: "limit of 4" in str(found["conditions"]))
    assert (status["state"], named(status["conditions"], "type")["Ready"]["reason"]) == (
        "synced",
        "OverLimit",
    )
    assert "limit of 4" in tenant.event("OverLimit", "c")["message"]
    time.sleep(60)
    assert not tenant.events("SyncFailed") + sup.events("SyncFailed")

    tenant.delete(CLASSES, "own-1")
    copy_of(tenant, "c")
    status_of(sup, id_, is_ready)
    for name in "abc":
        sup.delete(CLASSES, name)
    has_classes(tenant, "own-2")
