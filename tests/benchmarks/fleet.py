"""A daemon with simulated tenants, under a real super cluster."""

import contextlib
import itertools
import re
import time

import yaml

from tests.benchmarks.measure import cpu_seconds, memory_mib, wait_until_calm
from tests.cluster import platforms
from tests.faults.settling import relaunch, steady
from tests.simulated.simulator import Simulator, bound_claim
from tests.support import statuses
from tests.support.daemon import SYNCER, Daemon
from tests.support.objects import CLAIMS, CLASSES, CRDS, NAMESPACES, published

CLAIMS_EACH = 10
_SECRET = "admin-kubeconfig"
_STATUS_QUIET = 6  # longer than a status trails its tenant
_STATUS_WRITES = re.compile(
    rb'apiserver_request_total\{[^}]*resource="tenantstatuses"[^}]*verb="(?:POST|PATCH)"[^}]*\} (\S+)'
)
_numbers = itertools.count()


class Fleet(contextlib.ExitStack):
    """As the chart deploys it: tenants are VirtualClusters, and TenantStatus and admission are on.

    A daemon serves every VirtualCluster of super, so only one fleet may exist at a time.
    """

    def __init__(self, sup, folder, size, classes, *flags, **settings):
        super().__init__()
        self._flags, self._settings = flags, settings
        self.sup, self.size, self.classes = sup, size, classes
        self.name = f"fleet-{next(_numbers)}"
        self.statuses = statuses.STATUSES.replace("/class-syncer/", f"/{self.name}/")
        self._clusters = platforms.VIRTUALCLUSTERS.replace(platforms.HOME, self.name)
        self._folder, self.daemon, self.has_statuses = folder / self.name, None, True

    def start(self):
        return self.prepare().first_sync()

    def prepare(self):
        optional = [yaml.safe_load(statuses.CRD_TEXT)] if self.has_statuses else []
        for definition in (platforms.VIRTUALCLUSTER_CRD, *optional):
            if not self.sup.get(CRDS, definition["metadata"]["name"]):
                self.sup.install(definition)
        self.simulator = self.enter_context(Simulator(self._folder / "simulator"))
        self.sup.namespace(self.name)
        self.callback(self.sup.must, "DELETE", self._clusters)
        self.tenants = self.simulator.tenants(self.size)
        for tenant in self.tenants:
            self.register(tenant)
        self.callback(self._clear)
        return self

    def first_sync(self, program=SYNCER):
        """Empties the tenants, starts a daemon, and notes what its first sync cost."""
        self._clear()
        self.offered = [self.publish() for _ in range(self.classes)]
        for tenant in self.tenants:
            tenant.preload(CLAIMS, bound_claim(self.offered[0]), (f"data-{n}" for n in range(CLAIMS_EACH)))
        policies = [{"name": "all", "classSelector": {"matchLabels": {"fleet": self.name}}}]
        began = time.monotonic()
        self.daemon = Daemon(
            self._folder / f"daemon-{next(_numbers)}",
            self.sup.config(),
            f"--namespace={self.name}",
            *self._flags,
            admission=True,
            program=program,
            sources=["virtualcluster"],
            policies=policies,
            **self._settings,
        )
        self._wait_until_synced()
        self.first_sync_seconds = time.monotonic() - began
        arrivals = (self._last_arrival(name, self.tenants) for name in self.offered if self.tenants)
        self.last_copy_seconds = max(arrivals, default=began) - began
        self.settle()
        self.first_sync_cpu, self.settled_mib = cpu_seconds(self.daemon.pid), memory_mib(self.daemon.pid)
        return self

    def _clear(self):
        if self.daemon:
            self.daemon.kill()
            self.simulator.empty()
            self.sup.must("DELETE", f"{CLASSES}?labelSelector=fleet={self.name}")
            if self.has_statuses:
                self.sup.must("DELETE", self.statuses)

    def register(self, tenant):
        root = f"root-{tenant.name}"
        self.sup.call("POST", NAMESPACES, {"metadata": {"name": root}})  # an earlier fleet may have left it
        secret = {"metadata": {"name": _SECRET}, "data": {_SECRET: platforms.encoded(tenant.config())}}
        self.sup.must("POST", f"{NAMESPACES}/{root}/secrets", secret)
        self.callback(self.sup.delete, f"{NAMESPACES}/{root}/secrets", _SECRET)
        cluster = {
            "apiVersion": "tenancy.x-k8s.io/v1alpha1",
            "kind": "VirtualCluster",
            "metadata": {"name": tenant.name},
            "status": {"phase": "Running", "clusterNamespace": root},
        }
        self.sup.must("POST", self._clusters, cluster)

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

    def settle(self, *, with_statuses=True):
        """Until the Events, records and statuses that trail class writes are done."""
        steady(lambda: self.simulator.counts()["writes"], seconds=600)
        if with_statuses:
            steady(self.status_writes, quiet=_STATUS_QUIET, seconds=600)
        wait_until_calm(self.daemon.pid)

    def writes(self):
        """The daemon's, to tenants and of statuses."""
        return self.simulator.counts()["writes"] + self.status_writes()

    def status_writes(self):
        """From super's own metrics, since a scrape of the daemon would add to its CPU."""
        time.sleep(1)
        found = _STATUS_WRITES.findall(self.sup.must("GET", "/metrics"))
        return sum(int(float(count)) for count in found)

    def rest(self, seconds):
        """Returns the daemon's MiB after resting this long, and its percent of a core meanwhile."""
        before = cpu_seconds(self.daemon.pid)
        time.sleep(seconds)
        return memory_mib(self.daemon.pid), (cpu_seconds(self.daemon.pid) - before) / seconds * 100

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
