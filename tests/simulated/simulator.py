"""Simulated tenants as a test sees them: each is a `Cluster`."""

import os
import resource
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from syncer import pki
from syncer.sandbox.planes import ControlPlane
from syncer.sandbox.process import Process, free_port
from tests.support.cluster import Cluster
from tests.support.objects import claim

_ROOT = Path(__file__).parents[2]


def bound_claim(class_name):
    """With what the controllers add to a claim on its way to Bound."""
    annotations = {
        "pv.kubernetes.io/bind-completed": "yes",
        "pv.kubernetes.io/bound-by-controller": "yes",
        "volume.beta.kubernetes.io/storage-provisioner": "csi.example.com",
        "volume.kubernetes.io/storage-provisioner": "csi.example.com",
    }
    volume = "pvc-00000000-0000-0000-0000-000000000000"
    body = claim("", annotations, {"app": "database"}, storageClassName=class_name, volumeName=volume)
    body["metadata"]["finalizers"] = ["kubernetes.io/pvc-protection"]
    status = {"phase": "Bound", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}
    return {**body, "status": status}


class _Plane(ControlPlane):
    """The credentials of a control plane, without its process."""

    def __init__(self, name, port, ca):
        self.name, self.port, self.ca = name, port, ca
        self.server = f"https://127.0.0.1:{port}"
        self.admin = self.issue(name, groups=["system:masters"])


class SimulatedTenant(Cluster):
    def __init__(self, simulator, plane):
        super().__init__(plane)
        self._control = simulator.control

    def writes(self, resource=None):
        writes = self._control("writes", tenant=self.name)
        return [tuple(write) for write in writes if resource in (None, write[1])]

    def watches(self, resource):
        return self._control("watches", tenant=self.name, resource=resource)

    def preload(self, path, body, names):
        """Store `body` under each name at once, whatever its size."""
        self._control("preload", tenant=self.name, path=path, body=body, names=list(names))

    def preload_each(self, path, bodies):
        self._control("preload_each", tenant=self.name, path=path, bodies=list(bodies))


class Simulator:
    """A context manager: one process that serves any number of tenants."""

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self._ca = pki.issue("simulator-ca", datetime.now(UTC), timedelta(days=1))
        self._tenants = []

    def __enter__(self):
        # A thousand tenants hold several sockets each, and children inherit the limit.
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._operator = self.tenant("operator")
        serving = self._operator.plane.issue("simulator", hosts=["127.0.0.1"])
        self.folder.mkdir(mode=0o700, parents=True)
        ca, pair = self.folder / "ca.crt", self.folder / "serving.pem"
        ca.write_bytes(self._ca.cert)
        pair.write_bytes(serving.cert + serving.key)
        command = [sys.executable, "-m", "tests.simulated.server", self.port, ca, pair]
        self.process = Process(
            command, self.folder / "simulator.log", {**os.environ, "PYTHONPATH": str(_ROOT)}
        )
        self.process.wait_until(self._is_ready)
        return self

    def __exit__(self, *_):
        for tenant in self._tenants:
            tenant.close()
        self.process.stop()
        log = self.process.log.read_text()
        assert "Traceback" not in log, log[-3000:]

    def _is_ready(self):
        try:
            return self.counts()
        except OSError:
            self._operator.close()
            return False

    def tenant(self, name):
        self._tenants.append(SimulatedTenant(self, _Plane(name, self.port, self._ca)))
        return self._tenants[-1]

    def tenants(self, count, prefix="tenant"):
        return [self.tenant(f"{prefix}-{number}") for number in range(count)]

    def control(self, action, **arguments):
        return self._operator.must("POST", f"/control/{action}", {"arguments": arguments})["result"]

    def counts(self):
        """The daemon's `requests`, and its `writes` without dry runs, over all tenants."""
        return self.control("counts")

    def hang(self, tenants):
        """These tenants accept requests and say nothing, until `wake`."""
        self.control("hang", tenants=[tenant.name for tenant in tenants])

    def wake(self):
        self.control("wake")

    def empty(self):
        """Every tenant becomes a new cluster, with the same credentials."""
        self.control("empty")

    def delay(self, round_trip):
        """From now on, tenants answer as if they were this many seconds of round trip away."""
        self.control("delay", round_trip=round_trip)

    def arrivals(self, name, count, seconds=55):
        """When each tenant stored this class, on the machine's monotonic clock. Waits for `count` of them."""
        arrived = self.control("arrivals", name=name, count=count, seconds=seconds)
        assert len(arrived) >= count, f"{name} reached {len(arrived)} of {count} tenants in {seconds} s"
        return arrived
