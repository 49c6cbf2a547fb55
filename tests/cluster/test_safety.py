"""On default settings, no wrong label, date or clock, and no restart, takes what is in use."""

import math
import time

import pytest

from tests.cluster import platforms
from tests.cluster.helpers import (
    annotate,
    annotations,
    apply,
    come_to_rest,
    copy_of,
    guarding,
    has_classes,
    labels,
    uid,
)
from tests.faults import injections as faults
from tests.support.clock import DAY, Clock, date_in
from tests.support.objects import CLAIMS, CLASSES, DEFAULT, PUBLIC, claim, published, storage_class
from tests.support.proxy import Proxy
from tests.support.usage import bind, can_grow, exported, use
from tests.support.waiting import consistently, eventually

ALIASES, RETIRE_ON, RETIRING = "class-syncer/aliases", "class-syncer/retire-on", "class-syncer/retiring"
UNPUBLISH = {"metadata": {"labels": dict.fromkeys(PUBLIC)}}
EXPANDABLE = {"allowVolumeExpansion": True}
OTHER_DEFAULTS = {
    "storageclass.beta.kubernetes.io/is-default-class": "true",
    "storageclass.kubevirt.io/is-default-virt-class": "true",
}


def is_retiring(copy):
    return RETIRING in annotations(copy)


def is_unpublished(twin):
    return not PUBLIC.keys() & labels(twin).keys()


def default_marks(obj):
    return {key for key, value in annotations(obj).items() if "is-default" in key and value == "true"}


def deleted(cluster):
    """The classes that the daemon has deleted, however briefly."""
    return [
        name for verb, _, name, code in cluster.writes("storageclasses") if verb == "delete" and code < 300
    ]


def test_a_mistyped_label_retires_a_class_in_use(sup, tenant, other, start):
    for name in ("gp2", "standard"):
        sup.create(CLASSES, published(name, **EXPANDABLE))
    for cluster in (tenant, other):
        sup.register(cluster)
    use(tenant, "data", "gp2")
    start().wait_for("synced", 2)

    sup.patch(CLASSES, "gp2", {"metadata": {"labels": dict.fromkeys(PUBLIC, "True")}})
    has_classes(other, "standard")
    eventually(lambda: deleted(tenant) or tenant.events("Retiring", "gp2"))
    assert not deleted(tenant)
    assert is_retiring(tenant.get(CLASSES, "gp2"))
    assert can_grow(tenant, "data")

    sup.patch(CLASSES, "gp2", {"metadata": {"labels": PUBLIC}})
    copy_of(tenant, "gp2", lambda copy: not is_retiring(copy))
    assert not deleted(tenant)


def test_a_tenants_class_stays_until_its_last_bound_claim_goes(sup, tenant, start, syncer):
    for name in ("standard", "purged"):
        sup.create(CLASSES, published(name, **EXPANDABLE))
    sup.register(tenant)
    assert start().wait_for("synced").stop() == 0
    purge = syncer("uninstall", "--yes", "--purge")
    assert purge.returncode == 0, purge.stderr
    sup.delete(CLASSES, "purged")
    for name in ("own", "annotated", "awaited"):
        tenant.create(CLASSES, storage_class(name, **EXPANDABLE))
    for name, class_name in (("first", "own"), ("second", "own"), ("old", "purged")):
        use(tenant, name, class_name)
    tenant.create(CLAIMS, claim("beta", {"volume.beta.kubernetes.io/storage-class": "annotated"}))
    bind(tenant, "beta")
    tenant.create(CLAIMS, claim("waiting", storageClassName="awaited"))

    start()
    tenant.event("Removed", "awaited")
    come_to_rest(tenant)
    assert deleted(tenant) == ["awaited"]
    for name in ("own", "annotated", "purged"):
        assert "claim" in tenant.event("RemovalBlocked", name)["message"]
    assert can_grow(tenant, "first") and can_grow(tenant, "old")

    for name in ("first", "old"):
        tenant.purge(f"{CLAIMS}/{name}")
    tenant.event("Removed", "purged")
    assert tenant.events("RemovalScheduled", "purged")
    come_to_rest(tenant)
    assert deleted(tenant) == ["awaited", "purged"]
    assert len(tenant.saved()) >= 2


