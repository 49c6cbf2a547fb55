"""OnlyOfferedVolumes: what `claims: enforce` says of the volumes that super holds for a tenant."""

import time

import pytest

from tests.cluster import platforms
from tests.cluster.enforcement import (
    ATTRIBUTES,
    attributes_class,
    condition,
    copy_pod_up,
    copy_up,
    make_ephemeral_claim,
    pod,
    run_pod,
    unsaved,
    volume_in_super,
)
from tests.cluster.helpers import has_classes
from tests.cluster.platforms import HOME
from tests.cluster.stalls import bind, marks
from tests.support.objects import CLAIMS, CLASSES, NAMESPACES, claim, forged_copy, published, storage_class
from tests.support.statuses import ALL_DELAYS, install_crd

BASIC = {"tier": "basic"}
ENFORCE = {"classSelector": {"matchLabels": BASIC}, "claims": "enforce"}
SETTINGS = {"admission": True, "sources": ["k3k"], "policies": [ENFORCE]}
IN_SUPER = f"{NAMESPACES}/{HOME}/persistentvolumeclaims"


@pytest.fixture(autouse=True)
def red(sup, tenant):
    for name in ("standard", "slow"):
        sup.create(CLASSES, published(name, BASIC))
    sup.create(CLASSES, storage_class("internal"))
    platforms.k3k(sup, "red", tenant.config())


def audited(sup, reason, name="red"):
    time.sleep(ALL_DELAYS)
    return condition(sup, f"{HOME}/{name}", "OnlyOfferedVolumes", reason)


@pytest.mark.parametrize("with_status", [True, False])
@pytest.mark.parametrize("before", ["enforce", "deny"])
def test_a_retiring_class_is_no_offence_also_after_a_restart(with_status, before, sup, tenant, start):
    if with_status:
        install_crd(sup)
    daemon = start(**SETTINGS | {"policies": [{**ENFORCE, "claims": before}]})
    has_classes(tenant, "slow", "standard")
    bind(tenant, tenant.create(CLAIMS, claim("old", storageClassName="slow")))
    volume_in_super(sup, "k3k", "red", "old", "slow")
    sup.patch(CLASSES, "slow", {"metadata": {"labels": {"tier": None}}})
    time.sleep(ALL_DELAYS)
    daemon.stop()
    daemon = start(**SETTINGS)
    time.sleep(ALL_DELAYS)
    assert [each.value for each in daemon.samples("syncer_tenant_only_offered_volumes")] == [1]
    assert not sup.events("UnofferedVolume")


def test_super_remembers_what_was_offered_and_a_forged_copy_proves_nothing(sup, tenant, start):
    install_crd(sup)
    daemon = start(**SETTINGS, withdrawal="prompt")
    volume_in_super(sup, "k3k", "red", "old", "slow")
    audited(sup, "AsExpected")
    sup.delete(CLASSES, "slow")
    has_classes(tenant, "standard")
    daemon.stop()

    tenant.create(CLASSES, forged_copy("internal"))
    bind(tenant, tenant.create(CLAIMS, claim("loot", storageClassName="internal")))
    loot = volume_in_super(sup, "k3k", "red", "loot", "internal")["metadata"]["name"]
    daemon = start(**SETTINGS)
    found = audited(sup, "UnofferedVolume")
    assert '"internal"' in found["message"] and "slow" not in found["message"]

    daemon.stop()
    tenant.go_down()
    start(**SETTINGS)
    assert audited(sup, "UnofferedVolume") == found
    assert len(sup.events("UnofferedVolume", "red")) == 1
    sup.go_down()
    time.sleep(45)
    sup.come_up()
    time.sleep(30)
    assert audited(sup, "UnofferedVolume") == found
    sup.purge(f"{IN_SUPER}/{loot}")
    assert audited(sup, "AsExpected")["status"] == "True"


def test_only_a_tenants_own_volumes_count_against_it(sup, start):
    install_crd(sup)
    sup.create(ATTRIBUTES, attributes_class("gold", {}))
    for name in ("blue", "green"):
        platforms.k3k(sup, name, {})
    private = {"storageClassName": "internal"}
    bind(sup, sup.create(IN_SUPER, claim("supers-own", **private)))
    bind(sup, make_ephemeral_claim(sup, run_pod(sup, pod("backup", scratch=private), HOME)))
    assert not copy_up(sup, "k3k", "red", unsaved("misspelt", "stnadard"))
    as_red = marks("k3k", "red", unsaved("data", ""))[2:]
    bind(
        sup, make_ephemeral_claim(sup, copy_pod_up(sup, "k3k", "blue", pod("web", scratch=private)), *as_red)
    )
    volume_in_super(sup, "k3k", "green", "fast", "standard", volumeAttributesClassName="gold")

    start(**SETTINGS, kinds=["StorageClass", "VolumeAttributesClass"])
    audited(sup, "AsExpected")
    assert f"Claims: {HOME}/web-default-blue-scratch." in audited(sup, "UnofferedVolume", "blue")["message"]
    assert 'VolumeAttributesClass "gold"' in audited(sup, "UnofferedVolume", "green")["message"]


