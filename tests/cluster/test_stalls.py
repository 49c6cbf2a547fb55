"""Super's reason for a stuck claim reaches that claim, and no other."""

import pytest

from tests.cluster import platforms
from tests.cluster.helpers import come_to_rest, uid
from tests.cluster.platforms import HOME
from tests.support.objects import CLAIMS, CLASSES, NAMESPACES, claim, published
from tests.support.waiting import eventually

SOURCES = ["virtualcluster", "vcluster", "k3k"]


def marks(source, tenant_name, original):
    """The namespace, name, annotations and labels that the platform gives a claim's counterpart."""
    name = original["metadata"]["name"]
    if source == "virtualcluster":
        fields = {"cluster": f"root-{tenant_name}", "namespace": "default", "uid": uid(original)}
        return (
            f"root-{tenant_name}-default",
            name,
            {f"tenancy.x-k8s.io/{k}": v for k, v in fields.items()},
            {},
        )
    if source == "vcluster":
        fields = {"namespace": "default", "name": name, "uid": uid(original)}
        found = {f"vcluster.loft.sh/object-{key}": value for key, value in fields.items()}
        return HOME, f"{name}-x-default-x-{tenant_name}", found, {"vcluster.loft.sh/managed-by": tenant_name}
    found = {"k3k.io/namespace": "default", "k3k.io/name": name}
    return HOME, f"{name}-default-{tenant_name}", found, {"k3k.io/clusterName": tenant_name}


def reflect(sup, original, namespace, name, annotations, labels):
    body = claim(name, annotations, labels, storageClassName=original["spec"]["storageClassName"])
    return sup.create(f"{NAMESPACES}/{sup.namespace(namespace)}/persistentvolumeclaims", body)


def fail(sup, counterpart, message):
    about = {key: counterpart["metadata"][key] for key in ("name", "namespace", "uid")}
    event = {"metadata": {"generateName": "failed-"}, "type": "Warning", "reason": "ProvisioningFailed"}
    event |= {"involvedObject": {"kind": "PersistentVolumeClaim", **about}, "message": message}
    sup.create(f"{NAMESPACES}/{about['namespace']}/events", event)


@pytest.mark.parametrize("source", SOURCES)
def test_a_failure_is_relayed_at_once_and_a_long_wait_after_stall_after(source, sup, tenant, start):
    sup.create(CLASSES, published("standard"))
    sup.create(CLASSES, published("lazy", volumeBindingMode="WaitForFirstConsumer"))
    getattr(platforms, source)(sup, "red", tenant.config())
    start(sources=[source], stallAfter="2s").wait_for("synced")
    counterparts = {}
    for name, class_name in (("no-pod", "lazy"), ("failing", "lazy"), ("unserved", "standard")):
        original = tenant.create(CLAIMS, claim(name, storageClassName=class_name))
        counterparts[name] = reflect(sup, original, *marks(source, "red", original))
        if source == "k3k":
            tenant.patch(CLAIMS, f"{name}/status", {"status": {"phase": "Bound"}})
    fail(sup, counterparts["failing"], "not authorized to CreateVolume\x1b[2J, request 1f3a")
    message = tenant.event("ProvisioningStalled", "failing")["message"]
    assert "not authorized to CreateVolume" in message
    assert message.isprintable()
    fail(sup, counterparts["failing"], "not authorized to CreateVolume\x1b[2J, request 9c07")
    assert "csi.example.com" in tenant.event("ProvisioningStalled", "unserved")["message"]
    come_to_rest(tenant)
    assert len(tenant.events("ProvisioningStalled")) == 2


def test_annotations_that_a_tenant_forges_send_a_reason_nowhere_else(sup, tenant, other, start):
    sup.create(CLASSES, published("standard"))
    platforms.virtualcluster(sup, "red", tenant.config())
    platforms.vcluster(sup, "blue", other.config())
    start(sources=SOURCES, stallAfter="1h").wait_for("synced", 2)
    victim = tenant.create(CLAIMS, claim("data", storageClassName="standard"))
    forger = other.create(CLAIMS, claim("data", storageClassName="standard"))
    namespace, _, annotations, labels = marks("vcluster", "blue", forger)
    forged = annotations | marks("virtualcluster", "red", victim)[2]
    fail(sup, reflect(sup, forger, namespace, "data", forged, labels), "blue's secret")
    assert "blue's secret" in other.event("ProvisioningStalled")["message"]

    earlier = {**victim, "metadata": {**victim["metadata"], "uid": "an-earlier-claim"}}
    fail(sup, reflect(sup, victim, *marks("virtualcluster", "red", earlier)), "old news")
    come_to_rest(tenant)
    assert not tenant.events("ProvisioningStalled")


def test_without_permission_only_this_part_is_off_and_the_log_says_so_once(sup, tenant, start):
    platforms.vcluster(sup, "red", tenant.config())
    config = sup.grant("daemon", [(["*"], ["secrets", "storageclasses", "namespaces"], ["*"])])
    daemon = start(kubeconfig=config, sources=["vcluster"]).wait_for("synced")
    tenant.create(CLAIMS, claim("typo", storageClassName="gone"))
    tenant.event("ClassNotOffered")
    eventually(
        lambda: len([each for each in sup.requests() if "persistentvolumeclaims" in each["requestURI"]]) > 2
    )
    assert daemon.text().count("ProvisioningStalled is off") == 1
