"""An earlier release runs from its own chart, and today's daemon and chart take over."""

from tests.cluster.helpers import (
    annotate,
    come_to_rest,
    copy_of,
    guarding,
    has_classes,
    labels,
    uid,
)
from tests.deploy.chart import CHART, helm
from tests.faults.settling import recovered, spec, times_said
from tests.support.objects import (
    CLAIMS,
    CLASSES,
    DEFAULT,
    NAMESPACE,
    PUBLIC,
    SECRETS,
    claim,
    local_storage,
    published,
    storage_class,
)
from tests.support.releases import FORMAT_1, LAST_0_1, Commit
from tests.support.statuses import STATUSES, is_ready, named, status_of
from tests.support.usage import can_grow, exported, use
from tests.support.waiting import eventually

ALIASES = "class-syncer/aliases"
SETTINGS = {"sources": ["secret"], "mode": "enforce", "gracePeriod": "20s", "withdrawDelay": "500ms"}


def said(tenant):
    return {(each["reason"], each["involvedObject"]["name"], each["count"]) for each in tenant.events()}


def upgrade(sup):
    """As docs/install.md has it."""
    helm(
        "upgrade", "class-syncer", CHART, f"--namespace={NAMESPACE}", "--reset-then-reuse-values", cluster=sup
    )


def ends_as_announced(tenant, scheduled):
    assert recovered(tenant, "Removed", "local-storage")["parameters"] == {"path": "/mnt/disks"}
    assert tenant.event("Removed")["firstTimestamp"] >= scheduled["message"].split(" at ")[1][:20]
    assert times_said(tenant, "RemovalScheduled") == 1


def is_taken_over(sup, twin):
    """It is the same object, follows its source, and goes when its alias ends."""
    name = twin["metadata"]["name"]
    found = sup.get(CLASSES, name)
    assert (uid(found), spec(found), labels(found)) == (uid(twin), spec(twin), labels(twin))
    sup.patch(CLASSES, "standard", {"mountOptions": ["discard"]})
    assert uid(copy_of(sup, name, lambda found: found.get("mountOptions") == ["discard"])) == uid(twin)
    sup.patch(CLASSES, "standard", annotate({ALIASES: None}))
    eventually(lambda: not sup.get(CLASSES, name))


def test_an_upgrade_from_the_first_release_loses_nothing_and_announces_nothing_twice(
    sup, tenant, install, run_pod, tmp_path
):
    release = Commit(FORMAT_1, tmp_path)
    sup.create(CLASSES, published("standard", annotations={**DEFAULT, ALIASES: "gp2"}))
    tenant.create(CLASSES, local_storage(parameters={"path": "/mnt/disks"}))
    tenant.create(CLAIMS, claim("typo", storageClassName="standart"))
    tenant_id = sup.register(tenant)
    install(release.root / CHART, settings=SETTINGS)
    old = guarding(run_pod(program=release.command))
    assert not old.samples("syncer_reconcile_total"), "this is not the release"
    has_classes(tenant, "standard", "gp2", "local-storage")
    scheduled = tenant.event("RemovalScheduled", "local-storage")
    tenant.event("ClassNotOffered", "typo")
    come_to_rest(tenant)
    assert old.stop() == 0
    copies, events, log = tenant.classes(), said(tenant), tenant.log()
    secret, twin = sup.get(SECRETS, "class-syncer-webhook"), sup.get(CLASSES, "gp2")
    assert copies.pop("local-storage"), "the removal is no longer under way"

    upgrade(sup)
    new = guarding(run_pod())
    ends_as_announced(tenant, scheduled)
    status_of(sup, tenant_id, is_ready)
    come_to_rest(tenant)

    assert tenant.classes() == copies
    assert said(tenant) == events | {("Removed", "local-storage", 1)}
    assert len(tenant.saved()) == 1
    assert (tenant.log()[:-1], tenant.log()[-1]["reason"]) == (log, "Removed")
    assert sup.get(SECRETS, "class-syncer-webhook") == secret
    assert eventually(lambda: tenant.call("POST", CLASSES, local_storage("another"))[0] == 403)
    is_taken_over(sup, twin)
    assert not new.logs(level="error")


