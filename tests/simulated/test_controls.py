"""What only the simulator can do."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.simulated.simulator import bound_claim
from tests.support.objects import CLAIMS, CLASSES, NAMESPACES, storage_class
from tests.support.waiting import consistently


def test_tenants_share_nothing(simulator):
    one, two = simulator.tenants(2, "apart")
    one.preload(CLAIMS, bound_claim("fast"), ["a", "b"])
    assert len({item["metadata"]["uid"] for item in one.items(CLAIMS)}) == 2
    assert two.items(CLAIMS) == []
    assert len({tenant.get(NAMESPACES, "kube-system")["metadata"]["uid"] for tenant in (one, two)}) == 2


def test_a_class_arrives_in_a_hung_tenant_only_when_it_wakes(simulator):
    hung, healthy = simulator.tenants(2, "hanging")
    simulator.hang([hung])
    with ThreadPoolExecutor() as pool:
        late = pool.submit(hung.create, CLASSES, storage_class("awaited"))
        healthy.create(CLASSES, storage_class("awaited"))
        consistently(lambda: not late.done(), 0.3)
        woken = time.monotonic()
        simulator.wake()
    arrived = simulator.arrivals("awaited", 2)
    assert arrived[healthy.name] < woken < arrived[hung.name]
