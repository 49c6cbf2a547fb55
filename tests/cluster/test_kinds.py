"""The other kinds go through the same planner, on the oldest and the newest apiservers."""

from copy import deepcopy
from typing import NamedTuple

import pytest

from syncer.rules.kinds import KINDS
from tests.cluster.helpers import come_to_rest, copy_of, labels, restart_writes_nothing, uid
from tests.support.objects import CRDS, PUBLIC, crd
from tests.support.waiting import eventually

SNAPSHOT_CRD = crd(
    "snapshot.storage.k8s.io", "VolumeSnapshotClass", "volumesnapshotclasses", scope="Cluster", labels=PUBLIC
)
SNAPSHOT_DEFAULT = {"snapshot.storage.kubernetes.io/is-default-class": "true"}


class Example(NamedTuple):
    fields: dict
    edit: dict  # allowed in place in the newest Kubernetes
    recreated: dict


EXAMPLES = {
    "VolumeSnapshotClass": Example(
        {"driver": "a", "deletionPolicy": "Delete"}, {"deletionPolicy": "Retain"}, {"driver": "b"}
    ),
    "VolumeAttributesClass": Example(
        {"driverName": "a", "parameters": {"iops": "1"}}, {}, {"parameters": {"iops": "2"}}
    ),
    "CSIDriver": Example(
        {"spec": {"seLinuxMount": True}},
        {"spec": {"podInfoOnMount": True}},
        {"spec": {"attachRequired": False}},
    ),
    "PriorityClass": Example({"value": 10, "globalDefault": True}, {"description": "new"}, {"value": 20}),
    "IngressClass": Example(
        {"spec": {"controller": "example.com/a", "parameters": {"kind": "Config", "name": "one"}}},
        {"spec": {"parameters": {"name": "two"}}},
        {"spec": {"controller": "example.com/b"}},
    ),
    "RuntimeClass": Example({"handler": "a"}, {"overhead": {"podFixed": {"cpu": "250m"}}}, {"handler": "b"}),
}


def path(kind):
    return KINDS[kind].paths[0]


def example(kind, name="shared", labels=PUBLIC, annotations=None, **changes):
    metadata = {"name": name, "labels": labels, "annotations": annotations or {}}
    return {
        "apiVersion": f"{KINDS[kind].group}/v1",
        "kind": kind,
        "metadata": metadata,
        **EXAMPLES[kind].fields,
        **changes,
    }


def contains(found, part):
    if isinstance(part, dict):
        return isinstance(found, dict) and all(contains(found.get(key), value) for key, value in part.items())
    return found == part


def unprotected(cluster, kind):
    """The shared object. In place of kube-controller-manager, this lets go of one that is being deleted."""
    found = cluster.get(path(kind), "shared")
    if found and "deletionTimestamp" in found["metadata"]:
        cluster.purge(f"{path(kind)}/shared")
    return found


@pytest.mark.parametrize(
    "versions", [("sup", "tenant"), ("sup", "oldest"), ("oldest", "tenant")], ids="-to-".join
)
def test_each_kind_is_published_changed_replaced_and_withdrawn(versions, request, start):
    sup, tenant = map(request.getfixturevalue, versions)
    kinds = [kind for kind in EXAMPLES if kind != "VolumeAttributesClass" or "oldest" not in versions]
    tenant.adopt(CRDS, SNAPSHOT_CRD["metadata"]["name"])
    sup.install(SNAPSHOT_CRD)
    for kind in kinds:
        sup.create(path(kind), example(kind))
        tenant.adopt(path(kind), "shared")
    sup.register(tenant)
    settings = {"kubeconfig": sup.config(), "kinds": list(KINDS), "withdrawDelay": "3s"}
    daemon = start(**settings)
    for kind in kinds:
        assert labels(copy_of(tenant, "shared", path=path(kind))) == {"class-syncer/managed": "true"}
    daemon = restart_writes_nothing(daemon.wait_for("synced"), lambda: start(**settings), tenant)

    for kind in kinds:
        if kind != "CSIDriver" or versions[0] != "oldest":
            change = {**EXAMPLES[kind].edit, "metadata": {"labels": {"edited": "yes"}}}
            sup.patch(path(kind), "shared", change)
            copy_of(tenant, "shared", lambda found, change=change: contains(found, change), path(kind))
    for kind in kinds:
        sup.purge(f"{path(kind)}/shared")
        body = example(kind, **EXAMPLES[kind].recreated)
        eventually(lambda kind=kind, body=body: sup.call("POST", path(kind), body)[0] == 201)
        eventually(lambda kind=kind: contains(unprotected(tenant, kind), EXAMPLES[kind].recreated))
    assert copy_of(tenant, "shared", path=path("PriorityClass"))["globalDefault"]
    come_to_rest(tenant)

    for kind in kinds:
        sup.purge(f"{path(kind)}/shared")
    for kind in kinds:
        eventually(lambda kind=kind: unprotected(tenant, kind) is None)
        eventually(
            lambda kind=kind: daemon.metric("syncer_decisions_total", kind=kind, reason="Withdrawn") == 1
        )
    eventually(lambda: {line["kind"] for line in tenant.log() if line["reason"] == "Withdrawn"} == set(kinds))
    assert not tenant.events("Contested") + tenant.events("Restored") + sup.events()


