"""A tenant-made class is saved, announced and removed, and nothing is lost."""

import re
from datetime import datetime

import pytest
import yaml

from tests.cluster.helpers import annotate, apply, come_to_rest, copy_of, has_classes, label, uid
from tests.support.objects import CLASSES, CONFIG_MAPS, local_storage, published, storage_class
from tests.support.waiting import consistently, eventually


def saved_manifests(tenant):
    return [yaml.safe_load(found["data"]["manifest.yaml"]) for found in tenant.saved()]


def test_a_private_class_of_the_same_name_changes_no_word(sup, tenant, start):
    sup.create(CLASSES, local_storage("secret"))
    sup.register(tenant)
    start().wait_for("synced")
    words = set()
    for name in ("secret", "absent"):
        tenant.create(CLASSES, local_storage(name))
    for name in ("secret", "absent"):
        text = tenant.event("RemovalScheduled", name)["message"] + tenant.event("Removed", name)["message"]
        words.add(re.sub(r"\S+Z|-[0-9a-f]{8} ", "", text.replace(name, "NAME")))
    assert len(words) == 1


def test_a_restart_never_shortens_the_grace_period(sup, tenant, start):
    sup.register(tenant)
    tenant.create(CLASSES, local_storage())
    daemon = start(gracePeriod="1h")
    tenant.event("RemovalScheduled")
    before = come_to_rest(tenant)
    daemon.kill()
    start(gracePeriod="0").wait_for("synced")
    consistently(lambda: [tenant.writes()] == before, 2)
    assert tenant.get(CLASSES, "local-storage")


def test_a_tenant_cannot_put_off_a_removal_by_editing_its_time(sup, tenant, start):
    sup.register(tenant)
    tenant.create(CLASSES, local_storage())
    daemon = start(gracePeriod="1h")
    tenant.event("RemovalScheduled")
    come_to_rest(tenant)
    daemon.kill()
    later = annotate({"class-syncer/remove-after": "2400-01-01T00:00:00+00:00"})
    tenant.patch(CONFIG_MAPS, tenant.saved()[0]["metadata"]["name"], later)
    start()
    tenant.event("Removed")


def test_what_is_saved_is_the_class_as_it_last_was(sup, tenant, start):
    sup.register(tenant)
    start(gracePeriod="3s").wait_for("synced")
    tenant.create(CLASSES, local_storage())
    [first] = eventually(tenant.saved)
    tenant.patch(CLASSES, "local-storage", label(edited="yes"))
    eventually(lambda: "labels" in saved_manifests(tenant)[0]["metadata"])
    tenant.delete(CONFIG_MAPS, first["metadata"]["name"])
    tenant.event("Removed")
    tenant.create(CLASSES, local_storage(reclaimPolicy="Retain"))
    has_classes(tenant)
    kept = {(each["reclaimPolicy"], "labels" in each["metadata"]) for each in saved_manifests(tenant)}
    assert kept == {("Delete", True), ("Retain", False)}


def test_a_different_class_with_an_offered_name_is_saved_and_replaced_whatever_marks_it_has(
    sup, tenant, start
):
    sup.register(tenant)
    sup.create(CLASSES, published("standard"))
    assert start().wait_for("synced").stop() == 0
    marks = tenant.delete(CLASSES, "standard")["metadata"]
    tenant.create(
        CLASSES, local_storage("standard", labels=marks["labels"], annotations=marks["annotations"])
    )
    start()
    assert "replaced" in tenant.event("RemovalScheduled", "standard")["message"]
    copy_of(tenant, "standard", lambda found: found["provisioner"] == "csi.example.com")
    assert [each["provisioner"] for each in saved_manifests(tenant)] == ["kubernetes.io/no-provisioner"]


@pytest.mark.parametrize("missing", ["configmaps", "events"])
def test_without_a_save_or_a_notice_there_is_no_removal(missing, sup, tenant, start):
    def grant(*writable):
        rules = [(["*"], ["*"], ["get", "list", "watch"]), (["*"], ["storageclasses", *writable], ["*"])]
        return tenant.grant("limited", rules)

    sup.register(grant(*{"configmaps", "events"} - {missing}), "red")
    tenant.create(CLASSES, local_storage())
    daemon = start(gracePeriod="0")
    eventually(lambda: daemon.logs(reason="RemovalBlocked"))
    consistently(lambda: tenant.get(CLASSES, "local-storage"), 1)
    grant("configmaps", "events")
    tenant.event("Removed")


def test_a_class_that_keeps_coming_back_is_contested_with_one_saved_manifest(sup, tenant, start):
    sup.register(tenant)
    start(gracePeriod="0").wait_for("synced")

    def operator_recreates_it():
        tenant.call("POST", CLASSES, storage_class("backup"))
        return tenant.events("Contested", "backup")

    eventually(operator_recreates_it)
    sup.event("Contested")
    consistently(lambda: operator_recreates_it() and len(tenant.writes("storageclasses")) <= 6, 4)
    assert len(tenant.saved()) == 1


def test_a_saved_manifest_stays_for_thirty_days(sup, tenant, start):
    """The stored form is a promise: this ConfigMap is as the first release writes it."""
    sup.register(tenant)
    for name, removed_at in (
        ("old", "2020-01-01T00:00:00+00:00"),
        ("recent", datetime.now().astimezone().isoformat()),
    ):
        marks = {"name": name, "uid": "u", "digest": "d", "stage": "removed", "removed-at": removed_at}
        metadata = {"name": f"removed-{name}", "labels": {"class-syncer/removed": "true"}}
        metadata |= annotate({f"class-syncer/{key}": value for key, value in marks.items()})["metadata"]
        tenant.create(CONFIG_MAPS, {"metadata": metadata, "data": {"manifest.yaml": "", "reason": ""}})
    start()
    eventually(lambda: [each["metadata"]["name"] for each in tenant.saved()] == ["removed-recent"])


def test_a_class_that_is_published_during_its_grace_period_is_adopted(sup, tenant, start):
    sup.register(tenant)
    start(gracePeriod="1h").wait_for("synced")
    assert apply(tenant, storage_class("wanted")).returncode == 0
    scheduled = tenant.event("RemovalScheduled", "wanted")
    sup.create(CLASSES, published("wanted"))
    tenant.event("Adopted", "wanted")
    assert uid(tenant.get(CLASSES, "wanted")) == scheduled["involvedObject"]["uid"]


def test_a_class_that_cannot_be_removed_is_not_listed_as_one_to_use(sup, tenant, start):
    for name in ("fast", "standard"):
        sup.create(CLASSES, published(name))
    held = local_storage("fast")
    held["metadata"]["finalizers"] = ["example.com/hold"]
    tenant.create(CLASSES, held)
    sup.register(tenant)
    start(gracePeriod="0")
    assert "Classes you can use: standard." in tenant.event("RemovalBlocked", "fast")["message"]


def test_a_contested_name_that_the_tenant_holds_is_not_among_the_usable_classes(sup, tenant, start):
    for name in ("standard", "fast"):
        sup.create(CLASSES, published(name))
    tenant.create(CLASSES, storage_class("fast", provisioner="example.com/own"))
    sup.register(tenant)
    start(mode="warn").wait_for("synced")

    def operator_deletes_the_copy():
        tenant.call("DELETE", f"{CLASSES}/standard")
        return tenant.events("Contested", "standard")

    [event] = eventually(operator_deletes_the_copy)
    assert "Classes you can use: standard." in event["message"]
