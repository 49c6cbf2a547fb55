"""A tenant learns in its own terminal that a class cannot work."""

from tests.cluster.helpers import apply, come_to_rest, guarding
from tests.support.objects import CLASSES, local_storage, published, storage_class
from tests.support.waiting import eventually


def test_the_daemons_marks_and_field_manager_get_a_tenant_nothing(sup, tenant, start):
    sup.create(CLASSES, published("standard"))
    sup.register(tenant)
    guarding(start(admission=True))
    metadata = tenant.get(CLASSES, "standard")["metadata"]
    manager = f"?fieldManager={metadata['managedFields'][0]['manager']}"
    for name in ("standard", "other"):
        forged = local_storage(name, labels=metadata["labels"], annotations=metadata["annotations"])
        assert tenant.call("POST", CLASSES + manager, forged)[0] == 403
    assert tenant.call("PATCH", f"{CLASSES}/standard{manager}", {"mountOptions": ["x"]})[0] == 403


def test_a_replica_with_an_older_view_admits_what_super_now_offers(sup, tenant, start, behind_proxy):
    sup.register(tenant)
    proxy = behind_proxy(sup)
    first = start("--leader-elect", ready=False, admission=True)
    guarding(first)
    behind = start("--leader-elect", kubeconfig=proxy.config(), admission=True)
    first.stop()
    eventually(lambda: behind.metric("syncer_leader"))
    guarding(behind)
    proxy.hold_watches()
    sup.create(CLASSES, published("new"))
    assert tenant.call("POST", CLASSES, storage_class("new"))[0] == 201
    assert tenant.call("POST", CLASSES, local_storage())[0] == 403
    proxy.freeze()
    assert tenant.call("POST", CLASSES, local_storage())[0] == 201
    assert behind.metric("syncer_admission_requests_total", decision="allowed") >= 2


def test_warn_mode_warns_and_a_paused_tenant_may_do_anything(sup, tenant, start):
    sup.create(CLASSES, published("standard"))
    sup.register(tenant)
    paused = {"tenantSelector": {"matchLabels": {"paused": "yes"}}, "paused": True}
    daemon = guarding(start(admission=True, mode="warn", policies=[paused]))
    result = apply(tenant, local_storage())
    assert result.returncode == 0
    assert "Warning: " in result.stderr
    tenant.event("NotSupported")
    come_to_rest(tenant)
    sup.register(tenant, labels={"paused": "yes"})
    daemon.wait_for("paused")
    before = come_to_rest(tenant)
    tenant.patch(CLASSES, "standard", {"mountOptions": ["mine"]})
    assert come_to_rest(tenant) == before
