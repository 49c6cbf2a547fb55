"""A claim that waits for its volume is told the true cause."""

import time

import pytest

from tests.cluster import guests, platforms
from tests.cluster.helpers import apply, guarding
from tests.cluster.platforms import HOME
from tests.cluster.stalls import (
    STATEFUL_SETS,
    bind,
    fail,
    of_class,
    of_size,
    quota,
    report,
    stateful_set,
)
from tests.controllers.hosted import BETA, IN_SUPER, Hosted, told, warned
from tests.support.objects import (
    CLAIMS,
    CLASSES,
    DEFAULT,
    NAMESPACES,
    PUBLIC,
    claim,
    local_storage,
    published,
    storage_class,
)
from tests.support.statuses import install_crd, status_of
from tests.support.waiting import eventually


def test_where_the_annotation_is_not_passed_on_the_field_or_supers_default_counts(sup, tenant, start):
    red = Hosted(sup, tenant, "virtualcluster")
    sup.create(CLASSES, published("fast"))
    guarding(start(admission=True, **red.settings))
    only, both = claim("only", {BETA: "fast"}), claim("both", {BETA: "fast"}, storageClassName="standard")
    assert "gets the super cluster's default class" in warned(tenant, only)
    assert 'gets "standard" from spec.storageClassName' in warned(tenant, both)
    assert warned(tenant, claim("same", {BETA: "standard"})) == ""
    for each in (only, both):
        original = tenant.create(CLAIMS, each)
        bind(sup, red.reflect(original, storageClassName="standard"))
        bind(tenant, original)
        line = told(tenant, each["metadata"]["name"], "Its volume works")
        assert line.startswith("ClassMismatch")
        assert ('"standard"' in line, "delete" in line.lower()) == (True, False)


def test_an_empty_selector_selects_nothing(sup, tenant, start):
    guarding(start(admission=True, **Hosted(sup, tenant).settings))
    typo = claim("typo", storageClassName="standart", selector={})
    warning = warned(tenant, typo)
    tenant.create(CLAIMS, typo)
    assert warning.removeprefix("Warning: ").strip() in told(tenant, "typo", 'Did you mean "standard"?')


def test_a_source_that_needs_a_populator_is_named(sup, tenant, start):
    red = Hosted(sup, tenant)
    guarding(start(admission=True, **red.settings))
    source = {"dataSourceRef": {"apiGroup": "example.com", "kind": "Backup", "name": "nightly"}}
    words = 'a populator in the super cluster fills it from Backup "nightly"'
    assert words in warned(tenant, claim("data", storageClassName="standard", **source))
    report(
        sup, red.both("data", **source)[1], "Provisioning", "Assuming an external populator will provision"
    )
    told(tenant, "data", words)