def test_an_upgrade_to_the_safe_defaults_loses_nothing(sup, tenant, install, run_pod, tmp_path):
    release = Commit(LAST_0_1, tmp_path)
    sup.create(CLASSES, published("standard", annotations={**DEFAULT, ALIASES: "gp2"}))
    sup.create(CLASSES, published("old", annotations={ALIASES: "ended"}, allowVolumeExpansion=True))
    tenant.create(CLASSES, local_storage(parameters={"path": "/mnt/disks"}))
    tenant.create(CLASSES, storage_class("standard", mountOptions=["noatime"]))
    for cluster, name in ((tenant, "old"), (tenant, "ended"), (sup, "ended")):
        use(cluster, name, name)
    tenant_id = sup.register(tenant)
    install(release.root / CHART, settings=SETTINGS)
    old = guarding(run_pod(program=release.command))
    has_classes(tenant, "standard", "gp2", "old", "ended", "local-storage")
    scheduled = tenant.event("RemovalScheduled", "local-storage")
    assert tenant.call("POST", CLASSES, local_storage("wished-for"))[0] == 403
    tenant.event("Adopted", "standard")
    sup.patch(CLASSES, "old", annotate({"class-syncer/retire-on": "2020-01-01"}))
    for name in ("old", "ended"):
        tenant.event("Retiring", name)

    def has_history(status):
        return "requests" in status and {"Adopted", "Retiring"} <= named(status["recent"], "reason").keys()

    status_of(sup, tenant_id, has_history)
    come_to_rest(tenant)
    assert old.stop() == 0
    copies, events, log = tenant.classes(), said(tenant), tenant.log()
    manifests = {uid(each): each["data"]["manifest.yaml"] for each in tenant.saved()}
    secret, twins, [status] = sup.get(SECRETS, "class-syncer-webhook"), sup.classes(), sup.items(STATUSES)
    assert copies.pop("local-storage"), "the removal is no longer under way"
    assert len(manifests) == 2

    upgrade(sup)
    new = guarding(run_pod())
    ends_as_announced(tenant, scheduled)
    now = status_of(sup, tenant_id, lambda now: is_ready(now) and "Removed" in named(now["recent"], "reason"))
    come_to_rest(tenant)

    assert tenant.classes() == copies
    assert said(tenant) == events | {("Removed", "local-storage", 1)}
    assert {uid(each): each["data"]["manifest.yaml"] for each in tenant.saved()} == manifests
    assert (tenant.log()[:-1], tenant.log()[-1]["reason"]) == (log, "Removed")
    assert sup.get(SECRETS, "class-syncer-webhook") == secret
    assert list(map(uid, sup.items(STATUSES))) == [uid(status)]
    assert [each for each in status["status"]["recent"] if each not in now["recent"]] == []
    assert named(now["requests"])["wished-for"] == named(status["status"]["requests"])["wished-for"]
    assert named(now["classes"])["old"]["status"] == "retiring"
    assert tenant.call("POST", CLASSES, local_storage("another"))[0] == 403

    # A clone of a twin with the old marks is no more the daemon's than one with today's.
    clone = sup.create(CLASSES, exported(twins["gp2"], "gp2-retain", reclaimPolicy="Retain"))
    sup.patch(CLASSES, "old", annotate({ALIASES: None}))
    is_taken_over(sup, twins["gp2"])
    sup.event("AliasKept", "ended")
    kept = sup.get(CLASSES, "ended")
    assert (uid(kept), PUBLIC.keys() & labels(kept).keys()) == (uid(twins["ended"]), set())
    assert can_grow(sup, "ended") and can_grow(tenant, "ended")
    sup.purge(f"{CLAIMS}/ended")
    has_classes(sup, "standard", "old", "gp2-retain")
    assert sup.get(CLASSES, "gp2-retain") == clone
    assert not new.logs(level="error")
