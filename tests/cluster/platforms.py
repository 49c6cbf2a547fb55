"""Each platform's objects, as its own controllers write them."""

import base64

import yaml

from tests.support.objects import NAMESPACES, crd

VIRTUALCLUSTER_CRD = crd("tenancy.x-k8s.io", "VirtualCluster", "virtualclusters", "v1alpha1")
K3K_CRD = crd("k3k.io", "Cluster", "clusters", "v1beta1")
CLUSTER_API_CRD = crd("cluster.x-k8s.io", "Cluster", "clusters", "v1beta1")
KAMAJI_CRD = crd("kamaji.clastix.io", "TenantControlPlane", "tenantcontrolplanes", "v1alpha1")
HOME = "platform"
VIRTUALCLUSTERS = f"/apis/tenancy.x-k8s.io/v1alpha1/namespaces/{HOME}/virtualclusters"
K3K_CLUSTERS = f"/apis/k3k.io/v1beta1/namespaces/{HOME}/clusters"
CLUSTER_API_CLUSTERS = f"/apis/cluster.x-k8s.io/v1beta1/namespaces/{HOME}/clusters"
KAMAJI_PLANES = f"/apis/kamaji.clastix.io/v1alpha1/namespaces/{HOME}/tenantcontrolplanes"
HOME_SECRETS = f"{NAMESPACES}/{HOME}/secrets"


def encoded(config):
    return base64.b64encode(yaml.safe_dump(config).encode()).decode()


class Registered:
    """The Secret that holds a tenant's kubeconfig, and the object whose deletion ends the tenant."""

    def __init__(self, sup, namespace, metadata, key, config, owner=None, **fields):
        self.sup, self.key, self.name = sup, key, metadata["name"]
        self.secrets = f"{NAMESPACES}/{sup.namespace(namespace)}/secrets"
        sup.create(self.secrets, {"metadata": metadata, "data": {key: encoded(config)}, **fields})
        self.owner = owner or (self.secrets, self.name)

    def rotate(self, config):
        self.sup.patch(self.secrets, self.name, {"data": {self.key: encoded(config)}})

    def remove(self):
        self.sup.delete(*self.owner)


def custom(sup, definition, path, name, metadata=None, **fields):
    spec = definition["spec"]
    sup.namespace(HOME)
    if sup.call("GET", path)[0] == 404:
        sup.install(definition)
    api_version = f"{spec['group']}/{spec['versions'][0]['name']}"
    body = {"apiVersion": api_version, "kind": spec["names"]["kind"], **fields}
    return sup.create(path, {**body, "metadata": {"name": name, **(metadata or {})}})


def virtualcluster(sup, name, config):
    status = {"phase": "Running", "clusterNamespace": f"root-{name}"}
    custom(sup, VIRTUALCLUSTER_CRD, VIRTUALCLUSTERS, name, status=status)
    metadata = {"name": "admin-kubeconfig"}
    return Registered(sup, f"root-{name}", metadata, "admin-kubeconfig", config, (VIRTUALCLUSTERS, name))


def vcluster(sup, name, config, namespace=HOME):
    metadata = {"name": f"vc-{name}", "labels": {"app": "vcluster", "vcluster-name": name}}
    return Registered(sup, namespace, metadata, "config", config)


def vcluster_config(sup, name, values):
    """Create or change the settings that Helm stores for a vcluster, from values or from text."""
    text = values if isinstance(values, str) else yaml.safe_dump(values)
    metadata = {"name": f"vc-config-{name}", "labels": {"app": "vcluster", "release": name}}
    body = {"metadata": metadata, "stringData": {"config.yaml": text}}
    sup.namespace(HOME)
    if sup.get(HOME_SECRETS, metadata["name"]):
        sup.patch(HOME_SECRETS, metadata["name"], body)
    else:
        sup.create(HOME_SECRETS, body)


def k3k(sup, name, config, mode="shared"):
    cluster = custom(sup, K3K_CRD, K3K_CLUSTERS, name, spec={"mode": mode})
    owner = {
        "apiVersion": "k3k.io/v1beta1",
        "kind": "Cluster",
        "name": name,
        "uid": cluster["metadata"]["uid"],
    }
    metadata = {"name": f"k3k-{name}-kubeconfig", "ownerReferences": [owner]}
    return Registered(sup, HOME, metadata, "kubeconfig.yaml", config, (K3K_CLUSTERS, name))


def cluster_api(sup, name, config, secret_type="cluster.x-k8s.io/secret"):
    metadata = {"name": f"{name}-kubeconfig", "labels": {"cluster.x-k8s.io/cluster-name": name}}
    return Registered(sup, HOME, metadata, "value", config, type=secret_type)


def kamaji_status(status, version=None):
    return {"status": {"kubernetesResources": {"version": {"status": status, "version": version}}}}


def kamaji(sup, name, config, status="Ready"):
    custom(sup, KAMAJI_CRD, KAMAJI_PLANES, name, **kamaji_status(status))
    labels = {"kamaji.clastix.io/name": name, "kamaji.clastix.io/component": "admin-kubeconfig"}
    metadata = {"name": f"{name}-admin-kubeconfig", "labels": labels}
    return Registered(sup, HOME, metadata, "admin.svc", config, (KAMAJI_PLANES, name))


def secret(sup, name, config):
    metadata = {"name": name, "labels": {"class-syncer/tenant": "true"}}
    return Registered(sup, "class-syncer", metadata, "kubeconfig", config)