def test_a_restore_is_told_that_snapshots_are_not_passed_on(sup, tenant, start):
    red = Hosted(sup, tenant)
    guarding(start(admission=True, **red.settings))
    source = {"dataSource": {"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "s1"}}
    assert "snapshots are not passed on" in warned(
        tenant, claim("data", storageClassName="standard", **source)
    )
    fail(sup, red.both("data", **source)[1], 'volumesnapshots "s1" not found')
    told(tenant, "data", 'VolumeSnapshot "s1", but snapshots are not passed on')


def test_only_warnings_about_storage_are_relayed(sup, tenant, start):
    red = Hosted(sup, tenant)
    sup.create(CLASSES, published("lazy", volumeBindingMode="WaitForFirstConsumer"))
    start(**red.settings).wait_for("synced")
    report(sup, red.both("data", storageClassName="lazy")[1], "PolicyViolation", "needs a label", "Warning")
    time.sleep(10)
    assert not tenant.events(name="data")


def test_a_failure_is_relayed_in_the_tenants_names_with_a_remedy_that_works(sup, tenant, start):
    red = Hosted(sup, tenant)
    start(**red.settings).wait_for("synced")
    _, counterpart = red.both("shared", accessModes=["ReadWriteMany"])
    wrapping = (
        'failed to provision volume with StorageClass "standard": rpc error: code = InvalidArgument desc = '
    )
    fail(sup, counterpart, f"{wrapping}{HOME}/shared-x-default-x-red: MULTI_NODE_MULTI_WRITER not supported")
    line = told(tenant, "shared", ": default/shared: ReadWriteMany not supported.")
    assert ("ReadWriteOnce" in line, "rpc" in line, "keeps trying" in line) == (True, False, False)


def test_a_class_with_a_quota_of_0_is_neither_to_be_freed_nor_suggested(sup, tenant, start):
    red = Hosted(sup, tenant)
    sup.create(CLASSES, published("gold"))
    quota(sup, HOME, "storage", {of_class("gold"): "0"})
    guarding(start(admission=True, **red.settings))
    gold = claim("data", storageClassName="gold")
    warning = eventually(lambda: warned(tenant, gold))
    tenant.create(CLAIMS, gold)
    for text in (
        warning,
        told(tenant, "data", "0 allowed"),
        warned(tenant, claim("x", storageClassName="golf")),
    ):
        assert "Classes you can use: standard." in text
        assert ("Delete" in text, "Did you mean" in text) == (False, False)


def test_a_scoped_quota_and_a_limit_range_are_named(sup, tenant, start):
    red = Hosted(sup, tenant)
    scope = {"scopeName": "VolumeAttributesClass", "operator": "In", "values": ["silver", "secret"]}
    quota(sup, HOME, "silver", {"requests.storage": "2Gi"}, scopeSelector={"matchExpressions": [scope]})
    limits = [{"type": "PersistentVolumeClaim", "min": {"storage": "1Gi"}}]
    sup.create(
        f"{NAMESPACES}/{HOME}/limitranges", {"metadata": {"name": "sizes"}, "spec": {"limits": limits}}
    )
    guarding(start(admission=True, **red.settings))
    small = claim("small", storageClassName="standard", **of_size("1G"))
    silver = claim(
        "silver", storageClassName="standard", volumeAttributesClassName="silver", **of_size("3Gi")
    )
    for each, words in ((small, "Ask for at least 1Gi"), (silver, 'VolumeAttributesClass "silver"')):
        assert words in eventually(lambda each=each: warned(tenant, each))
        tenant.create(CLAIMS, each)
        assert "secret" not in told(tenant, each["metadata"]["name"], words)


@pytest.mark.parametrize("source", ["virtualcluster", "k3k"])
def test_a_claim_that_is_made_again_waits_for_its_old_counterpart(source, sup, tenant, start):
    red = Hosted(sup, tenant, source)
    start(**red.settings).wait_for("synced")
    old = red.bound("data")[1]["metadata"]
    path = f"{NAMESPACES}/{old['namespace']}/persistentvolumeclaims"
    sup.patch(path, old["name"], {"metadata": {"finalizers": ["example.com/hold"]}})
    sup.delete(path, old["name"])
    tenant.purge(f"{CLAIMS}/data")
    again = tenant.create(CLAIMS, claim("data", storageClassName="standard"))
    if source == "k3k":  # which binds every claim at once
        bind(tenant, again)
    told(tenant, "data", "The claim of this name in the super cluster is being deleted")


def test_k3ks_marks_do_not_show_whose_counterpart_is_being_deleted(sup, tenant, start):
    """It may be this claim's own, so making the claim again would lose its data."""
    red = Hosted(sup, tenant, "k3k")
    sup.create(CLASSES, published("old"))
    start(**red.settings).wait_for("synced")
    own = red.bound("data", storageClassName="old")[1]["metadata"]
    sup.patch(CLASSES, "old", {"metadata": {"labels": dict.fromkeys(PUBLIC)}})
    time.sleep(200)
    sup.patch(IN_SUPER, own["name"], {"metadata": {"finalizers": ["example.com/hold"]}})
    sup.delete(IN_SUPER, own["name"])
    [event] = eventually(lambda: tenant.events("ProvisioningStalled"))
    assert "The claim of this name in the super cluster is being deleted" in event["message"]
    assert not tenant.events("ClassNotOffered")


def test_a_class_that_super_rewrote_is_named_only_if_it_is_offered(sup, tenant, start):
    red = Hosted(sup, tenant)
    sup.create(CLASSES, published("fast"))
    sup.create(CLASSES, storage_class("secret"))
    start(**red.settings).wait_for("synced")
    for name, given in (("one", "standard"), ("two", "secret")):
        original = tenant.create(CLAIMS, claim(name, storageClassName="fast"))
        fail(sup, red.reflect(original, storageClassName=given), f"the pool of {given} is full")
    assert "spec." not in told(tenant, "one", '"fast", which was changed to the class "standard"')
    assert "secret" not in told(tenant, "two", '"fast", which was changed to another class')


def test_the_remedy_for_a_statefulset_names_its_owner_the_set_and_the_pod(sup, tenant, start):
    guarding(start(admission=True, **Hosted(sup, tenant).settings))
    template = claim("wal-data", storageClassName="gone")
    owned = stateful_set("my-db", template)
    owner = {
        "apiVersion": "example.com/v1",
        "kind": "Postgres",
        "name": "shop",
        "uid": "u",
        "controller": True,
    }
    owned["metadata"]["ownerReferences"] = [owner]
    assert 'in Postgres "shop", which owns the set' in warned(tenant, owned)
    for each in (owned, stateful_set("web", template)):
        tenant.create(STATEFUL_SETS, each)
        made = claim(f"wal-data-{each['metadata']['name']}-2", storageClassName="gone")
        tenant.create(f"{CLAIMS}?fieldManager=kube-controller-manager", made)
    line = told(tenant, "wal-data-my-db-2", 'in Postgres "shop", which owns the set')
    assert ('StatefulSet "my-db"' in line, 'pod "my-db-2"' in line, "volumeClaimT" in line) == (
        True,
        True,
        False,
    )
    told(tenant, "wal-data-web-2", 'volumeClaimTemplates, delete StatefulSet "web" (--cascade=orphan)')


def test_a_tenants_own_volumes_work_where_its_platform_passes_them_on(sup, tenant, start):
    red = Hosted(sup, tenant)
    platforms.vcluster_config(sup, "red", {"sync": {"toHost": {"persistentVolumes": {"enabled": True}}}})
    guarding(start(admission=True, mode="enforce", gracePeriod="0s", **red.settings))
    made = apply(tenant, local_storage())
    assert (made.returncode, made.stderr) == (0, "")
    assert warned(tenant, claim("local", storageClassName="local-storage")) == ""
    red.both("local", storageClassName="local-storage")
    red.both("named", storageClassName="local-storage", volumeName="disk")
    assert "cannot" not in told(tenant, "named", "Create that PersistentVolume in this cluster")
    assert not tenant.events(name="local") + tenant.events(name="local-storage")


def test_a_missing_driver_is_named_with_the_setting_that_cures_it(sup, tenant, start):
    install_crd(sup)
    sup.create(CLASSES, published("standard"))
    guests.register(sup, tenant, guests.KUBEVIRT)
    start(admission=True, sources=guests.SOURCES)
    data = claim("data", storageClassName="standard")
    assert 'needs the driver "csi.example.com"' in eventually(lambda: warned(tenant, data))
    tenant.create(CLAIMS, data)
    told(tenant, "data", "DriverMissing")
    [stuck] = status_of(sup, guests.GUEST, lambda status: status.get("stuck"))["stuckClaims"]
    assert (stuck["actor"], "passThrough: kubevirt" in stuck["message"]) == ("operator", True)
    guests.run_drivers(tenant, "csi.example.com")
    told(tenant, "data", "Resolved")


def test_a_class_that_was_named_too_late_to_reach_super(sup, tenant, start):
    red = Hosted(sup, tenant)
    sup.patch(CLASSES, "standard", {"metadata": {"annotations": dict.fromkeys(DEFAULT)}})
    red.reflect(tenant.create(CLAIMS, claim("late", storageClassName="standard")), storageClassName=None)
    start(**red.settings)
    assert "create the claim again" in told(tenant, "late", "has no class in the super cluster")
