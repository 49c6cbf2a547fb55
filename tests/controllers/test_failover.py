"""Several daemons, through a handover, a kill and a hung super."""

from collections import Counter
from datetime import datetime

from tests.cluster.helpers import come_to_rest, has_classes
from tests.support.objects import CLASSES, NAMESPACE, local_storage, published
from tests.support.waiting import consistently, eventually

LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"


def leads(daemon):
    return daemon.metric("syncer_leader") == 1


def lease_times(sup):
    spec = sup.get(LEASES, "class-syncer")["spec"]
    return {key: datetime.fromisoformat(spec[key]).timestamp() for key in ("acquireTime", "renewTime")}


def test_no_class_is_lost_or_removed_twice(sup, tenant, start, behind_proxy):
    def change(name):
        sup.create(CLASSES, published(name))
        tenant.create(CLASSES, local_storage(f"own-{name}"))

    sup.register(tenant)
    first = start("--leader-elect").wait_for("synced")
    second = start("--leader-elect")
    consistently(lambda: not leads(second) and second.metric("syncer_tenants") == 0, 1)

    change("handover")
    assert first.stop() == 0
    released = lease_times(sup)["renewTime"]
    has_classes(tenant, "handover")
    assert leads(second)
    assert lease_times(sup)["acquireTime"] - released < 15  # it did not have to wait for the Lease to run out

    proxy = behind_proxy(sup)
    third = start("--leader-elect", kubeconfig=proxy.config())
    change("kill")
    second.kill()
    eventually(lambda: leads(third))
    has_classes(tenant, "handover", "kill")

    fourth = start("--leader-elect")
    come_to_rest(tenant)
    proxy.freeze()
    change("hang")
    eventually(lambda: leads(fourth))
    assert not leads(third)
    has_classes(tenant, "handover", "kill", "hang")
    eventually(lambda: len(tenant.events("Removed")) == 3)
    fourth.kill()
    tenant.delete(CLASSES, "kill")
    consistently(lambda: not tenant.get(CLASSES, "kill"))  # it can reach the tenant, and does not write
    assert third.stop() == 0

    done = Counter((verb, name) for verb, _, name, status in tenant.writes("storageclasses") if status < 300)
    names = ("handover", "kill", "hang")
    assert done == {("create", name): 1 for name in names} | {("delete", f"own-{name}"): 1 for name in names}
    assert len(tenant.saved()) == 3
