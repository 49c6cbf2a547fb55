"""Super, with a scheduler, a controller manager and the node, and one tenant. Only the node is emulated."""

import contextlib
from unittest import mock

import yaml

from syncer.sandbox import planes
from syncer.sandbox.process import Process
from tests.e2e.network import HOST, KUBERNETES_SERVICE, SERVICES
from tests.support.cluster import Cluster

_FLAGS = (
    "--bind-address=0.0.0.0",
    f"--advertise-address={HOST}",
    "--endpoint-reconciler-type=lease",
    f"--service-cluster-ip-range={SERVICES}",
    "--kubelet-preferred-address-types=InternalIP",
)


def config_on_node(cluster):
    return cluster.config(f"https://{HOST}:{cluster.plane.port}")


def is_ready(found):
    conditions = found["status"].get("conditions", ()) if found else ()
    return ("Ready", "True") in ((each["type"], each["status"]) for each in conditions)


@contextlib.contextmanager
def running(folder, node):
    folder.mkdir()
    with contextlib.ExitStack() as cleanup:
        cleanup.enter_context(mock.patch.object(planes, "_HOSTS", ("127.0.0.1", HOST, KUBERNETES_SERVICE)))
        started = cleanup.enter_context(planes.ControlPlanes(folder)).start("super", "red", flags=_FLAGS)
        sup, tenant = (cleanup.enter_context(contextlib.closing(Cluster(plane))) for plane in started)
        guest = node.boot(yaml.safe_dump(config_on_node(sup)))
        cleanup.callback(guest.stop)
        common = (f"--kubeconfig={sup.plane.kubeconfig}", "--leader-elect=false", "--secure-port=0")
        manager = (f"--root-ca-file={sup.plane.folder}/ca.crt", "--node-monitor-grace-period=10m")
        for name, flags in (("kube-scheduler", ()), ("kube-controller-manager", manager)):
            cleanup.callback(
                Process([sup.plane.programs / name, *common, *flags], folder / f"{name}.log").stop
            )
        guest.wait_until(lambda: is_ready(sup.get("/api/v1/nodes", "node")), seconds=900)
        yield sup, tenant
