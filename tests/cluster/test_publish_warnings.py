"""The operator is warned of slips, and of what will probably hurt."""

import json

from tests.cluster import platforms
from tests.cluster.helpers import come_to_rest, has_classes, label
from tests.support.objects import CLASSES, NAMESPACES, PUBLIC, SECRETS, published
from tests.support.waiting import eventually

RETIRE_ON = "class-syncer/retire-on"


def test_an_alias_that_a_quota_does_not_cover_gets_a_warning(sup, start):
    limits = {f"{name}.storageclass.storage.k8s.io/requests.storage": "5Gi" for name in ("standard", "gp3")}
    quotas = f"{NAMESPACES}/default/resourcequotas"
    sup.create(quotas, {"metadata": {"name": "storage"}, "spec": {"hard": limits}})
    sup.patch(quotas, "storage/status", {"status": {"hard": limits}})
    sup.create(CLASSES, published("standard", annotations={"class-syncer/aliases": "gp2, gp3"}))
    sup.create(CLASSES, published("unlimited", annotations={"class-syncer/aliases": "io1"}))
    start()
    assert 'not under "gp2"' in sup.event("PublishWarning", "standard")["message"]
    come_to_rest(sup)
    assert len(sup.events("PublishWarning")) == 1


def test_what_will_probably_hurt_is_published_with_a_warning(sup, tenant, start):
    drivers = "/apis/storage.k8s.io/v1/csidrivers"
    sup.create(CLASSES, published("undated", annotations={RETIRE_ON: "soon"}))
    sup.create(CLASSES, published("tidy", parameters={"csi.storage.k8s.io/provisioner-secret-name": "ceph"}))
    sup.create(
        drivers, {"metadata": {"name": "counted", "labels": PUBLIC}, "spec": {"storageCapacity": True}}
    )
    tenant.adopt(drivers, "counted")
    sup.register(tenant)
    start(kinds=["StorageClass", "CSIDriver"]).wait_for("synced")
    assert "nothing is retired" in sup.event("PublishWarning", "undated")["message"]
    assert "places no pod" in sup.event("PublishWarning", "counted")["message"]
    has_classes(tenant, "undated", "tidy")
    assert not sup.events(name="tidy")


def test_slips_on_objects_that_are_not_published_are_named_and_clear(sup, tenant, start, syncer):
    [key], priorities = PUBLIC, "/apis/scheduling.k8s.io/v1/priorityclasses"
    sup.create(priorities, {"metadata": {"name": "early", "annotations": PUBLIC}, "value": 1})
    platforms.vcluster(sup, "red", tenant.config())
    settings = {"kinds": ["StorageClass", "PriorityClass"]}
    daemon = start(**settings)
    assert "Did you mean the label" in sup.event("PublishWarning", "early")["message"]
    assert "source vcluster is off" in sup.event("PublishWarning", "class-syncer-settings")["message"]
    # These two arrive by a watch, which asks for metadata alone.
    sup.create(priorities, {"metadata": {"name": "late", "labels": {key: "True"}}, "value": 1})
    sup.create(SECRETS, {"metadata": {"name": "blue", "labels": {"class-syncer/tenant": "yes"}}})
    eventually(lambda: daemon.metric("syncer_warnings", reason="InvalidValue") == 2)
    planned = json.loads(syncer("plan", "-o", "json", **settings).stdout)["warnings"]
    assert [each["name"] for each in planned] == ["sources", "early", "late", "class-syncer/blue"]
    sup.patch(priorities, "late", label(**PUBLIC))
    sup.delete(SECRETS, "blue")
    eventually(lambda: daemon.metric("syncer_warnings", reason="InvalidValue") == 0)
