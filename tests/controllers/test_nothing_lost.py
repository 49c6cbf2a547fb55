"""What a tenant wrote is saved before it is overwritten, and trouble in super costs no copy."""

import math
import time

import pytest

from tests.cluster.helpers import annotate, annotations, come_to_rest, copy_of, has_classes, label, labels
from tests.faults import injections as faults
from tests.faults.settling import mirrors, recovered
from tests.support.objects import CLASSES, DEFAULT, SECRETS, published, storage_class
from tests.support.waiting import consistently, eventually

ZONE = [{"matchLabelExpressions": [{"key": "zone", "values": ["a"]}]}]


def waits_for_the_save(tenant, proxy, refused, name, as_written):
    eventually(lambda: refused.hits >= 2 or tenant.get(CLASSES, name) != as_written)
    assert tenant.get(CLASSES, name) == as_written, "it was changed while its manifest could not be saved"
    proxy.heal()
    return True


def test_a_class_is_saved_before_it_is_adopted(sup, tenant, start, behind_proxy):
    proxy = behind_proxy(tenant)
    sup.create(CLASSES, published("standard", annotations={"description": "super's"}))
    own = storage_class("standard", annotations={"description": "mine"}, allowedTopologies=ZONE)
    own = tenant.create(CLASSES, own)
    sup.register(proxy.config(), "red")
    refused = proxy.inject(faults.status(500), faults.manifest_write, math.inf)
    start()
    assert waits_for_the_save(tenant, proxy, refused, "standard", own)
    manifest = recovered(tenant, "Adopted", "standard")
    assert (manifest["allowedTopologies"], annotations(manifest)) == (ZONE, {"description": "mine"})
    assert mirrors(tenant, sup)


def test_a_tenants_edit_of_a_copy_is_saved_before_it_is_put_back(sup, tenant, start, behind_proxy):
    proxy = behind_proxy(tenant)
    sup.create(CLASSES, published("standard"))
    sup.register(proxy.config(), "red")
    start().wait_for("synced")
    refused = proxy.inject(faults.status(500), faults.manifest_write, math.inf)
    edited = tenant.patch(CLASSES, "standard", {"mountOptions": ["noatime"]})
    assert waits_for_the_save(tenant, proxy, refused, "standard", edited)
    assert recovered(tenant, "Restored", "standard")["mountOptions"] == ["noatime"]
    assert mirrors(tenant, sup)

    tenant.patch(CLASSES, "standard", {"mountOptions": ["nodev"]})
    eventually(lambda: mirrors(tenant, sup))
    saved = "".join(each["data"]["manifest.yaml"] for each in tenant.saved())
    assert ("noatime" in saved, "nodev" in saved) == (True, True)


def test_a_copy_with_a_tenants_labels_is_saved_before_it_is_withdrawn(sup, tenant, start, behind_proxy):
    proxy = behind_proxy(tenant)
    for name in ("labelled", "untouched", "kept"):
        sup.create(CLASSES, published(name, {"tier": "gold"}))
    sup.register(proxy.config(), "red")
    start().wait_for("synced")
    refused = proxy.inject(faults.status(500), faults.manifest_write, math.inf)
    edited = tenant.patch(CLASSES, "labelled", label(team="payments"))
    for name in ("labelled", "untouched"):
        sup.delete(CLASSES, name)
    assert waits_for_the_save(tenant, proxy, refused, "labelled", edited)
    assert labels(recovered(tenant, "Withdrawn", "labelled"))["team"] == "payments"
    has_classes(tenant, "kept")
    assert len(tenant.saved()) == 1


@pytest.mark.parametrize("withdrawal", ["safe", "prompt"])
def test_withdraw_delay_counts_from_a_tenants_return(sup, tenant, start, withdrawal):
    """As when super is restored from a backup, its Secrets before its classes."""
    delay = 30
    for name in ("standard", "kept"):
        sup.create(CLASSES, published(name))
    sup.register(tenant)
    daemon = start(withdrawDelay=f"{delay}s", withdrawal=withdrawal).wait_for("synced")
    sup.delete(SECRETS, tenant.name)
    eventually(lambda: daemon.metric("syncer_tenants") == 0)
    sup.delete(CLASSES, "standard")
    consistently(lambda: tenant.get(CLASSES, "standard"), delay + 0.5)
    returned = time.monotonic()
    sup.register(tenant)
    has_classes(tenant, "kept")
    assert time.monotonic() - returned >= delay


def filling(others=()):
    """Annotations of just the 256 KiB that an object may have, which leaves no room for a copy's marks."""
    used = len("padding") + sum(len(key) + len(value) for key, value in dict(others).items())
    return {**dict(others), "padding": "x" * (256 * 1024 - used)}


def test_a_new_default_that_is_too_large_to_copy_leaves_the_old_one(sup, tenant, start):
    sup.create(CLASSES, published("old", annotations=DEFAULT))
    sup.register(tenant)
    start().wait_for("synced")
    sup.create(CLASSES, published("huge", annotations=filling(DEFAULT)))
    eventually(lambda: sup.events("NotPublished", "huge") or tenant.events("SyncFailed"))
    come_to_rest(tenant)
    assert (tenant.defaults(), tenant.events("SyncFailed"), sup.events("SyncFailed")) == (["old"], [], [])
    assert "annotations" in sup.event("NotPublished", "huge")["message"]

    sup.patch(CLASSES, "huge", annotate({"padding": None}))
    eventually(lambda: tenant.defaults() == ["huge"])


def test_a_published_class_that_grows_too_large_keeps_its_copies(sup, tenant, start):
    sup.create(CLASSES, published("kept"))
    sup.create(CLASSES, published("standard", annotations=DEFAULT))
    sup.register(tenant)
    daemon = start().wait_for("synced")
    copies = tenant.classes()
    sup.patch(CLASSES, "standard", annotate(filling(DEFAULT)))
    eventually(lambda: sup.events("NotPublished", "standard") or tenant.events("SyncFailed"))
    assert not tenant.events("SyncFailed")
    consistently(lambda: tenant.classes() == copies)
    daemon.stop()
    start()  # this one never saw the class while it fitted
    consistently(lambda: tenant.classes() == copies, 2.5)

    sup.patch(CLASSES, "standard", annotate({"padding": "less"}))
    copy_of(tenant, "standard", lambda copy: annotations(copy).get("padding") == "less")
    sup.patch(CLASSES, "standard", annotate(filling(DEFAULT)))
    sup.delete(CLASSES, "standard")
    has_classes(tenant, "kept")
