"""The rows on real tenant apiservers. Admission is off: the floor has no webhook to wait for."""

import contextlib
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

from tests.benchmarks.measure import ratio, wait_until_calm
from tests.benchmarks.watchers import Watchers
from tests.faults.settling import stopped
from tests.support.cluster import Cluster
from tests.support.daemon import Daemon
from tests.support.objects import CLASSES, NAMESPACE, published, storage_class
from tests.support.waiting import eventually

# As large as a copy's marks, so that both writers send the same amount.
_FLOOR_MARKS = {"benchmark/floor": "true"}, {"benchmark/fingerprint": "0" * 32}


class RealFleet(contextlib.ExitStack):
    def __init__(self, planes, sup, sizes):
        super().__init__()
        self._planes, self.sup, self.sizes = planes, sup, sizes
        self._numbers = itertools.count()

    def start(self):
        names = [f"tenant-{number}" for number in range(self.sizes.real_tenants)]
        self.tenants = [Cluster(plane) for plane in self._planes.start(*names)]
        self.sup.namespace(NAMESPACE)
        for tenant in self.tenants:
            self.callback(tenant.plane.process.stop)
            self.callback(tenant.close)
            self.sup.register(tenant)
        policies = [{"name": "all", "keep": {"names": ["floor-*"]}, "withdrawal": "prompt"}]
        self.daemon = Daemon(self._planes.folder / "real", self.sup.config(), policies=policies)
        self.callback(self.daemon.kill)
        self.daemon.ready().wait_for("synced", len(names))
        self._watchers = self.enter_context(contextlib.closing(Watchers(self.tenants)))
        self._writers = [self.enter_context(ThreadPoolExecutor(1)) for _ in names]
        # The first write on each path opens connections and fills caches.
        self.floor(1)
        self.synced(1)
        self.clear()
        return self

    def floor(self, count):
        """Seconds for a client that writes each class to super, then to all tenants in parallel."""
        names = [f"floor-{next(self._numbers)}" for _ in range(count)]
        wait_until_calm(self.daemon.pid, self._planes.etcd.popen.pid)
        # Or the daemon's look at each of these classes would be charged to the floor.
        with stopped(self.daemon.process):
            began, writes = time.monotonic(), []
            for name in names:
                body = storage_class(name, *_FLOOR_MARKS)
                self.sup.must("POST", CLASSES, body)
                for writer, tenant in zip(self._writers, self.tenants, strict=True):
                    writes.append(writer.submit(tenant.must, "POST", CLASSES, body))
            seconds = self._watchers.last_arrival(names, self.tenants) - began
            for write in writes:
                write.result()
        return seconds

    def synced(self, count, tenants=None):
        """Seconds for the daemon to do the same. Returns once its Events and records are written too."""
        names, tenants = [f"class-{next(self._numbers)}" for _ in range(count)], tenants or self.tenants
        self.latest = names
        wait_until_calm(self.daemon.pid, self._planes.etcd.popen.pid)
        began = time.monotonic()
        for name in names:
            self.sup.must("POST", CLASSES, published(name))
        seconds = self._watchers.last_arrival(names, tenants) - began
        self.wait_for_reports("Published", names, tenants)
        return seconds

    def clear(self):
        """Back to no classes, so that each row and each burst starts from the same state."""
        names = [name for name in self.sup.classes() if name.startswith("class-")]
        for tenant in self.tenants:
            eventually(lambda tenant=tenant: {*names} <= tenant.classes().keys(), 120)
            tenant.must("DELETE", f"{CLASSES}?labelSelector=benchmark/floor")
        self.sup.must("DELETE", CLASSES)
        self.wait_for_reports("Withdrawn", names, self.tenants)
        for tenant in self.tenants:
            tenant.must("DELETE", "/api/v1/namespaces/default/events")

    def wait_for_reports(self, reason, names, tenants):
        def reported(tenant):
            assert {*names} <= {entry["name"] for entry in tenant.log() if entry["reason"] == reason}
            return {*names} <= {event["involvedObject"]["name"] for event in tenant.events(reason)}

        for tenant in tenants:
            eventually(lambda tenant=tenant: reported(tenant), 120)


def one(fleet):
    floor, daemon = zip(*((fleet.floor(1), fleet.synced(1)) for _ in range(fleet.sizes.samples)), strict=True)
    fleet.clear()
    yield ratio(f"One class to {len(fleet.tenants)} tenants", 1.10, daemon, floor, "floor")


def burst(fleet):
    count, floor, daemon = fleet.sizes.burst, [], []
    for _ in range(fleet.sizes.burst_samples):
        floor.append(fleet.floor(count))
        daemon.append(fleet.synced(count))
        fleet.clear()
    yield ratio(f"A burst of {count} classes to {len(fleet.tenants)} tenants", 1.15, daemon, floor, "floor")


def frozen(fleet):
    victim, *healthy = fleet.tenants
    for work, count in (("One class", 1), (f"A burst of {fleet.sizes.burst}", fleet.sizes.burst)):
        usual, beside_frozen = [], []
        for _ in range(fleet.sizes.samples if count == 1 else fleet.sizes.burst_samples):
            usual.append(fleet.synced(count, healthy))
            fleet.wait_for_reports("Published", fleet.latest, [victim])
            fleet.clear()
            with stopped(victim.plane.process):
                beside_frozen.append(fleet.synced(count, healthy))
            fleet.wait_for_reports("Published", fleet.latest, [victim])
            fleet.clear()
        yield ratio(f"{work}, with 1 of {len(fleet.tenants)} frozen", 1.2, beside_frozen, usual, "usual")
