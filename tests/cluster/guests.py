"""Tenants with their own nodes, and what a kubelet would write in them."""

from tests.cluster import platforms
from tests.support.objects import storage_class

CSI_NODES = "/apis/storage.k8s.io/v1/csinodes"
CSI_DRIVERS = "/apis/storage.k8s.io/v1/csidrivers"
KUBEVIRT, HARVESTER = "csi.kubevirt.io", "driver.harvesterhci.io"
GUEST = f"{platforms.HOME}/guest"
SOURCES = ["cluster-api"]


def csi_node(name, *drivers):
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "CSINode",
        "metadata": {"name": name},
        "spec": {"drivers": [{"name": driver, "nodeID": name} for driver in drivers]},
    }


def run_drivers(tenant, *drivers, node="worker"):
    """Have this node run just these drivers."""
    body = csi_node(node, *drivers)
    if tenant.get(CSI_NODES, node):
        tenant.patch(CSI_NODES, node, {"spec": body["spec"]})
    else:
        tenant.create(CSI_NODES, body)


def register(sup, tenant, *drivers, config=None):
    run_drivers(tenant, *drivers)
    return platforms.cluster_api(sup, "guest", config or tenant.config())


def own_class(name, provisioner=KUBEVIRT, **more):
    """As Cozystack ships it."""
    return storage_class(name, provisioner=provisioner, parameters={"infraStorageClassName": name}, **more)
