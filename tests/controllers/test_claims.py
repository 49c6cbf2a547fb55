"""A stuck or surprised claim says why, on the claim itself. No controller runs here, so tests bind claims."""

from tests.cluster.helpers import apply, guarding
from tests.support.objects import (
    CLAIMS,
    CLASSES,
    DEFAULT,
    claim,
    local_storage,
    published,
    storage_class,
)
from tests.support.waiting import eventually


def bind(tenant, name):
    bound = {"metadata": {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}}}
    tenant.patch(CLAIMS, name, {**bound, "spec": {"volumeName": f"pv-{name}"}})
    tenant.patch(CLAIMS, f"{name}/status", {"status": {"phase": "Bound"}})


def said(tenant):
    about_claims = [
        each for each in tenant.events() if each["involvedObject"]["kind"] == "PersistentVolumeClaim"
    ]
    return sorted((event["involvedObject"]["name"], event["reason"]) for event in about_claims)


def test_an_event_that_is_about_to_expire_is_counted_up(sup, tenant, start):
    sup.register(tenant)
    tenant.create(CLAIMS, claim("waiting"))
    daemon = start()
    name = tenant.event("NoDefaultClass")["metadata"]["name"]
    daemon.stop()
    tenant.patch("/api/v1/namespaces/default/events", name, {"lastTimestamp": "2020-01-01T00:00:00Z"})
    start()
    eventually(lambda: [event["count"] for event in tenant.events("NoDefaultClass")] == [2])


def test_removing_a_class_tells_the_claims_that_use_it(sup, tenant, start):
    for name in ("going", "replaced"):
        sup.create(CLASSES, published(name))
    tenant.create(CLASSES, local_storage())
    for name in ("going", "replaced", "local-storage"):
        tenant.create(CLAIMS, claim(f"on-{name}", storageClassName=name))
        bind(tenant, f"on-{name}")
    tenant.create(CLAIMS, claim("waiting", storageClassName="going"))
    sup.register(tenant)
    start(withdrawal="prompt").wait_for("synced")
    sup.delete(CLASSES, "replaced")
    sup.create(CLASSES, published("replaced", reclaimPolicy="Retain"))
    sup.delete(CLASSES, "going")
    expected = [
        ("on-going", "ClassWithdrawn"),
        ("waiting", "ClassNotOffered"),
    ]
    eventually(lambda: said(tenant) == expected)
    assert "data is safe" in tenant.event("ClassWithdrawn")["message"]
    tenant.event("RemovalBlocked", "local-storage")
    assert sorted(tenant.classes()) == ["local-storage", "replaced"]


def test_a_tenants_own_working_classes_are_suggested_too(sup, tenant, start):
    sup.register(tenant)
    tenant.create(CLASSES, local_storage("gp3"))
    tenant.create(CLAIMS, claim("typo", storageClassName="gp33"))
    start(mode="allow")
    assert 'Did you mean "gp3"?' in tenant.event("ClassNotOffered")["message"]


def test_a_claim_on_a_tenant_made_class_is_told_and_a_blocked_name_is_not_suggested(
    sup, tenant, other, start
):
    for name in ("standard", "gp2"):
        sup.create(CLASSES, published(name))
    for cluster in (tenant, other):
        cluster.create(CLASSES, local_storage("mine", annotations=DEFAULT))
        cluster.create(CLASSES, local_storage("gp2"))
        cluster.create(CLASSES, local_storage("kept"))
    sup.register(tenant, labels={"mode": "warn"})
    sup.register(other)
    keep = {"keep": {"names": ["kept"]}}
    policies = [{"tenantSelector": {"matchLabels": {"mode": "warn"}}, "mode": "warn", **keep}, keep]
    daemon = start(admission=True, gracePeriod="1h", policies=policies)
    eventually(lambda: daemon.metric("syncer_tenant_webhook_reachable") == 2)
    for cluster in (tenant, other):
        warned = {}
        for name, class_name in (("named", "mine"), ("defaulted", None), ("blocked", "gp2"), ("ok", "kept")):
            warned[name] = apply(cluster, claim(name, storageClassName=class_name)).stderr
            cluster.adopt(CLAIMS, name)
        assert warned.pop("ok") == ""
        for name, warning in warned.items():
            assert warning == f"Warning: {cluster.event('ClassNotSupported', name)['message']}\n"
            assert "Classes you can use: kept, standard." in warning
        assert "gets the default" in warned["defaulted"]
        assert "Delete that class" in warned["blocked"]
        assert said(cluster) == [(name, "ClassNotSupported") for name in sorted(warned)]
        eventually(lambda cluster=cluster: "gp2: blocked by your own class" in cluster.summary())
    for event in (
        tenant.event("NameConflict", "gp2"),
        tenant.event("NotSupported", "mine"),
        other.event("RemovalScheduled", "mine"),
    ):
        assert "Classes you can use: standard." in event["message"]
    assert "Classes you can use: standard." in apply(other, local_storage("new")).stderr


def test_a_hidden_a_private_and_a_missing_class_are_refused_in_the_same_true_words(sup, tenant, start):
    sup.create(CLASSES, published("premium"))
    sup.create(CLASSES, storage_class("secret"))
    sup.register(tenant)
    guarding(start(admission=True, policies=[{"classSelector": {"matchLabels": {"tier": "basic"}}}]))
    names = ("premium", "secret", "absent")
    [words] = {apply(tenant, local_storage(name)).stderr.replace(name, "NAME") for name in names}
    assert "super.public=true" in words