def test_warn_changes_nothing_that_a_tenant_made(sup, tenant, other, start):
    manifest = storage_class("premium", annotations=DEFAULT, mountOptions=["noatime"])
    assert apply(tenant, manifest).returncode == 0
    own = tenant.get(CLASSES, "premium")
    sup.create(CLASSES, published("standard", annotations=DEFAULT))
    sup.create(CLASSES, storage_class("premium", **EXPANDABLE))
    for cluster in (tenant, other):
        sup.register(cluster)
    guarding(start(admission=True, mode="warn"), 2)

    for change, offered in (({"metadata": {"labels": PUBLIC}}, ["premium"]), (UNPUBLISH, [])):
        sup.patch(CLASSES, "premium", change)
        has_classes(other, "standard", *offered)
        come_to_rest(tenant)
        assert tenant.get(CLASSES, "premium") == own
        assert tenant.defaults() == ["premium"]
        applied = apply(tenant, manifest)
        assert applied.returncode == 0, applied.stderr


def test_a_clone_of_a_twin_and_an_edited_twin_outlast_their_alias(sup, start):
    sup.create(CLASSES, published("standard", annotations={ALIASES: "gp3, edited"}))
    start()
    has_classes(sup, "standard", "gp3", "edited")
    clone = sup.create(CLASSES, exported(sup.get(CLASSES, "gp3"), "gp3-retain", reclaimPolicy="Retain"))
    eventually(lambda: deleted(sup) or sup.events("PublishWarning", "gp3-retain"))
    assert not deleted(sup)
    assert "class-syncer/alias" in sup.event("PublishWarning", "gp3-retain")["message"]

    sup.patch(CLASSES, "edited", annotate({"example.com/owner": "databases"}))
    sup.patch(CLASSES, "standard", annotate({ALIASES: None}))
    sup.event("AliasKept", "edited")
    left = has_classes(sup, "standard", "gp3-retain", "edited")
    assert sup.get(CLASSES, "gp3-retain") == clone
    assert is_unpublished(left["edited"])
    assert deleted(sup) == ["gp3"]


def test_a_twin_that_a_claim_in_super_names_outlasts_restarts_and_goes_after_it(sup, tenant, start):
    def secrets(exchange):
        return exchange.path.endswith("/secrets")

    def stays():
        come_to_rest(sup)
        assert not deleted(sup)
        assert is_unpublished(sup.get(CLASSES, "gp2")) and can_grow(sup, "data")

    sup.create(CLASSES, published("standard", annotations={ALIASES: "gp2"}, **EXPANDABLE))
    sup.register(tenant)
    for cluster in (sup, tenant):
        use(cluster, "data", "gp2")
    daemon = start()
    has_classes(tenant, "standard", "gp2")
    sup.patch(CLASSES, "standard", annotate({ALIASES: None}))
    eventually(lambda: tenant.events("Retiring", "gp2") or deleted(tenant))
    stays()
    daemon.stop()

    with Proxy(sup) as proxy:
        refusals = proxy.inject(faults.status(503), secrets, times=3)
        daemon = start(kubeconfig=proxy.config()).wait_for("synced")
        assert refusals.hits == 3
        stays()
        daemon.stop()

    # Super alone decides: the tenant's claim is gone, and without the status CRD no shard knows of another.
    tenant.purge(f"{CLAIMS}/data")
    for shard in [start(f"--shard={number}/2", ready=False) for number in (0, 1)]:
        shard.ready()
    has_classes(tenant, "standard")
    stays()
    assert "claim" in sup.event("AliasKept", "gp2")["message"]
    sup.purge(f"{CLAIMS}/data")
    has_classes(sup, "standard")


