"""Beside a platform's own class sync, or kubectl. The test makes the writes that they were seen to make."""

import contextlib
import re

import pytest
import yaml

from tests.cluster import platforms
from tests.cluster.helpers import come_to_rest, guarding, uid
from tests.cluster.platforms import HOME
from tests.faults.settling import mirrors, recovered, times_said
from tests.support.objects import CLAIMS, CLASSES, NAMESPACES, claim, local_storage, published, storage_class
from tests.support.waiting import eventually

BLAME = {"Adopted", "Restored", "RemovalScheduled", "Removed", "Contested"}


def reasons(tenant):
    return {event["reason"] for event in tenant.events()}


def bind_claim(tenant, class_name):
    tenant.create(CLAIMS, claim("data", storageClassName=class_name, volumeName="volume"))
    tenant.patch(CLAIMS, "data/status", {"status": {"phase": "Bound"}})


@contextlib.contextmanager
def before_the_daemon_hears(to_super, tenant):
    """The daemon sees what is done to the tenant inside this block, and only then what was done to super."""
    eventually(lambda: to_super.watching("storageclasses"))
    to_super.hold_watches()
    yield
    come_to_rest(tenant)
    to_super.release_watches()


@pytest.mark.parametrize(
    ("source", "copied", "cure"),
    [
        ("vcluster", storage_class("private"), r"sync\.fromHost\.storageClasses"),
        ("virtualcluster", published("premium", {"tier": "premium"}), r"offer the class to this tenant"),
    ],
    ids=["vcluster", "virtualcluster"],
)
def test_a_sync_that_keeps_creating_a_class_is_reported_to_the_operator_once(
    sup, tenant, start, source, copied, cure
):
    sup.create(CLASSES, copied)
    getattr(platforms, source)(sup, "red", tenant.config())
    policies = [{"name": "basic", "classSelector": {"matchLabels": {"tier": "basic"}}}]
    guarding(start(sources=[source], policies=policies, admission=True))
    for _ in range(30):
        assert tenant.call("POST", CLASSES, copied)[0] == 403
    come_to_rest(sup, tenant)
    assert times_said(tenant, "Rejected") <= 2
    assert [line["reason"] for line in tenant.log()].count("Rejected") <= 2
    message = sup.event("Contested")["message"]
    assert copied["metadata"]["name"] in message
    assert re.search(cure, message)
    assert times_said(sup, "Contested") == 1


@pytest.mark.parametrize(
    "in_super", [storage_class("private"), published("premium")], ids=lambda obj: obj["metadata"]["name"]
)
def test_a_person_who_keeps_applying_a_class_of_super_is_not_taken_for_a_sync(sup, tenant, start, in_super):
    sup.create(CLASSES, in_super)
    sup.register(tenant)
    guarding(start(policies=[{"classSelector": {"matchLabels": {"tier": "basic"}}}], admission=True))
    for _ in range(5):
        assert tenant.call("POST", f"{CLASSES}?fieldManager=kubectl-client-side-apply", in_super)[0] == 403
    come_to_rest(sup, tenant)
    assert (times_said(tenant, "Rejected"), sup.events("Contested")) == (5, [])


@pytest.mark.parametrize(("mode", "notice"), [("enforce", "RemovalBlocked"), ("warn", "NotSupported")])
def test_a_tenants_class_that_another_syncer_deletes_is_saved_and_reported(sup, tenant, start, mode, notice):
    platforms.virtualcluster(sup, "red", tenant.config())
    tenant.create(CLASSES, local_storage("own", mountOptions=["noatime"]))
    bind_claim(tenant, "own")
    start(sources=["virtualcluster"], mode=mode, gracePeriod="1h")
    tenant.event(notice, "own")
    come_to_rest(tenant)
    tenant.delete(CLASSES, "own")
    assert recovered(tenant, "Removed", "own")["mountOptions"] == ["noatime"]
    message = tenant.event("Removed", "own")["message"]
    assert re.search(r"class-syncer did not|not (\w+ )?by class-syncer|other than class-syncer", message)
    tenant.event("ClassWithdrawn", "data")
    assert times_said(tenant, "Removed") == 1