def test_tenants_own_objects_stay_and_kinds_that_are_not_listed_are_not_read(sup, tenant, start):
    priorities = path("PriorityClass")
    own = [
        tenant.create(priorities, example("PriorityClass", name, {}, globalDefault=name == "own"))
        for name in ("own", "taken")
    ]
    sup.create(priorities, example("PriorityClass", "taken", value=99, globalDefault=False))
    sup.create(priorities, example("PriorityClass"))
    tenant.adopt(priorities, "shared")
    system = tenant.get(priorities, "system-node-critical")
    sup.patch(priorities, "system-node-critical", {"metadata": {"labels": PUBLIC}})
    sup.register(tenant)
    try:
        start(kinds=["PriorityClass"], gracePeriod="0").wait_for("synced")
        tenant.event("NameConflict", "taken")
        come_to_rest(tenant)
    finally:
        sup.patch(priorities, "system-node-critical", {"metadata": {"labels": None}})
    assert [tenant.get(priorities, name) for name in ("own", "taken", "system-node-critical")] == [
        *own,
        system,
    ]
    assert not tenant.get(priorities, "shared").get("globalDefault")
    assert not tenant.events(name="system-node-critical")
    read = {each.get("objectRef", {}).get("resource") for each in sup.requests() + tenant.requests()}
    assert not read & {kind.plural for kind in KINDS.values()} - {"priorityclasses"}


def test_there_is_one_default_snapshot_class_for_each_driver_once_its_crd_arrives(sup, tenant, start):
    sup.register(tenant)
    tenant.adopt(CRDS, SNAPSHOT_CRD["metadata"]["name"])
    daemon = start(kinds=["VolumeSnapshotClass", "CustomResourceDefinition"]).wait_for("synced")
    sup.install(SNAPSHOT_CRD)
    snapshots = path("VolumeSnapshotClass")
    for driver in "ab":
        sup.create(
            snapshots, example("VolumeSnapshotClass", driver, annotations=SNAPSHOT_DEFAULT, driver=driver)
        )
    for driver in "ab":
        assert contains(
            copy_of(tenant, driver, path=snapshots), {"metadata": {"annotations": SNAPSHOT_DEFAULT}}
        )
    assert not daemon.logs(level="warning") + daemon.logs(level="error")


def widget_crd(*properties, **more):
    spec = {"type": "object", "properties": {name: {"type": "string"} for name in properties}}
    spec["x-kubernetes-validations"] = [{"rule": "true"}]  # which the oldest apiserver drops
    return crd(
        "example.com", "Widget", "widgets", schema={"type": "object", "properties": {"spec": spec}}, **more
    )


@pytest.mark.parametrize("cluster", ["tenant", "oldest"])
def test_a_crd_follows_safe_upgrades_and_is_never_deleted(cluster, request, sup, start):
    tenant, name = request.getfixturevalue(cluster), "widgets.example.com"
    widgets = "/apis/example.com/v1/namespaces/default/widgets"
    own = tenant.create(CRDS, crd("tenant.example", "Own", "owns"))
    tenant.adopt(CRDS, name)
    sup.create(CRDS, widget_crd("size", labels=PUBLIC))
    sup.register(tenant)
    settings = {"kinds": ["CustomResourceDefinition"]}
    daemon = start(**settings).wait_for("synced")
    sup.patch(CRDS, name, {"spec": widget_crd("size", "colour")["spec"]})
    tenant.event("Updated", name)
    widget = {
        "apiVersion": "example.com/v1",
        "kind": "Widget",
        "metadata": {"name": "w"},
        "spec": {"colour": "red"},
    }
    eventually(lambda: tenant.call("POST", f"{widgets}?dryRun=All", widget)[1].get("spec") == widget["spec"])
    tenant.must("POST", widgets, widget)

    sup.patch(CRDS, name, {"spec": widget_crd("size")["spec"]})
    assert ".spec.colour" in tenant.event("UpgradeHeld", name)["message"]
    daemon = restart_writes_nothing(daemon, lambda: start(**settings), tenant)
    sup.purge(f"{CRDS}/{name}")
    assert "It stays" in tenant.event("Withdrawn", name)["message"]
    assert tenant.get(widgets, "w")["spec"] == {"colour": "red"}
    assert uid(tenant.get(CRDS, "owns.tenant.example")) == uid(own)
    assert "delete" not in [verb for verb, *_ in tenant.writes()]


def test_a_crd_that_needs_a_conversion_webhook_is_not_published(sup, tenant, start):
    definition = deepcopy(widget_crd("size", labels=PUBLIC))
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:1/convert"}}
    definition["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    sup.create(CRDS, definition)
    sup.register(tenant)
    start(kinds=["CustomResourceDefinition"]).wait_for("synced")
    assert "conversion webhook" in sup.event("NotPublished", "widgets.example.com")["message"]
    assert tenant.get(CRDS, "widgets.example.com") is None
