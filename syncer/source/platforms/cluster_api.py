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


def _may_be_kubeconfig(secret: Json) -> bool:
    """CA and bootstrap Secrets have the same label, and so has the user kubeconfig of some providers."""
    name: str = secret["metadata"]["name"]
    return name.endswith("-kubeconfig") and name != f"{objects.labels(secret).get(_NAME)}-user-kubeconfig"


def _project(cluster: Json) -> Json:
    paused = objects.dig(cluster, "spec.paused") is True or "cluster.x-k8s.io/paused" in objects.annotations(
        cluster
    )
    return identity(cluster, paused=paused)


class ClusterApi(Platform):
    name = "cluster-api"

    def start(self) -> None:
        # Not by type: several providers leave theirs Opaque.
        secrets = Collection("cluster-api secrets", ("/api/v1/secrets",), {"labelSelector": _NAME})
        self._secrets = self.watch(secrets, self._keep_secret, kind="Secret", only=_may_be_kubeconfig)
        self._clusters = self.watch(Collection("cluster-api clusters", _CLUSTERS), _project, kind="Cluster")
        self._with_cluster: set[str] = set()

    def _keep_secret(self, secret: Json) -> Json | None:
        if secret["metadata"]["name"] == f"{objects.labels(secret).get(_NAME)}-kubeconfig":
            return secret_with(_KEY)(secret)
        self.pass_over("Secret", secret, f"only <name>-kubeconfig with the label {_NAME}=<name> is a tenant")
        return None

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
                    # Without its Cluster's labels, it would fall to another policy.
                    self.pass_over("Secret", secret, "its Cluster was deleted")
                    continue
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
        for key, cluster in self._clusters.items.items():
            if self._secrets.was_listed and f"{key}-kubeconfig" not in self._secrets.items:
                self.pass_over("Cluster", cluster, f"it has no Secret <name>-kubeconfig labelled {_NAME} yet")
