"""A daemon with simulated tenants, under a real super cluster."""

import contextlib
import itertools
import time

import yaml

from tests.benchmarks.measure import cpu_seconds, memory_mib, wait_until_calm
from tests.faults.settling import relaunch, steady
from tests.simulated.simulator import Simulator, bound_claim
from tests.support.daemon import Daemon
from tests.support.objects import CLAIMS, CLASSES, NAMESPACES, published

CLAIMS_EACH = 10
_numbers = itertools.count()


class Fleet(contextlib.ExitStack):
    """Each fleet has its own namespace in super and its own classes, so several can run side by side."""

    def __init__(self, sup, folder, size, classes, *flags, **settings):
        super().__init__()
        self._flags, self._settings = flags, settings
        self.sup, self.size, self.classes = sup, size, classes
        self.name = f"fleet-{next(_numbers)}"
        self._folder = folder / self.name

    def start(self):
        """Runs a first sync into empty tenants, and notes what that cost."""
        self.simulator = self.enter_context(Simulator(self._folder / "simulator"))
        self.sup.namespace(self.name)
        self.callback(self.sup.must, "DELETE", f"{CLASSES}?labelSelector=fleet={self.name}")
        self.offered = [self.publish() for _ in range(self.classes)]
        self.tenants = self.simulator.tenants(self.size)
        for tenant in self.tenants:
            tenant.preload(CLAIMS, bound_claim(self.offered[0]), (f"data-{n}" for n in range(CLAIMS_EACH)))
            self.register(tenant)
        policies = [{"name": "all", "classSelector": {"matchLabels": {"fleet": self.name}}}]
        began = time.monotonic()
        self.daemon = Daemon(
            self._folder,
            self.sup.config(),
            f"--namespace={self.name}",
            *self._flags,
            admission=True,
            policies=policies,
            **self._settings,
        )
        self.callback(self.daemon.kill)
        self._wait_until_synced()
        self.first_sync_seconds = time.monotonic() - began
        self.settle()
        self.first_sync_cpu, self.settled_mib = cpu_seconds(self.daemon.pid), memory_mib(self.daemon.pid)
        return self

    def register(self, tenant):
        secret = {
            "metadata": {"name": tenant.name, "labels": {"class-syncer/tenant": "true"}},
            "stringData": {"kubeconfig": yaml.safe_dump(tenant.config())},
        }
        self.sup.must("POST", f"{NAMESPACES}/{self.name}/secrets", secret)

    def publish(self):
        name = f"class-{next(_numbers)}"
        parameters = {"type": "ssd", "csi.storage.k8s.io/fstype": "ext4"}
        self.sup.must("POST", CLASSES, published(name, {"fleet": self.name}, parameters=parameters))
        return name

    def fan_out(self, tenants, classes=1):
        """Publish classes. Returns the seconds until the last of these tenants has stored them all."""
        began = time.monotonic()
        names = [self.publish() for _ in range(classes)]
        return max(self._last_arrival(name, tenants) for name in names) - began

    def _last_arrival(self, name, tenants):
        wanted, count = {tenant.name for tenant in tenants}, len(tenants)
        while missing := len(wanted - (arrived := self.simulator.arrivals(name, count)).keys()):
            count = len(arrived) + missing
        return max(arrived[tenant] for tenant in wanted)

    def settle(self):
        """Until the Events and records that trail class writes are done."""
        steady(lambda: self.simulator.counts()["writes"], seconds=600)
        wait_until_calm(self.daemon.pid)

    def restart(self):
        """Returns the seconds from the new process's start until every tenant is synced."""
        self.daemon.stop()
        began = time.monotonic()
        relaunch(self.daemon)
        self._wait_until_synced()
        return time.monotonic() - began

    def _wait_until_synced(self):
        deadline = time.monotonic() + 600
        while (missing := self.size - self._synced()) or self.daemon.get("/readyz")[0] != 200:
            alive = self.daemon.process.popen.poll() is None
            assert alive and time.monotonic() < deadline, self.daemon.text()[-3000:]
            # A scrape of a thousand tenants costs the daemon 30 ms, so ask seldom while the end is far.
            time.sleep(max(0.02, self.size / 4000, missing / 1000))

    def _synced(self):
        return self.daemon.metric("syncer_tenants", state="synced")
