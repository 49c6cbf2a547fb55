"""Workload clusters of Cluster API, and HyperShift's hosted clusters, which have the same objects."""

from collections.abc import Iterator
from functools import partial

from yarl import URL

from syncer.kube.client import Json
from syncer.kube.listing import Collection
from syncer.rules import objects
from syncer.rules.policy import Traits
from syncer.supercluster.platforms.base import Platform, Registration, trimmed
from syncer.supercluster.platforms.kubeconfigs import kubeconfig_in, secret_with

_KEY = "value"
_NAME = "cluster.x-k8s.io/cluster-name"
_CLUSTERS = tuple(f"/apis/cluster.x-k8s.io/{version}/clusters" for version in ("v1beta2", "v1beta1"))
_TRAITS = Traits(own_nodes=True)


def correct_server(namespace: str, url: URL) -> URL:
    """HyperShift names its Service without a namespace. It is in the Secret's, as its certificate says."""
    return url.with_host(f"{url.host}.{namespace}.svc") if url.host == "kube-apiserver" else url


def _may_be_kubeconfig(secret: Json) -> bool:
    """CA and bootstrap Secrets have the same label, and so has the user kubeconfig of some providers."""
    name: str = secret["metadata"]["name"]
    return name.endswith("-kubeconfig") and name != f"{objects.labels(secret).get(_NAME)}-user-kubeconfig"


def _project(cluster: Json) -> Json:
    is_annotated = "cluster.x-k8s.io/paused" in objects.annotations(cluster)
    return trimmed(cluster, paused=is_annotated or objects.dig(cluster, "spec.paused") is True)


def _register(secret: Json, cluster: Json | None, labels_are_known: bool) -> Registration:
    # People label the Cluster, not the Secret that its controller makes.
    labels = (objects.labels(cluster) if cluster else {}) | objects.labels(secret)
    namespace = secret["metadata"]["namespace"]
    return Registration.of(
        secret,
        "v1",
        "Secret",
        kubeconfig_in(secret, _KEY),
        id=f"{namespace}/{labels[_NAME]}",
        labels=labels if labels_are_known else None,
        traits=_TRAITS,
        asleep=bool(cluster and cluster["paused"]),
        correct_server=partial(correct_server, namespace),
    )


class ClusterApi(Platform):
    name = "cluster-api"
    kind, clusters = "Cluster", Collection("cluster-api clusters", _CLUSTERS)

    def start(self) -> None:
        # Selected by label and not by type, since several providers leave the type Opaque.
        secrets = Collection("cluster-api secrets", ("/api/v1/secrets",), {"labelSelector": _NAME})
        self._secrets = self.watch(secrets, self._keep_secret, kind="Secret", only=_may_be_kubeconfig)
        self._clusters = self.watch(self.clusters, _project, kind="Cluster")

    def _keep_secret(self, secret: Json) -> Json | None:
        if secret["metadata"]["name"] == f"{objects.labels(secret).get(_NAME)}-kubeconfig":
            return secret_with(_KEY)(secret)
        self.pass_over("Secret", secret, f"only <name>-kubeconfig with the label {_NAME}=<name> is a tenant")
        return None

    def find(self) -> Iterator[Registration]:
        clusters = self._clusters
        for key, secret in self._secrets.items.items():
            cluster = clusters.items.get(key.removesuffix("-kubeconfig"))
            if clusters.was_listed and (cluster is None or cluster["deleting"]):
                # A Secret can outlive its Cluster, and without that one's labels would get another policy.
                self.pass_over("Secret", secret, "its Cluster was deleted, or does not exist yet")
            else:
                yield self.cached(_register, secret, cluster, clusters.was_listed or clusters.is_absent)
        for key, cluster in self._clusters.items.items():
            if self._secrets.was_listed and f"{key}-kubeconfig" not in self._secrets.items:
                self.pass_over("Cluster", cluster, f"it has no Secret <name>-kubeconfig labelled {_NAME} yet")