@pytest.mark.parametrize("source", ["k3k", "vcluster"])
def test_a_volume_whose_pod_is_not_in_super_counts_by_its_own_marks(source, sup, start):
    install_crd(sup)
    getattr(platforms, source)(sup, "blue", {})
    gone = pod("web", scratch={"storageClassName": "internal"})
    gone["metadata"]["namespace"], _, *as_blue = marks(source, "blue", unsaved("data", ""))
    bind(sup, make_ephemeral_claim(sup, gone, *as_blue))
    start(**SETTINGS | {"sources": [source]})
    assert f"Claims: {HOME}/web-scratch." in audited(sup, "UnofferedVolume", "blue")["message"]


@pytest.mark.parametrize("unreadable", ["persistentvolumeclaims", "pods"])
def test_what_cannot_be_read_is_unknown_and_not_true(unreadable, sup, start):
    def grant(*resources):
        others = ["secrets", "events", "namespaces"]
        groups = ["storage.k8s.io", "k3k.io", "coordination.k8s.io", "class-syncer.tenancy.x-k8s.io"]
        return sup.grant("daemon", [(groups, ["*"], ["*"]), ([""], [*others, *resources], ["*"])])

    install_crd(sup)
    in_super = copy_pod_up(sup, "k3k", "red", pod("web", scratch={"storageClassName": "internal"}))
    bind(sup, make_ephemeral_claim(sup, in_super))
    start(**SETTINGS, kubeconfig=grant(*{"persistentvolumeclaims", "pods"} - {unreadable}))
    found = audited(sup, "ClaimsUnreadable")
    assert (found["status"], unreadable in found["message"]) == ("Unknown", True)
    grant("persistentvolumeclaims", "pods")
    audited(sup, "UnofferedVolume")


@pytest.mark.parametrize(
    ("setting", "values"),
    [
        ("sync.toHost.persistentVolumes", {"sync": {"toHost": {"persistentVolumes": {"enabled": True}}}}),
        ("syncSettings.targetNamespace", {"experimental": {"syncSettings": {"targetNamespace": "work"}}}),
        ("settings cannot be read", "sync: ["),
    ],
)
def test_out_of_reach_nothing_is_said_to_hold(setting, values, sup, other, start):
    install_crd(sup)
    platforms.vcluster(sup, "blue", other.config())
    start(**SETTINGS | {"sources": ["vcluster"]}, stallAfter="10s")
    audited(sup, "AsExpected", "blue")
    platforms.vcluster_config(sup, "blue", values)
    assert audited(sup, "OutOfReach", "blue")["status"] == "Unknown"
    enforced = condition(sup, f"{HOME}/blue", "ClaimsEnforced", "OutOfReach")
    assert (enforced["status"], setting in enforced["message"]) == ("False", True)
    if "targetNamespace" in setting:
        other.create(CLAIMS, claim("data", storageClassName="standard"))
        time.sleep(60)
        assert not [each for each in other.events(name="data") if "not reached" in each["message"]]


def test_a_paused_policy_says_that_it_refuses_nothing_and_is_still_audited(sup, start):
    install_crd(sup)
    start(**SETTINGS | {"policies": [{**ENFORCE, "paused": True}]})
    assert condition(sup, f"{HOME}/red", "ClaimsEnforced", "Paused")["status"] == "False"
    volume_in_super(sup, "k3k", "red", "loot", "internal")
    audited(sup, "UnofferedVolume")
    assert not sup.events("ClaimsNotEnforced")


def test_a_pause_does_not_forget_what_was_offered(sup, tenant, start):
    install_crd(sup)
    daemon = start(**SETTINGS, withdrawal="prompt")
    volume_in_super(sup, "k3k", "red", "old", "slow")
    audited(sup, "AsExpected")
    sup.delete(CLASSES, "slow")
    has_classes(tenant, "standard")
    time.sleep(ALL_DELAYS)
    for is_paused in (True, False):
        daemon.stop()
        daemon = start(**SETTINGS | {"policies": [{**ENFORCE, "paused": is_paused}]})
        audited(sup, "AsExpected")
    assert not sup.events("UnofferedVolume")


def test_a_class_that_was_admitted_and_could_not_be_copied_counts_as_offered(sup, start):
    install_crd(sup)
    sup.create(CLASSES, {**published("vault", BASIC), "parameters": {"password": "hunter2-Xy9"}})
    start(**SETTINGS)
    sup.event("NotPublished", "vault")
    volume_in_super(sup, "k3k", "red", "old", "vault")
    audited(sup, "AsExpected")
    sup.delete(CLASSES, "vault")
    audited(sup, "AsExpected")


def test_with_nothing_stored_a_retiring_class_counts_once_the_tenant_answers(sup, tenant, start):
    daemon = start(**SETTINGS)
    has_classes(tenant, "slow", "standard")
    bind(tenant, tenant.create(CLAIMS, claim("old", storageClassName="slow")))
    volume_in_super(sup, "k3k", "red", "old", "slow")
    sup.patch(CLASSES, "slow", {"metadata": {"labels": {"tier": None}}})
    time.sleep(ALL_DELAYS)
    daemon.stop()
    tenant.go_down()
    daemon = start(**SETTINGS)
    time.sleep(ALL_DELAYS)
    tenant.come_up()
    daemon.wait_for("synced", 1)
    time.sleep(ALL_DELAYS)
    assert [each.value for each in daemon.samples("syncer_tenant_only_offered_volumes")] == [1]
