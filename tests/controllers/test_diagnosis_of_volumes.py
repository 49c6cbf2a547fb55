"""What a claim that has its volume is told: of a resize, a class that retires, or a loss."""

import time

import pytest

from tests.cluster import platforms
from tests.cluster.helpers import come_to_rest, label
from tests.cluster.stalls import (
    bind,
    report,
    resize,
)
from tests.controllers.hosted import IN_SUPER, Hosted, told
from tests.support.objects import (
    CLAIMS,
    CLASSES,
    PUBLIC,
    published,
)
from tests.support.waiting import eventually


@pytest.mark.parametrize("is_deleted", [True, False])
def test_a_class_that_super_deleted_or_the_platform_skips_cannot_be_resized(is_deleted, sup, tenant, start):
    red = Hosted(sup, tenant)
    if not is_deleted:
        sync = {"enabled": True, "selector": {"matchLabels": PUBLIC}}
        platforms.vcluster_config(sup, "red", {"sync": {"fromHost": {"storageClasses": sync}}})
    sup.create(CLASSES, published("old", allowVolumeExpansion=True))
    start(withdrawDelay="5s", **red.settings).wait_for("synced")
    original, _ = red.bound("data", storageClassName="old")
    come_to_rest(tenant)
    if is_deleted:
        sup.delete(CLASSES, "old")
    else:
        sup.patch(CLASSES, "old", label(**dict.fromkeys(PUBLIC)))
    told(tenant, "data", "cannot be resized")
    assert "cannot be resized" in tenant.event("Retiring", "old")["message"]
    assert "none can be resized" in sup.event("WithdrawalPending", "old")["message"]
    resize(tenant, original, "2Gi")
    assert "was withdrawn in the super cluster" in tenant.event("ResizeStalled", "data")["message"]


def test_a_retiring_class_that_is_then_deleted_takes_its_promise_back(sup, tenant, start):
    red = Hosted(sup, tenant)
    sup.create(CLASSES, published("old", allowVolumeExpansion=True))
    start(withdrawDelay="1s", **red.settings).wait_for("synced")
    red.bound("data", storageClassName="old")
    come_to_rest(tenant)
    sup.patch(CLASSES, "old", label(**dict.fromkeys(PUBLIC)))
    told(tenant, "data", "can still be resized")
    sup.delete(CLASSES, "old")
    told(tenant, "data", "cannot be resized")
    eventually(lambda: "cannot be resized" in str(tenant.events("Retiring")))


def test_a_resize_that_failed_and_then_succeeded_asks_for_a_pod(sup, tenant, start):
    red = Hosted(sup, tenant)
    start(**red.settings).wait_for("synced")
    original, counterpart = red.bound("data")
    resize(tenant, original, "2Gi")
    resize(sup, counterpart, "2Gi")
    report(sup, counterpart, "VolumeResizeFailed", "the array is busy", "Warning")
    assert "lower" not in told(tenant, "data", "the array is busy")
    conditions = [
        {"type": each, "status": "True"} for each in ("ControllerResizeError", "FileSystemResizePending")
    ]
    status = {"conditions": conditions, "allocatedResourceStatuses": {"storage": "NodeResizePending"}}
    sup.patch(IN_SUPER, f"{counterpart['metadata']['name']}/status", {"status": status})
    told(tenant, "data", "Start a pod")
    assert tenant.event("ResizeStalled")["type"] == "Normal"


@pytest.mark.parametrize("capacity", [{"storage": "1Gi"}, None])
def test_k3k_is_said_to_pass_no_resize_on(capacity, sup, tenant, start):
    red = Hosted(sup, tenant, "k3k")
    start(**red.settings).wait_for("synced")
    original, _ = red.bound("data")
    tenant.patch(CLAIMS, "data/status", {"status": {"capacity": capacity}})
    time.sleep(10)
    assert not tenant.events(name="data")
    resize(tenant, original, "2Gi")
    told(tenant, "data", "passes no resize on")


def test_a_claim_that_is_lost_only_in_the_tenant_is_to_be_kept(sup, tenant, start):
    red = Hosted(sup, tenant, "k3k")
    start(**red.settings).wait_for("synced")
    red.bound("data")
    tenant.patch(CLAIMS, "data/status", {"status": {"phase": "Lost"}})
    told(tenant, "data", "the data is safe. Keep the claim")


def test_a_withdrawal_takes_the_place_of_the_promise_of_a_resize(sup, tenant, start):
    red = Hosted(sup, tenant)
    retires = {"class-syncer/retire-on": "2999-01-01"}
    sup.create(CLASSES, published("old", annotations=retires, allowVolumeExpansion=True))
    red.bound("data", storageClassName="old")
    start(**red.settings, withdrawal="prompt").wait_for("synced")
    told(tenant, "data", "can still be resized")
    sup.delete(CLASSES, "old")
    told(tenant, "data", "ClassWithdrawn")


@pytest.mark.parametrize("phase_in_tenant", ["Lost", "Bound"])
def test_a_volume_that_is_lost_in_super_is_not_said_to_be_safe(phase_in_tenant, sup, tenant, start):
    red = Hosted(sup, tenant, "k3k")
    start(**red.settings).wait_for("synced")
    _, counterpart = red.bound("data")
    sup.patch(IN_SUPER, f"{counterpart['metadata']['name']}/status", {"status": {"phase": "Lost"}})
    tenant.patch(CLAIMS, "data/status", {"status": {"phase": phase_in_tenant}})
    assert "safe" not in told(
        tenant, "data", "ClaimLost: This claim has lost its volume in the super cluster"
    )


def test_a_claim_that_waits_on_a_retiring_class_has_one_event(sup, tenant, start):
    red = Hosted(sup, tenant)
    sup.create(CLASSES, published("old"))
    start(withdrawDelay="1s", **red.settings | {"stallAfter": "15s"}).wait_for("synced")
    red.bound("data", storageClassName="old")
    come_to_rest(tenant)
    sup.patch(CLASSES, "old", label(**dict.fromkeys(PUBLIC)))
    told(tenant, "data", "is retiring")
    original, counterpart = red.both("late", storageClassName="old")
    told(tenant, "late", "ClassDeprecated")
    told(tenant, "late", "no longer offered here")
    bind(sup, counterpart)
    bind(tenant, original)
    tenant.event("Resolved", "late")
    assert "is retiring" in tenant.event("ClassDeprecated", "late")["message"]
