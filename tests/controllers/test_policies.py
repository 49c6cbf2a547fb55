"""What a tenant is offered and told follows its labels."""

from tests.cluster.helpers import (
    annotate,
    annotations,
    copy_of,
    guarding,
    restart_writes_nothing,
)
from tests.support.objects import (
    CLASSES,
    DEFAULT,
    local_storage,
    published,
)
from tests.support.waiting import consistently, eventually

NOT_DEFAULT = dict.fromkeys(DEFAULT, "false")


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
