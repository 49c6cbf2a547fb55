"""Super's reason for a stuck claim reaches that claim, and no other."""

import pytest

from tests.cluster import platforms
from tests.cluster.helpers import come_to_rest, restart_writes_nothing
from tests.cluster.stalls import SOURCES, bind, fail, marks, reflect, report, resize
from tests.support.objects import CLAIMS, CLASSES, claim, published, storage_class
from tests.support.waiting import eventually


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


def test_a_resize_that_fails_in_super_says_why(sup, tenant, start):
    sup.create(CLASSES, published("standard", allowVolumeExpansion=True))
    platforms.vcluster(sup, "red", tenant.config())
    start(sources=["vcluster"], stallAfter="1h").wait_for("synced")
    original = tenant.create(CLAIMS, claim("data", storageClassName="standard"))
    counterpart = reflect(sup, original, *marks("vcluster", "red", original))
    for cluster, each in ((sup, counterpart), (tenant, original)):
        resize(cluster, bind(cluster, each), "2Gi")
    report(sup, counterpart, "VolumeResizeFailed", "exceeds the largest disk", "Warning")
    assert "exceeds the largest disk" in tenant.event("ResizeStalled", "data")["message"]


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
    sup.create(CLASSES, published("standard"))
    config = sup.grant("daemon", [(["*"], ["secrets", "storageclasses", "namespaces"], ["*"])])
    daemon = start(kubeconfig=config, sources=["vcluster"], stallAfter="1s").wait_for("synced")
    tenant.create(CLAIMS, claim("unseen", storageClassName="standard"))
    tenant.create(CLAIMS, claim("typo", storageClassName="gone"))
    tenant.event("ClassNotOffered")
    eventually(
        lambda: len([each for each in sup.requests() if "persistentvolumeclaims" in each["requestURI"]]) > 2
    )
    eventually(lambda: len([each for each in sup.requests() if "resourcequotas" in each["requestURI"]]) > 2)
    assert daemon.text().count("ProvisioningStalled is off") == 1
    assert daemon.text().count("QuotaExceeded is off") == 1
    come_to_rest(tenant)
    assert not tenant.events(name="unseen")


def told(tenant):
    """What each claim has been told, by its name."""
    events = [each for each in tenant.events() if each["involvedObject"]["kind"] == "PersistentVolumeClaim"]
    found = {each["involvedObject"]["name"]: f"{each['reason']}: {each['message']}" for each in events}
    assert len(found) == len(events), events
    return found


def test_each_wait_says_how_far_it_has_got_and_healthy_claims_hear_nothing(sup, tenant, start):
    sup.create(CLASSES, published("standard", allowVolumeExpansion=True))
    sup.create(CLASSES, published("lazy", volumeBindingMode="WaitForFirstConsumer"))
    platforms.vcluster(sup, "red", tenant.config())
    settings = {"sources": ["vcluster"], "stallAfter": "2s", "policies": [{"keep": {"names": ["kept"]}}]}
    start(**settings).wait_for("synced").stop()
    tenant.create(CLASSES, storage_class("kept"))

    def both(name, **spec):
        original = tenant.create(CLAIMS, claim(name, **{"storageClassName": "standard", **spec}))
        return original, reflect(sup, original, *marks("vcluster", "red", original))

    def bound(name):
        original, counterpart = both(name)
        return bind(tenant, original), bind(sup, counterpart)

    def grown(name):
        original, counterpart = bound(name)
        resize(tenant, original, "2Gi")
        return resize(sup, counterpart, "2Gi")

    bound("healthy")
    both("no-pod", storageClassName="lazy")
    both("selector", selector={"matchLabels": {"disk": "mine"}})
    tenant.create(CLAIMS, claim("no-pod-and-not-copied", storageClassName="lazy"))
    tenant.create(CLAIMS, claim("not-copied", storageClassName="standard"))
    scheduled = {"volume.kubernetes.io/selected-node": "node"}
    tenant.create(CLAIMS, claim("scheduled", scheduled, storageClassName="lazy"))
    bind(sup, both("not-copied-back")[1])
    slow = both("slow")[1]
    report(sup, slow, "Provisioning", "External provisioner is provisioning volume")
    report(sup, slow, "ExternalProvisioning", "Waiting for a volume to be created")
    both("named", storageClassName="", volumeName="my-nfs")
    fail(sup, both("own", storageClassName="kept")[1], "super's private pool is full")
    report(sup, grown("resize-fails"), "VolumeResizeFailed", "exceeds the largest disk", "Warning")
    report(sup, grown("resize-waits"), "ExternalExpanding", "waiting for an external controller")
    resize(tenant, bound("resize-not-copied")[0], "2Gi")
    expected = {
        "not-copied": "ProvisioningStalled: This claim has not reached the super cluster",
        "scheduled": "ProvisioningStalled: This claim has not reached the super cluster",
        "not-copied-back": "ProvisioningStalled: This claim has its volume in the super cluster",
        "slow": "ProvisioningStalled: Provisioning of this claim's volume has begun, and is slow",
        "named": 'ProvisioningStalled: This claim names the volume "my-nfs", which the super cluster',
        "own": 'ProvisioningStalled: This claim\'s class "kept" was made here',
        "resize-fails": "ResizeStalled: This claim's resize to 2Gi failed in the super cluster: exceeds",
        "resize-waits": "ResizeStalled: This claim's resize to 2Gi has not finished",
        "resize-not-copied": "ResizeStalled: This claim's resize to 2Gi has not reached the super cluster",
    }
    daemon = start(**settings)
    eventually(lambda: told(tenant).keys() >= expected.keys())
    restart_writes_nothing(daemon, lambda: start(**settings), tenant)
    said = told(tenant)
    assert {name: text[: len(expected.get(name, text))] for name, text in said.items()} == expected
    assert "private" not in said["own"]


def test_a_claim_that_super_refuses_for_its_class_is_told_so_in_the_same_words(sup, tenant, start):
    sup.create(CLASSES, storage_class("private"))
    sup.create(CLASSES, published("hidden", {"tier": "gold"}))
    sup.create(CLASSES, published("leaving"))
    platforms.vcluster(sup, "red", tenant.config())
    selector = {"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]}
    start(sources=["vcluster"], stallAfter="1s", withdrawDelay="1h", policies=[{"classSelector": selector}])
    tenant.event("Published", "leaving")
    sup.delete(CLASSES, "leaving")
    names = ("private", "hidden", "missing")
    for name in (*names, "leaving"):
        tenant.create(CLAIMS, claim(name, storageClassName=name))
    assert "no longer offered" in tenant.event("ClassNotOffered", "leaving")["message"]
    come_to_rest(tenant)
    [words] = {told(tenant)[name].replace(name, "NAME") for name in names}
    assert words.startswith("ClassNotOffered")


def test_a_vcluster_that_syncs_namespaces_is_not_told_that_its_claims_are_missing(sup, tenant, other, start):
    sup.create(CLASSES, published("standard"))
    platforms.vcluster_config(sup, "red", {"sync": {"toHost": {"namespaces": {"enabled": True}}}})
    for name, cluster in (("red", tenant), ("blue", other)):
        platforms.vcluster(sup, name, cluster.config())
        cluster.create(CLAIMS, claim("data", storageClassName="standard"))
    start(sources=["vcluster"], stallAfter="1s").wait_for("synced", 2)
    other.event("ProvisioningStalled")
    come_to_rest(tenant)
    assert not told(tenant)
