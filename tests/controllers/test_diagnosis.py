"""Each claim has one diagnosis, which names the true cause and follows the facts."""

import time

import pytest

from tests.cluster import guests, platforms
from tests.cluster.helpers import apply, come_to_rest, guarding, label, restart_writes_nothing
from tests.cluster.platforms import HOME
from tests.cluster.stalls import (
    STATEFUL_SETS,
    bind,
    fail,
    marks,
    of_class,
    of_size,
    quota,
    reflect,
    report,
    resize,
    stateful_set,
)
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
from tests.support.statuses import install_crd, named, status_of
from tests.support.waiting import eventually

BETA = "volume.beta.kubernetes.io/storage-class"
IN_SUPER = f"{NAMESPACES}/{HOME}/persistentvolumeclaims"


class Hosted:
    """The tenant `red` on one platform, whose syncer the test plays."""

    def __init__(self, sup, tenant, source):
        self.sup, self.tenant, self.source = sup, tenant, source
        self.settings = {"sources": [source], "stallAfter": "3s"}
        sup.create(CLASSES, published("standard", annotations=DEFAULT, allowVolumeExpansion=True))
        getattr(platforms, source)(sup, "red", tenant.config())

    def reflect(self, original, **changes):
        copied = {**original, "spec": original["spec"] | changes}
        return reflect(self.sup, copied, *marks(self.source, "red", original))

    def both(self, name, **spec):
        original = self.tenant.create(CLAIMS, claim(name, **{"storageClassName": "standard", **spec}))
        return original, self.reflect(original)

    def bound(self, name, **spec):
        original, counterpart = self.both(name, **spec)
        return bind(self.tenant, original), bind(self.sup, counterpart)


@pytest.fixture
def hosted(sup, tenant):
    return lambda source="vcluster": Hosted(sup, tenant, source)


def told(tenant, name, words):
    """Wait until the claim's only Event has these words, and return it as one line."""

    def check():
        lines = [f"{each['reason']}: {each['message']}" for each in tenant.events(name=name)]
        assert len(lines) == 1, lines
        assert words in lines[0]
        return lines[0]

    return eventually(check, 20)


def warned(tenant, obj):
    result = apply(tenant, obj, "--dry-run=server")
    assert result.returncode == 0, result.stderr
    return result.stderr


def test_where_the_annotation_is_not_passed_on_the_field_or_supers_default_counts(hosted, sup, tenant, start):
    red = hosted("virtualcluster")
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


@pytest.mark.parametrize("is_deleted", [True, False])
def test_a_class_that_super_deleted_or_the_platform_skips_cannot_be_resized(
    is_deleted, hosted, sup, tenant, start
):
    red = hosted()
    if not is_deleted:
        sync = {"enabled": True, "selector": {"matchLabels": PUBLIC}}
        platforms.vcluster_config(sup, "red", {"sync": {"fromHost": {"storageClasses": sync}}})
    sup.create(CLASSES, published("old", allowVolumeExpansion=True))
    start(withdrawDelay="5s", **red.settings).wait_for("synced")
    original, _ = red.bound("data", storageClassName="old")
    come_to_rest(tenant)
    if is_deleted:
        sup.delete(CLASSES, "old")
    else:
        sup.patch(CLASSES, "old", label(**dict.fromkeys(PUBLIC)))
    told(tenant, "data", "cannot be resized")
    assert "cannot be resized" in tenant.event("Retiring", "old")["message"]
    assert "none can be resized" in sup.event("WithdrawalPending", "old")["message"]
    resize(tenant, original, "2Gi")
    assert "was withdrawn in the super cluster" in tenant.event("ResizeStalled", "data")["message"]


def test_a_retiring_class_that_is_then_deleted_takes_its_promise_back(hosted, sup, tenant, start):
    red = hosted()
    sup.create(CLASSES, published("old", allowVolumeExpansion=True))
    start(withdrawDelay="1s", **red.settings).wait_for("synced")
    red.bound("data", storageClassName="old")
    come_to_rest(tenant)
    sup.patch(CLASSES, "old", label(**dict.fromkeys(PUBLIC)))
    told(tenant, "data", "can still be resized")
    sup.delete(CLASSES, "old")
    told(tenant, "data", "cannot be resized")
    eventually(lambda: "cannot be resized" in str(tenant.events("Retiring")))


def test_an_empty_selector_selects_nothing(hosted, tenant, start):
    guarding(start(admission=True, **hosted().settings))
    typo = claim("typo", storageClassName="standart", selector={})
    warning = warned(tenant, typo)
    tenant.create(CLAIMS, typo)
    assert warning.removeprefix("Warning: ").strip() in told(tenant, "typo", 'Did you mean "standard"?')


def test_a_source_that_needs_a_populator_is_named(hosted, sup, tenant, start):
    red = hosted()
    guarding(start(admission=True, **red.settings))
    source = {"dataSourceRef": {"apiGroup": "example.com", "kind": "Backup", "name": "nightly"}}
    words = 'a populator in the super cluster fills it from Backup "nightly"'
    assert words in warned(tenant, claim("data", storageClassName="standard", **source))
    report(
        sup, red.both("data", **source)[1], "Provisioning", "Assuming an external populator will provision"
    )
    told(tenant, "data", words)


