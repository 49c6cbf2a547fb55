"""What a tenant is offered and told follows its labels."""

from tests.cluster.helpers import (
    annotate,
    annotations,
    apply,
    come_to_rest,
    copy_of,
    guarding,
    has_classes,
    label,
    restart_writes_nothing,
)
from tests.support.objects import (
    CLASSES,
    DEFAULT,
    NAMESPACE,
    SECRETS,
    local_storage,
    published,
    storage_class,
)
from tests.support.waiting import consistently, eventually

NOT_DEFAULT = dict.fromkeys(DEFAULT, "false")
NO_GOLD = {"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["gold"]}]}


def test_relabelling_a_tenant_or_its_namespace_takes_effect_at_once(sup, tenant, start):
    sup.create(CLASSES, published("standard", annotations=DEFAULT))
    sup.create(CLASSES, published("cheap"))
    sup.create(CLASSES, published("gold", {"tier": "gold"}))
    sup.register(tenant)
    policies = [
        {"name": "team", "tenantSelector": {"matchExpressions": [{"key": "team", "operator": "Exists"}]}},
        {
            "namespaceSelector": {"matchLabels": {"env": "dev"}},
            "classSelector": NO_GOLD,
            "defaultClass": "cheap",
        },
        {"classSelector": NO_GOLD},
    ]
    guarding(start(policies=policies, withdrawDelay="1h", admission=True))
    has_classes(tenant, "standard", "cheap")
    status, refusal = tenant.call("POST", CLASSES, storage_class("gold"))
    assert (status, "use: cheap, standard." in refusal["message"]) == (403, True)
    assert "gold" not in tenant.summary()

    sup.patch(SECRETS, "red", label(team="ml"))
    has_classes(tenant, "standard", "cheap", "gold")
    eventually(lambda: "gold" in tenant.summary())
    try:
        sup.namespace(NAMESPACE, {"env": "dev"})
        sup.patch(SECRETS, "red", label(team=None))
        has_classes(tenant, "standard", "cheap")
        eventually(lambda: tenant.defaults() == ["cheap"] and "Default: cheap" in tenant.summary())
    finally:
        sup.namespace(NAMESPACE)
    eventually(lambda: tenant.defaults() == ["standard"])
    assert not tenant.events("Restored")


def test_nothing_is_removed_while_the_labels_that_decide_are_unknown(sup, tenant, start):
    def grant(*more):
        return sup.grant("daemon", [(["*"], ["secrets", "storageclasses", "events", *more], ["*"])])

    sup.register(tenant)
    tenant.create(CLASSES, local_storage())
    policies = [{"namespaceSelector": {"matchLabels": {"env": "dev"}}, "mode": "allow"}]
    daemon = start(kubeconfig=grant(), sources=["secret"], policies=policies, gracePeriod="0").wait_for(
        "syncing"
    )
    consistently(lambda: not tenant.writes())
    assert daemon.logs(level="error", resource="namespaces")
    grant("namespaces")
    tenant.event("Removed")


def test_kept_classes_stay_and_one_that_holds_an_offered_name_is_a_conflict(sup, tenant, start):
    sup.create(CLASSES, published("local-fast"))
    tenant.create(CLASSES, local_storage("local-fast"))
    sup.register(tenant)
    keep = {"names": ["local-*"], "provisioners": ["s3.csi.example.com"]}
    guarding(start(policies=[{"keep": keep}], gracePeriod="0", admission=True))
    assert apply(tenant, storage_class("backup", provisioner="s3.csi.example.com")).stderr == ""
    assert apply(tenant, storage_class("other")).returncode == 1
    tenant.event("NameConflict", "local-fast")
    come_to_rest(tenant)
    assert not tenant.writes("storageclasses")
    assert not tenant.events(name="backup")
    tenant.delete(CLASSES, "local-fast")
    tenant.event("Published", "local-fast")


def test_a_tenant_that_may_choose_its_default_keeps_its_choice(sup, tenant, start):
    sup.create(CLASSES, published("standard", annotations=DEFAULT))
    for name in ("fast", "slow"):
        sup.create(CLASSES, published(name))
    sup.register(tenant)
    settings = {"policies": [{"tenantChoosesDefault": True}]}
    daemon = guarding(start(admission=True, **settings))
    assert tenant.defaults() == ["standard"]

    tenant.patch(CLASSES, "fast", annotate(DEFAULT))  # the new one first
    eventually(lambda: tenant.defaults() == ["fast"])
    tenant.patch(CLASSES, "fast", annotate(NOT_DEFAULT))  # the old one first
    consistently(lambda: tenant.defaults() == [], 1)
    tenant.patch(CLASSES, "slow", annotate(DEFAULT))
    sup.delete(CLASSES, "slow")
    sup.create(CLASSES, published("slow", reclaimPolicy="Retain"))
    tenant.event("Replaced", "slow")
    assert tenant.defaults() == ["slow"]
    daemon.stop()
    daemon = start(**settings).wait_for("synced")
    restart_writes_nothing(daemon, lambda: start(**settings), tenant)
    assert tenant.defaults() == ["slow"]

    for name in ("fast", "slow") * 3:
        tenant.patch(CLASSES, tenant.defaults()[0], annotate(NOT_DEFAULT))
        tenant.patch(CLASSES, name, annotate(DEFAULT))
        copy_of(tenant, "standard", lambda found, name=name: name in annotations(found).values())
    assert not tenant.events("Restored") + tenant.events("Contested")

    tenant.delete(CLASSES, "slow")
    tenant.event("Restored", "slow")
    assert tenant.defaults() == ["slow"]
    sup.delete(CLASSES, "slow")
    eventually(lambda: tenant.defaults() == ["standard"])


def test_a_default_class_that_is_not_offered_is_reported_and_not_guessed_around(sup, tenant, start):
    sup.create(CLASSES, published("standard", annotations=DEFAULT))
    sup.register(tenant)
    start(policies=[{"name": "dev", "defaultClass": "cheep"}]).wait_for("synced")
    assert '"cheep"' in sup.event("DefaultClassNotOffered", "red")["message"]
    assert tenant.defaults() == []
    assert "is not offered" in tenant.summary()
