"""What a tenant is offered and told follows its labels."""

from tests.cluster.helpers import (
    apply,
    come_to_rest,
    guarding,
    has_classes,
    label,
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
from tests.support.waiting import eventually

NO_GOLD = {"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["gold"]}]}


def test_under_prompt_relabelling_a_tenant_or_its_namespace_takes_effect_at_once(sup, tenant, start):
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
    guarding(start(policies=policies, withdrawal="prompt", withdrawDelay="1h", admission=True))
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
