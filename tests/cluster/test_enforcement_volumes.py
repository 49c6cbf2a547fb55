"""`claims: enforce`: the other ways to a class in super, and the audit of what got in anyway."""

import re

import pytest

from tests.cluster import platforms
from tests.cluster.enforcement import (
    ATTRIBUTES,
    attributes_class,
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
from tests.cluster.stalls import SOURCES
from tests.support.objects import CLAIMS, CLASSES, DEFAULT, NAMESPACES, claim, published, storage_class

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
