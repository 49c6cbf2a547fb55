"""Published classes reach every tenant, and follow every change."""

import pytest

from tests.cluster.helpers import (
    annotate,
    annotations,
    apply,
    copy_of,
    has_classes,
    label,
    labels,
    restart_writes_nothing,
    uid,
)
from tests.support.objects import CLASSES, DEFAULT, PUBLIC, published, storage_class
from tests.support.waiting import eventually

UNPUBLISH = {"metadata": {"labels": dict.fromkeys(PUBLIC)}}


@pytest.mark.parametrize("versions", [("sup", "oldest"), ("oldest", "tenant")], ids="-to-".join)
def test_a_class_is_published_changed_replaced_and_withdrawn(versions, request, start):
    sup, tenant = map(request.getfixturevalue, versions)
    tenant_id = sup.register(tenant)
    sup.create(CLASSES, storage_class("private"))
    daemon = start(kubeconfig=sup.config()).wait_for("synced")
    sup.create(
        CLASSES, published("fast", {"tier": "gold", "old": "x"}, {"note": "a"}, parameters={"iops": "1"})
    )
    first = has_classes(tenant, "fast")["fast"]
    assert labels(first) == {"tier": "gold", "old": "x", "class-syncer/managed": "true"}
    assert tenant.event("Published", "fast")["involvedObject"]["uid"] == uid(first)
    assert "Published" in tenant.kubectl("describe", "sc", "fast").stdout

    tenant.patch(CLASSES, "fast", label(mine="yes"))
    sup.patch(CLASSES, "fast", {"allowVolumeExpansion": True, **label(old=None)})
    updated = copy_of(tenant, "fast", lambda found: found.get("allowVolumeExpansion"))
    assert uid(updated) == uid(first)
    assert labels(updated) == {"tier": "gold", "mine": "yes", "class-syncer/managed": "true"}

    sup.delete(CLASSES, "fast")
    sup.create(CLASSES, published("fast", parameters={"iops": "2"}))
    replaced = copy_of(tenant, "fast", lambda found: found["parameters"] == {"iops": "2"})
    assert labels(replaced)["mine"] == "yes"
    assert "note" not in annotations(replaced)

    sup.create(CLASSES, published("next"))  # a tenant's last class would stay
    sup.patch(CLASSES, "fast", UNPUBLISH)
    has_classes(tenant, "next")
    story = ["Published", "Updated", "Replaced", "Withdrawn"]
    eventually(lambda: [line["reason"] for line in tenant.log() if line["name"] == "fast"] == story)
    assert set(tenant.log()[0]) == {"time", "reason", "kind", "name", "message"}
    for reason in story:
        assert tenant.event(reason, "fast")["metadata"]["namespace"] == "default"
        assert daemon.logs(tenant=tenant_id, reason=reason, kind="StorageClass", name="fast")
    counted = [daemon.metric("syncer_decisions_total", kind="StorageClass", reason=each) for each in story]
    assert counted == [2, 1, 1, 1]
    assert daemon.metric("syncer_propagation_seconds_count") >= 3
    assert daemon.stop() == 0


def test_a_converged_fleet_gets_no_writes_even_after_a_restart(sup, tenant, other, start):
    sup.create(CLASSES, published("standard", annotations={**DEFAULT, "class-syncer/aliases": "gp2"}))
    sup.register(tenant)
    sup.register(other, labels={"mode": "warn"})
    other.create(CLASSES, storage_class("own"))
    settings = {"policies": [{"tenantSelector": {"matchLabels": {"mode": "warn"}}, "mode": "warn"}]}
    daemon = start(**settings).wait_for("synced", 2)
    other.event("NotSupported")
    restart_writes_nothing(daemon, lambda: start(**settings), sup, tenant, other, tenants=2)


def test_a_copy_that_the_tenant_changes_or_deletes_is_put_back(sup, tenant, start):
    sup.register(tenant)
    for name in ("edited", "deleted", "promoted", "stripped"):
        sup.create(CLASSES, published(name))
    start().wait_for("synced")
    tenant.patch(CLASSES, "edited", {"mountOptions": ["debug"]})
    tenant.delete(CLASSES, "deleted")
    tenant.patch(CLASSES, "promoted", annotate({"storageclass.beta.kubernetes.io/is-default-class": "true"}))
    tenant.patch(CLASSES, "stripped", {"metadata": {"labels": None, "annotations": None}})
    for name in ("edited", "deleted", "promoted", "stripped"):
        assert tenant.event("Restored", name)["type"] == "Warning"
    classes = tenant.classes()
    assert "mountOptions" not in classes["edited"]
    assert not any("is-default-class" in key for key in annotations(classes["promoted"]))
    assert all(labels(found)["class-syncer/managed"] == "true" for found in classes.values())


def test_deployment_tools_cannot_take_a_copy_for_their_own(sup, tenant, start):
    tracked_labels = {
        "app.kubernetes.io/instance": "storage",
        "app.kubernetes.io/managed-by": "Helm",
        "kustomize.toolkit.fluxcd.io/name": "infra",
        "addonmanager.kubernetes.io/mode": "Reconcile",
    }
    tracked = {
        "argocd.argoproj.io/tracking-id": "x",
        "meta.helm.sh/release-name": "x",
        "corp.example/cost": "1",
    }
    source = published("standard", {**tracked_labels, "tier": "a"}, {**tracked, "note": "kept"})
    source["metadata"]["finalizers"] = ["example.com/hold"]
    assert apply(sup, source).returncode == 0
    sup.register(tenant)
    start(dropMetadata=["corp.example/*"])
    copy = copy_of(tenant, "standard")
    assert labels(copy) == {"tier": "a", "class-syncer/managed": "true"}
    assert [key for key in annotations(copy) if not key.startswith("class-syncer/")] == ["note"]
    assert "finalizers" not in copy["metadata"]


def test_identical_classes_and_the_go_syncers_copies_are_adopted_in_place(sup, tenant, start):
    legacy = published("legacy", {"app.kubernetes.io/instance": "storage"}, DEFAULT)
    sup.create(CLASSES, legacy)
    sup.create(CLASSES, published("shipped"))
    before = [uid(tenant.create(CLASSES, legacy))]
    assert apply(tenant, storage_class("shipped", {"app.kubernetes.io/instance": "mine"})).returncode == 0
    before.append(uid(tenant.get(CLASSES, "shipped")))
    sup.register(tenant)
    start().wait_for("synced")
    classes = tenant.classes()
    assert [uid(classes["legacy"]), uid(classes["shipped"])] == before
    assert labels(classes["legacy"]) == {"class-syncer/managed": "true"}
    assert labels(classes["shipped"]) == {
        "class-syncer/managed": "true",
        "app.kubernetes.io/instance": "mine",
    }
    assert tenant.defaults() == ["legacy"]
    assert not tenant.saved()