def test_an_ended_twin_stays_while_supers_claims_cannot_be_listed(sup, start):
    sup.create(CLASSES, published("standard", annotations={ALIASES: "gp2"}))
    resources = ["storageclasses", "secrets", "namespaces", "events", "leases"]
    start(kubeconfig=sup.grant("no-claims", [(["*"], resources, ["*"])]), sources=["secret"])
    copy_of(sup, "gp2")
    sup.patch(CLASSES, "standard", annotate({ALIASES: None}))
    eventually(lambda: deleted(sup) or sup.events("AliasKept", "gp2"))
    assert not deleted(sup)
    assert is_unpublished(sup.get(CLASSES, "gp2"))


def test_a_class_in_use_and_its_twin_are_still_replaced_under_their_names(sup, tenant, start):
    sup.create(CLASSES, published("standard", annotations={ALIASES: "gp2"}))
    sup.register(tenant)
    for cluster, name in ((sup, "gp2"), (tenant, "gp2"), (tenant, "standard")):
        use(cluster, name, name)
    start()
    has_classes(tenant, "standard", "gp2")
    sup.delete(CLASSES, "standard")
    sup.create(CLASSES, published("standard", annotations={ALIASES: "gp2"}, parameters={"type": "new"}))
    for cluster, name in ((sup, "gp2"), (tenant, "gp2"), (tenant, "standard")):
        copy_of(cluster, name, lambda found: found.get("parameters") == {"type": "new"})


def test_nothing_changes_while_an_earlier_source_is_unread(sup, tenant, start):
    def control_planes(exchange):
        return exchange.path.endswith("/tenantcontrolplanes")

    sup.create(CLASSES, published("standard", {"tier": "basic"}))
    sup.create(CLASSES, published("fast"))
    platforms.kamaji(sup, "red", tenant.config())
    platforms.cluster_api(sup, "red", tenant.config())
    tenant.create(CLASSES, storage_class("own"))
    of_the_later_source = {
        "tenantSelector": {"matchLabels": {"cluster.x-k8s.io/cluster-name": "red"}},
        "classSelector": {"matchLabels": {"tier": "basic"}},
        "mode": "enforce",
    }
    settings = {"sources": ["kamaji", "cluster-api"], "policies": [of_the_later_source]}
    daemon = start(**settings).wait_for("synced")
    before = has_classes(tenant, "standard", "fast", "own")
    daemon.stop()

    with Proxy(sup) as proxy:
        refusals = proxy.inject(faults.status(503), control_planes, times=math.inf)
        daemon = start(kubeconfig=proxy.config(), ready=False, **settings)
        eventually(lambda: refusals.hits >= 3)  # by then, the delays have passed
        proxy.heal()
        eventually(lambda: proxy.watching("tenantcontrolplanes"))
        daemon.wait_for("synced")
        come_to_rest(tenant)
        daemon.stop()
    assert (tenant.classes(), tenant.saved()) == (before, [])


def test_the_backup_of_a_retiring_copy_in_use_is_admitted(sup, tenant, start):
    for name in ("standard", "old"):
        sup.create(CLASSES, published(name, **EXPANDABLE))
    sup.register(tenant)
    use(tenant, "data", "old")
    guarding(start(admission=True))
    sup.patch(CLASSES, "old", annotate({RETIRE_ON: "2020-01-01"}))
    backup = exported(copy_of(tenant, "old", is_retiring))
    sup.delete(CLASSES, "old")
    come_to_rest(tenant)

    tenant.call("DELETE", f"{CLASSES}/old")
    applied = apply(tenant, backup)
    assert applied.returncode == 0, applied.stderr
    restored = uid(tenant.get(CLASSES, "old"))
    assert apply(tenant, exported(backup, "unused")).returncode == 1
    come_to_rest(tenant)
    assert uid(tenant.get(CLASSES, "old")) == restored
    assert can_grow(tenant, "data")


