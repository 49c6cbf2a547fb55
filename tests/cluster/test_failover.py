"""Two real daemons share the work."""

from syncer.rules.shards import Shard
from tests.cluster.helpers import come_to_rest, has_classes
from tests.support.objects import CLASSES, NAMESPACE, published

LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"


def test_a_leader_that_stops_hands_over(sup, tenant, start):
    sup.register(tenant)
    first = start("--leader-elect").wait_for("synced")
    second = start("--leader-elect")
    assert not second.leads()
    assert first.stop() == 0
    sup.create(CLASSES, published("handover"))
    has_classes(tenant, "handover")
    assert second.leads()


def test_shards_split_the_tenants_and_only_the_first_works_in_super(sup, tenant, other, start):
    sup.create(CLASSES, published("standard", annotations={"class-syncer/aliases": "gp2"}))
    for number, cluster in enumerate((tenant, other)):
        names = (f"tenant-{each}" for each in range(50))
        sup.register(cluster, next(name for name in names if Shard(number, 2).serves(f"{NAMESPACE}/{name}")))
    start("--shard=1/2", "--leader-elect").wait_for("synced")
    come_to_rest(sup, other)
    assert (list(other.classes()), tenant.requests()) == (["standard"], [])
    first = start("--shard=0/2", "--leader-elect").wait_for("synced")
    for cluster in (tenant, other):
        has_classes(cluster, "standard", "gp2")
    assert first.metric("syncer_tenants") == 1
    held = [lease["metadata"]["name"] for lease in sup.items(LEASES) if lease["spec"].get("holderIdentity")]
    assert held == ["class-syncer", "class-syncer-1"]
