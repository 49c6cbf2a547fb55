"""Workload clusters of Cluster API."""

from collections.abc import Iterator

from syncer.kube.client import Json
from syncer.kube.listing import Collection
from syncer.rules import objects
from syncer.rules.policy import Traits
from syncer.source.platforms.base import (
    Platform,
    Registration,
    identity,
    kubeconfig_in,
    register,
    secret_with,
)

_KEY = "value"
_NAME = "cluster.x-k8s.io/cluster-name"
_CLUSTERS = tuple(f"/apis/cluster.x-k8s.io/{version}/clusters" for version in ("v1beta2", "v1beta1"))


def _kubeconfig_secret(secret: Json) -> Json | None:
    """The cluster's CA Secrets have the same label and type."""
    is_kubeconfig = secret["metadata"]["name"] == f"{objects.labels(secret)[_NAME]}-kubeconfig"
    return secret_with(_KEY)(secret) if is_kubeconfig else None


def _project(cluster: Json) -> Json:
    paused = objects.dig(cluster, "spec.paused") is True or "cluster.x-k8s.io/paused" in objects.annotations(
        cluster
    )
    return identity(cluster, paused=paused)


class ClusterApi(Platform):
    def start(self) -> None:
        selectors = {"labelSelector": _NAME, "fieldSelector": "type=cluster.x-k8s.io/secret"}
        secrets = Collection("cluster-api secrets", ("/api/v1/secrets",), selectors)
        self._secrets = self.watch(secrets, _kubeconfig_secret)
        self._clusters = self.watch(Collection("cluster-api clusters", _CLUSTERS), _project)
        self._with_cluster: set[str] = set()

    @property
    def is_current(self) -> bool:
        return self._secrets.is_current and (self._clusters.is_current or self._clusters.is_absent)

    def registrations(self) -> Iterator[Registration]:
        known = self._clusters.was_listed or self._clusters.is_absent
        had_cluster, self._with_cluster = self._with_cluster, set()
        for secret in self._secrets.items.values():
            name, uid = objects.labels(secret)[_NAME], secret["metadata"]["uid"]
            cluster = self._clusters.items.get(f"{secret['metadata']['namespace']}/{name}")
            if cluster or uid in had_cluster:
                self._with_cluster.add(uid)
                if not cluster or cluster["deleting"]:
                    continue  # without its Cluster's labels, it would fall to another policy
            # People label the Cluster, not the Secret that its controller makes.
            labels = (objects.labels(cluster) if cluster else {}) | objects.labels(secret)
            yield register(
                secret,
                "v1",
                "Secret",
                name,
                kubeconfig_in(secret, _KEY),
                labels=labels if known else None,
                traits=Traits(own_nodes=True),
                asleep=bool(cluster and cluster["paused"]),
            )
