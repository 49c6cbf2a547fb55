"""`claims: enforce`: the other ways to a class in super, and the audit of what got in anyway."""

import re

import pytest

from tests.cluster import platforms
from tests.cluster.enforcement import (
    ATTRIBUTES,
    attributes_class,
    condition,
    copy_pod_up,
    copy_up,
    enforcing,
    make_ephemeral_claim,
    pod,
    run_pod,
    told,
    unsaved,
    volume_in_super,
)
from tests.cluster.helpers import uid
from tests.cluster.platforms import HOME
from tests.cluster.stalls import SOURCES, bind
from tests.support.objects import CLAIMS, CLASSES, DEFAULT, NAMESPACES, claim, published, storage_class
from tests.support.statuses import install_crd, status_of

BASIC = {"tier": "basic"}
ENFORCE = {"classSelector": {"matchLabels": BASIC}, "claims": "enforce"}
IN_SUPER = f"{NAMESPACES}/{HOME}/persistentvolumeclaims"
AUDITED = "OnlyOfferedVolumes"


@pytest.fixture(autouse=True)
def classes(sup):
    sup.create(CLASSES, published("standard", BASIC))
    sup.create(CLASSES, storage_class("internal"))


def webhook_calls(sup):
    """By the apiserver's own count. A probe is refused, so it is not among these."""
    pattern = rb'(?m)^apiserver_admission_webhook_request_total\{.*name="claims\..*rejected="false".*\} (\d+)'
    return sum(map(int, re.findall(pattern, sup.must("GET", "/metrics"))))


def test_ephemeral_volumes_attributes_classes_and_a_late_default_are_no_way_around(sup, tenant, other, start):
    sup.create(ATTRIBUTES, attributes_class("silver", BASIC))
    sup.create(ATTRIBUTES, attributes_class("gold", {}))
    for cluster in (tenant, other):
        cluster.adopt(ATTRIBUTES, "silver")
    platforms.virtualcluster(sup, "red", tenant.config())
    platforms.k3k(sup, "blue", other.config())
    kinds = ["StorageClass", "VolumeAttributesClass"]
    enforcing(start(admission=True, sources=SOURCES, kinds=kinds, policies=[ENFORCE])).wait_for("synced", 2)

    offered = {"storageClassName": "standard"}
    for source, cluster in (("virtualcluster", tenant), ("k3k", other)):
        original = run_pod(cluster, pod("web", logs=offered, scratch={"storageClassName": "internal"}))
        assert "ephemeral volume" in copy_pod_up(sup, source, cluster.name, original)
        event = told(cluster, "web")
        assert event["involvedObject"]["uid"] == uid(original)
        assert '"scratch" names StorageClass "internal"' in event["message"]
        admitted = copy_pod_up(sup, source, cluster.name, pod("fine", scratch=offered))
        assert uid(make_ephemeral_claim(sup, admitted))
    golden = {**offered, "volumeAttributesClassName": "gold"}
    assert "VolumeAttributesClass" in copy_pod_up(sup, "k3k", "blue", pod("golden", scratch=golden))

    assert "VolumeAttributesClass" in copy_up(
        sup, "k3k", "blue", other.create(CLAIMS, claim("fast", **golden))
    )
    assert 'VolumeAttributesClass "gold"' in told(other, "fast")["message"]
    bound = volume_in_super(sup, "k3k", "blue", "data", "standard")["metadata"]["name"]
    for name, status in (("gold", 403), ("silver", 200)):
        assert (
            sup.call("PATCH", f"{IN_SUPER}/{bound}", {"spec": {"volumeAttributesClassName": name}})[0]
            == status
        )

    assert not copy_up(sup, "k3k", "blue", unsaved("classless", None))
    sup.patch(CLASSES, "internal", {"metadata": {"annotations": DEFAULT}})
    retroactive = {"spec": {"storageClassName": "internal"}}
    assert sup.call("PATCH", f"{IN_SUPER}/classless-default-blue", retroactive)[0] == 403

    before = webhook_calls(sup)
    assert uid(run_pod(sup, pod("supers-own", scratch={"storageClassName": "internal"}), HOME))
    assert uid(copy_pod_up(sup, "k3k", "blue", pod("no-volume")))
    sup.patch(IN_SUPER, bound, {"metadata": {"labels": {"edited": "true"}}})
    assert webhook_calls(sup) == before > 0


def test_what_got_in_is_named_and_so_is_a_setting_that_defeats_enforcement(sup, tenant, start):
    install_crd(sup)
    sup.create(CLASSES, published("slow", BASIC))
    platforms.k3k(sup, "red", tenant.config())
    settings = {
        "own": ("sync.toHost.storageClasses", {"sync": {"toHost": {"storageClasses": {"enabled": True}}}}),
        "moved": ("targetNamespace", {"experimental": {"syncSettings": {"targetNamespace": "work"}}}),
    }
    for name, (_, values) in settings.items():
        platforms.vcluster_config(sup, name, values)
        platforms.vcluster(sup, name, {})
    volume_in_super(sup, "k3k", "red", "old", "slow")
    daemon = start(admission=True, sources=SOURCES, policies=[ENFORCE])
    assert condition(sup, "platform/red", AUDITED, "AsExpected")["status"] == "True"
    status_of(sup, "platform/red", lambda status: "slow" in status["everOffered"])
    for name, (setting, _) in settings.items():
        enforced = condition(sup, f"platform/{name}", "ClaimsEnforced", "OutOfReach")
        assert (enforced["status"], setting in enforced["message"]) == ("False", True)
        assert setting in sup.event("ClaimsNotEnforced", f"vc-{name}")["message"]
    daemon.kill()

    sup.delete(CLASSES, "slow")
    volume_in_super(sup, "k3k", "red", "loot", "internal")
    in_super = copy_pod_up(sup, "k3k", "red", pod("web", scratch={"storageClassName": "internal"}))
    bind(sup, make_ephemeral_claim(sup, in_super))
    start(admission=True, sources=SOURCES, policies=[ENFORCE])
    found = condition(sup, "platform/red", AUDITED, "UnofferedVolume")
    message = sup.event("UnofferedVolume", "red")["message"]
    assert (found["status"], found["message"]) == ("False", message)
    assert all(
        each in message for each in ('"internal"', "platform/loot-default-red", "web-default-red-scratch")
    )
    assert "slow" not in message
    assert not sup.writes("persistentvolumeclaims")
