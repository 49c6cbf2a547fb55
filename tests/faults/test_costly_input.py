"""Input that is costly to compare, format or save costs little, and is not worked on twice."""

import json

from tests.cluster.helpers import copy_of, label
from tests.faults.settling import recovered, steady, times_said
from tests.support.objects import CLAIMS, CLASSES, claim, local_storage, published
from tests.support.patching import Patch
from tests.support.waiting import eventually


def test_a_missing_class_among_long_similar_names_holds_nobody_up(sup, tenant, other, start):
    for number in range(200):
        tenant.must("POST", CLASSES, local_storage(f"{'aab' * 82}{number:03}"))
    sup.register(tenant)
    sup.register(other)
    start(mode="allow").wait_for("synced", 2)
    for length in range(195, 200):
        tenant.create(CLAIMS, claim(f"data-{length}", storageClassName="a" * length))
    eventually(lambda: len(tenant.events("ClassNotOffered")) == 5)
    sup.create(CLASSES, published("fast"))
    copy_of(other, "fast")


def test_no_message_is_built_for_a_claim_that_has_been_told(sup, tenant, start, tmp_path):
    # Every name that a tenant chose passes through this function on its way into a message.
    quoting = Patch(tmp_path, "syncer.rules.text.plain", "missing")
    for number in range(30):
        sup.create(CLASSES, published(f"class-{number}"))
        tenant.create(CLAIMS, claim(f"data-{number}", storageClassName="missing"))
    sup.register(tenant)
    start(patch=quoting).wait_for("synced")
    eventually(lambda: len(tenant.events("ClassNotOffered")) == 30)
    built = steady(quoting.calls, quiet=2)
    assert built, "the patch does not see messages being built"
    tenant.patch(CLASSES, "class-0", label(team="payments"))
    tenant.create(CLAIMS, claim("later", storageClassName="absent"))
    tenant.event("ClassNotOffered", "later")
    assert steady(quoting.calls, quiet=1) == built


def test_a_class_that_is_too_large_to_save_is_blocked_once(sup, tenant, start):
    names = [f"huge-{number}" for number in range(8)]
    for name in names:
        tenant.must("POST", CLASSES, local_storage(name, mountOptions=["a"] * 300_000))
    sup.register(tenant)
    daemon = start("--leader-elect")

    def reads():
        return sum(each.get("objectRef", {}).get("name") in names for each in tenant.requests())

    def saves():
        return [write for write in tenant.writes("configmaps") if write[2] != "class-syncer"]

    eventually(lambda: saves() or len(tenant.events("RemovalBlocked")) == 8)
    assert saves() == []
    assert steady(reads, quiet=2.5) <= 3 * len(names)
    assert (saves(), tenant.writes("storageclasses"), times_said(tenant, "RemovalBlocked")) == ([], [], 8)
    assert "1 MiB" in tenant.event("RemovalBlocked")["message"]
    assert daemon.leads()

    tenant.patch(CLASSES, names[0], {"mountOptions": ["a"] * 100_000})
    manifest = recovered(tenant, "Removed", names[0])
    assert manifest["mountOptions"] == ["a"] * 100_000
    [saved] = tenant.saved()
    assert json.loads(saved["data"]["manifest.yaml"]) == manifest