@pytest.mark.parametrize("first", ["the-daemon-hears", "the-other-syncer-acts"])
def test_a_copy_that_another_syncer_withdraws_is_reported_as_withdrawn(
    sup, tenant, start, behind_proxy, first
):
    to_super = behind_proxy(sup)
    platforms.virtualcluster(sup, "red", tenant.config())
    sup.create(CLASSES, published("fast"))
    bind_claim(tenant, "fast")
    daemon = start(kubeconfig=to_super.config(), sources=["virtualcluster"], withdrawDelay="1h")
    tenant.event("Published", "fast")
    if first == "the-daemon-hears":
        sup.delete(CLASSES, "fast")
        eventually(lambda: daemon.metric("syncer_published_objects") == 0)
        tenant.delete(CLASSES, "fast")
    else:
        with before_the_daemon_hears(to_super, tenant):
            sup.delete(CLASSES, "fast")
            tenant.delete(CLASSES, "fast")
    assert not reasons(tenant) & BLAME
    tenant.event("Withdrawn", "fast")
    tenant.event("ClassWithdrawn", "data")
    assert (tenant.classes(), reasons(tenant) & BLAME, times_said(tenant, "Withdrawn")) == ({}, set(), 1)


@pytest.mark.parametrize("reason", ["Published", "Updated", "Replaced"])
def test_a_copy_that_another_syncer_writes_first_gets_the_true_event(
    sup, tenant, start, behind_proxy, reason
):
    to_super = behind_proxy(sup)
    platforms.virtualcluster(sup, "red", tenant.config())
    if reason != "Published":
        sup.create(CLASSES, published("fast", parameters={"type": "hdd"}))
    start(kubeconfig=to_super.config(), sources=["virtualcluster"], gracePeriod="1h").wait_for("synced")
    with before_the_daemon_hears(to_super, tenant):
        for cluster in (sup, tenant):
            if reason == "Updated":
                cluster.patch(CLASSES, "fast", {"allowVolumeExpansion": True})
                continue
            if reason == "Replaced":
                cluster.delete(CLASSES, "fast")
            # The Go syncer's copy keeps the public label. The daemon may fill the gap before it does.
            assert cluster.call("POST", CLASSES, published("fast", parameters={"type": "ssd"}))[0] in (
                201,
                409,
            )
    eventually(lambda: reasons(tenant) & {reason, *BLAME})
    assert not reasons(tenant) & BLAME
    eventually(lambda: mirrors(tenant, sup))
    come_to_rest(tenant)
    assert (reasons(tenant), times_said(tenant, reason)) == ({"Published", reason}, 1)


def test_a_stall_is_relayed_for_a_class_that_a_vcluster_syncs_to_super(sup, tenant, start):
    platforms.vcluster(sup, "red", tenant.config())
    settings = {
        "metadata": {"name": "vc-config-red", "labels": {"app": "vcluster", "release": "red"}},
        "stringData": {
            "config.yaml": yaml.safe_dump({"sync": {"toHost": {"storageClasses": {"enabled": True}}}})
        },
    }
    sup.create(f"{NAMESPACES}/{HOME}/secrets", settings)
    tenant.create(CLASSES, storage_class("own"))
    start(sources=["vcluster"]).wait_for("synced")
    original = tenant.create(CLAIMS, claim("data", storageClassName="own"))

    origin = {"namespace": "default", "name": "data", "uid": uid(original)}
    counterpart = claim(
        "data-x-default-x-red",
        {f"vcluster.loft.sh/object-{key}": value for key, value in origin.items()},
        {"vcluster.loft.sh/managed-by": "red"},
        storageClassName=f"vcluster-own-x-{HOME}-x-red",
    )
    metadata = sup.create(f"{NAMESPACES}/{HOME}/persistentvolumeclaims", counterpart)["metadata"]
    about = {"kind": "PersistentVolumeClaim", **{key: metadata[key] for key in ("name", "namespace", "uid")}}
    failure = {"type": "Warning", "reason": "ProvisioningFailed", "message": "the pool is full"}
    sup.create(
        f"{NAMESPACES}/{HOME}/events",
        {"metadata": {"generateName": "failed-"}, "involvedObject": about, **failure},
    )
    assert "the pool is full" in tenant.event("ProvisioningStalled", "data")["message"]
    assert tenant.get(CLASSES, "own")