def test_a_restore_is_told_that_snapshots_are_not_passed_on(hosted, sup, tenant, start):
    red = hosted()
    guarding(start(admission=True, **red.settings))
    source = {"dataSource": {"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "s1"}}
    assert "snapshots are not passed on" in warned(
        tenant, claim("data", storageClassName="standard", **source)
    )
    fail(sup, red.both("data", **source)[1], 'volumesnapshots "s1" not found')
    told(tenant, "data", 'VolumeSnapshot "s1", but snapshots are not passed on')


def test_a_resize_that_failed_and_then_succeeded_asks_for_a_pod(hosted, sup, tenant, start):
    red = hosted()
    start(**red.settings).wait_for("synced")
    original, counterpart = red.bound("data")
    resize(tenant, original, "2Gi")
    resize(sup, counterpart, "2Gi")
    report(sup, counterpart, "VolumeResizeFailed", "the array is busy", "Warning")
    assert "lower" not in told(tenant, "data", "the array is busy")
    conditions = [
        {"type": each, "status": "True"} for each in ("ControllerResizeError", "FileSystemResizePending")
    ]
    status = {"conditions": conditions, "allocatedResourceStatuses": {"storage": "NodeResizePending"}}
    sup.patch(IN_SUPER, f"{counterpart['metadata']['name']}/status", {"status": status})
    told(tenant, "data", "Start a pod")
    assert tenant.event("ResizeStalled")["type"] == "Normal"


def test_only_warnings_about_storage_are_relayed(hosted, sup, tenant, start):
    red = hosted()
    sup.create(CLASSES, published("lazy", volumeBindingMode="WaitForFirstConsumer"))
    start(**red.settings).wait_for("synced")
    report(sup, red.both("data", storageClassName="lazy")[1], "PolicyViolation", "needs a label", "Warning")
    time.sleep(10)
    assert not tenant.events(name="data")


def test_a_failure_is_relayed_in_the_tenants_names_with_a_remedy_that_works(hosted, sup, tenant, start):
    red = hosted()
    start(**red.settings).wait_for("synced")
    _, counterpart = red.both("shared", accessModes=["ReadWriteMany"])
    wrapping = (
        'failed to provision volume with StorageClass "standard": rpc error: code = InvalidArgument desc = '
    )
    fail(sup, counterpart, f"{wrapping}{HOME}/shared-x-default-x-red: MULTI_NODE_MULTI_WRITER not supported")
    line = told(tenant, "shared", ": default/shared: ReadWriteMany not supported.")
    assert ("ReadWriteOnce" in line, "rpc" in line, "keeps trying" in line) == (True, False, False)


@pytest.mark.parametrize("capacity", [{"storage": "1Gi"}, None])
def test_k3k_is_said_to_pass_no_resize_on(capacity, hosted, tenant, start):
    red = hosted("k3k")
    start(**red.settings).wait_for("synced")
    original, _ = red.bound("data")
    tenant.patch(CLAIMS, "data/status", {"status": {"capacity": capacity}})
    time.sleep(10)
    assert not tenant.events(name="data")
    resize(tenant, original, "2Gi")
    told(tenant, "data", "passes no resize on")


def test_a_class_with_a_quota_of_0_is_neither_to_be_freed_nor_suggested(hosted, sup, tenant, start):
    red = hosted()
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


def test_a_scoped_quota_and_a_limit_range_are_named(hosted, sup, tenant, start):
    red = hosted()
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
def test_a_claim_that_is_made_again_waits_for_its_old_counterpart(source, hosted, sup, tenant, start):
    red = hosted(source)
    start(**red.settings).wait_for("synced")
    old = red.bound("data")[1]["metadata"]
    path = f"{NAMESPACES}/{old['namespace']}/persistentvolumeclaims"
    sup.patch(path, old["name"], {"metadata": {"finalizers": ["example.com/hold"]}})
    sup.delete(path, old["name"])
    tenant.purge(f"{CLAIMS}/data")
    tenant.create(CLAIMS, claim("data", storageClassName="standard"))
    told(tenant, "data", "An earlier claim of this name is still being deleted")


def test_a_class_that_super_rewrote_is_named_only_if_it_is_offered(hosted, sup, tenant, start):
    red = hosted()
    sup.create(CLASSES, published("fast"))
    sup.create(CLASSES, storage_class("secret"))
    start(**red.settings).wait_for("synced")
    for name, given in (("one", "standard"), ("two", "secret")):
        original = tenant.create(CLAIMS, claim(name, storageClassName="fast"))
        fail(sup, red.reflect(original, storageClassName=given), f"the pool of {given} is full")
    assert "spec." not in told(tenant, "one", '"fast", which was changed to the class "standard"')
    assert "secret" not in told(tenant, "two", '"fast", which was changed to another class')


def test_a_claim_that_is_lost_only_in_the_tenant_is_to_be_kept(hosted, tenant, start):
    red = hosted("k3k")
    start(**red.settings).wait_for("synced")
    red.bound("data")
    tenant.patch(CLAIMS, "data/status", {"status": {"phase": "Lost"}})
    told(tenant, "data", "the data is safe. Keep the claim")


def test_the_remedy_for_a_statefulset_names_its_owner_the_set_and_the_pod(hosted, tenant, start):
    guarding(start(admission=True, **hosted().settings))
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


def test_the_advice_follows_the_offer_even_over_a_restart(sup, tenant, start):
    sup.register(tenant)
    tenant.create(CLAIMS, claim("data", storageClassName="fast"))
    daemon = start(shareCatalogue=True)
    assert "kube-" not in told(tenant, "data", "Classes you can use: none yet.")
    sup.create(CLASSES, published("standard"))
    assert "-n kube-public get cm class-syncer-catalogue" in told(tenant, "data", "you can use: standard.")
    daemon.stop()
    sup.create(CLASSES, published("gold"))
    start()
    assert "kube-" not in told(tenant, "data", "Classes you can use: gold, standard.")
    sup.create(CLASSES, published("fast"))
    told(tenant, "data", "Resolved: What ClassNotOffered reported")


def test_a_tenants_own_volumes_work_where_its_platform_passes_them_on(hosted, sup, tenant, start):
    red = hosted()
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


def test_the_status_shows_the_events_diagnosis_and_an_outage_or_restart_changes_neither(
    hosted, sup, tenant, start
):
    red = hosted()
    install_crd(sup)
    sup.create(CLASSES, published("lazy", volumeBindingMode="WaitForFirstConsumer"))
    daemon = start(**red.settings).wait_for("synced")
    red.both("no-pod", storageClassName="lazy")
    original, counterpart = red.both("unserved")
    growing, _ = red.bound("growing")
    tenant.create(CLAIMS, claim("typo", storageClassName="standart"))
    time.sleep(5)
    resize(tenant, growing, "2Gi")

    def stuck(count):
        found = status_of(sup, f"{HOME}/red", lambda status: status.get("stuck", 0) == count)
        return named(found["stuckClaims"])

    before = stuck(3)
    assert {name: each["actor"] for name, each in before.items()} == {
        "typo": "tenant",
        "unserved": "operator",
        "growing": "operator",
    }
    assert before["unserved"]["since"] == original["metadata"]["creationTimestamp"]
    assert before["growing"]["since"] > growing["metadata"]["creationTimestamp"]
    for name, each in before.items():
        told(tenant, name, f"{each['reason']}: {each['message']}")
    restart_writes_nothing(daemon, lambda: start(**red.settings), tenant)
    writes = tenant.writes("events")
    sup.go_down()
    time.sleep(20)
    sup.come_up()
    time.sleep(45)
    assert (stuck(3), tenant.writes("events")) == (before, writes)

    fail(sup, counterpart, "the pool is full")
    told(tenant, "unserved", "the pool is full")
    bind(sup, counterpart)
    bind(tenant, original)
    told(tenant, "unserved", "Resolved")
    assert stuck(2).keys() == {"typo", "growing"}


def test_a_trouble_that_ends_while_no_daemon_runs_is_resolved(hosted, sup, tenant, start):
    red = hosted()
    daemon = start(**red.settings).wait_for("synced")
    cured = red.both("cured")
    red.both("lasting")
    for name in ("cured", "lasting"):
        told(tenant, name, "ProvisioningStalled")
    lasting = tenant.events(name="lasting")
    daemon.kill()
    bind(tenant, cured[0])
    bind(sup, cured[1])
    daemon = start(**red.settings).wait_for("synced")
    told(tenant, "cured", "Resolved: What ProvisioningStalled reported")
    restart_writes_nothing(daemon, lambda: start(**red.settings), tenant)
    assert tenant.events(name="lasting") == lasting


def test_a_withdrawal_takes_the_place_of_the_promise_of_a_resize(hosted, sup, tenant, start):
    red = hosted()
    retires = {"class-syncer/retire-on": "2999-01-01"}
    sup.create(CLASSES, published("old", annotations=retires, allowVolumeExpansion=True))
    red.bound("data", storageClassName="old")
    start(**red.settings, withdrawal="prompt").wait_for("synced")
    told(tenant, "data", "can still be resized")
    sup.delete(CLASSES, "old")
    told(tenant, "data", "ClassWithdrawn")


def test_a_class_that_was_named_too_late_to_reach_super(hosted, tenant, start):
    red = hosted()
    red.sup.patch(CLASSES, "standard", {"metadata": {"annotations": dict.fromkeys(DEFAULT)}})
    red.reflect(tenant.create(CLAIMS, claim("late", storageClassName="standard")), storageClassName=None)
    start(**red.settings)
    assert "create the claim again" in told(tenant, "late", "has no class in the super cluster")