def test_a_date_in_the_past_is_announced_delayed_and_held_like_any_withdrawal(sup, tenant, other, start):
    sup.create(CLASSES, published("only", {"tier": "basic"}))
    sup.create(CLASSES, published("fast"))
    sup.register(tenant, labels={"tier": "basic"})
    sup.register(other)
    basic = {"matchLabels": {"tier": "basic"}}
    policies = [{"tenantSelector": basic, "classSelector": basic}]
    start(withdrawDelay="4s", policies=policies).wait_for("synced", 2)

    typed = time.monotonic()
    sup.patch(CLASSES, "only", annotate({RETIRE_ON: date_in(-358 * DAY)[:10]}))
    has_classes(other, "fast")
    assert time.monotonic() - typed >= 4
    sup.event("WithdrawalPending", "only")
    sup.event("WithdrawalHeld", "red")
    consistently(lambda: tenant.get(CLASSES, "only"), 1)


@pytest.fixture
def clock(tmp_path):
    return Clock(tmp_path)


def test_a_class_that_a_wrong_clock_retired_is_offered_again(sup, tenant, start, clock):
    sup.create(CLASSES, published("standard"))
    sup.create(CLASSES, published("old", annotations={**DEFAULT, RETIRE_ON: date_in(2 * DAY)}))
    sup.register(tenant)
    clock.set(3 * DAY)
    start(program=clock.command).wait_for("synced")
    clock.set(0)
    eventually(lambda: tenant.defaults() == ["old"], 60)
    assert not is_retiring(tenant.get(CLASSES, "old"))


def test_a_wrong_clock_ends_no_grace_period_and_expires_no_manifest(sup, tenant, start, clock):
    sup.create(CLASSES, published("standard"))
    sup.register(tenant)
    daemon = start(gracePeriod="1h").wait_for("synced")
    tenant.patch(CLASSES, "standard", {"mountOptions": ["noatime"]})
    tenant.create(CLASSES, storage_class("own"))
    tenant.event("Restored", "standard")
    tenant.event("RemovalScheduled", "own")
    daemon.stop()
    saved = {uid(each) for each in tenant.saved()}
    assert len(saved) == 2

    clock.set(31 * DAY)
    start(program=clock.command, gracePeriod="1h").wait_for("synced")
    tenant.patch(CLASSES, "standard", {"mountOptions": ["ro"]})  # a save is when old manifests are discarded
    copy_of(tenant, "standard", lambda copy: "mountOptions" not in copy)
    come_to_rest(tenant)
    assert not deleted(tenant)
    assert saved <= {uid(each) for each in tenant.saved()}


def test_a_copy_that_vcluster_syncs_to_super_has_only_the_default_mark_that_it_strips(sup, tenant, start):
    sup.create(CLASSES, published("standard", annotations={**DEFAULT, **OTHER_DEFAULTS}))
    platforms.vcluster_config(sup, "red", {"sync": {"toHost": {"storageClasses": {"enabled": True}}}})
    platforms.vcluster(sup, "red", tenant.config())
    start(sources=["vcluster"])
    assert default_marks(copy_of(tenant, "standard")) == DEFAULT.keys()
    tenant.patch(CLASSES, "standard", annotate(OTHER_DEFAULTS))
    copy_of(tenant, "standard", lambda copy: default_marks(copy) == DEFAULT.keys())


def test_a_twin_is_no_default_under_any_spelling(sup, start):
    marks = {**DEFAULT, **OTHER_DEFAULTS}
    source = sup.create(CLASSES, published("standard", annotations={**marks, ALIASES: "gp2"}))
    start()
    assert not default_marks(copy_of(sup, "gp2"))
    sup.patch(CLASSES, "gp2", annotate(marks))
    copy_of(sup, "gp2", lambda twin: not default_marks(twin))
    assert sup.get(CLASSES, "standard") == source
