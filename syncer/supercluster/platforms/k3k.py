"""k3k, of Rancher."""

import hashlib
from collections.abc import Iterator

from syncer.kube.client import Json
from syncer.kube.listing import Collection
from syncer.rules import objects
from syncer.rules.claims.quotas import ClaimNamespaces
from syncer.rules.policy import PassesOn, Traits
from syncer.supercluster.platforms.base import ClaimOrigin, Kubeconfig, Platform, Registration, trimmed
from syncer.supercluster.platforms.kubeconfigs import NamedSecrets

_API, _KIND = "k3k.io/v1beta1", "Cluster"
_KEY = "kubeconfig.yaml"
_OWNER = "k3k.io/clusterName"
_ADVICE = "Set spec.sync.storageClasses.enabled to false in its k3k Cluster, or in its VirtualClusterPolicy."
_SHARED = Traits(
    passes_on=PassesOn(resize=False, snapshots=False, populators=False, ephemeral_volumes=True),
    class_sync_advice=_ADVICE,
)
_OWN_NODES = Traits(own_nodes=True, class_sync_advice=_ADVICE)


def secret_name(cluster: str) -> str:
    """k3k shortens long names, and ends them with a hash."""
    name = f"k3k-{cluster}-kubeconfig"
    if len(name) < 64:
        return name
    kept = 57 if name[56].isalnum() else 56
    return f"{name[:kept]}-{hashlib.sha256(name.encode()).hexdigest()[: 62 - kept]}"


def _project(cluster: Json) -> Json:
    return trimmed(cluster, shared=(objects.dig(cluster, "spec.mode") or "shared") == "shared")


def _register(cluster: Json, kubeconfig: Kubeconfig) -> Registration:
    namespace, name = cluster["metadata"]["namespace"], cluster["metadata"]["name"]
    if not cluster["shared"]:
        return Registration.of(cluster, _API, _KIND, kubeconfig, traits=_OWN_NODES)
    scope, where = f"k3k {namespace}/{name}", ClaimNamespaces(namespace)
    return Registration.of(
        cluster, _API, _KIND, kubeconfig, traits=_SHARED, claim_scope=scope, claim_namespaces=where
    )


class K3k(Platform):
    name = "k3k"
    kind, clusters = _KIND, Collection("k3k clusters", (f"/apis/{_API}/clusters",))
    has_counterparts = True
    mark = ("labels", _OWNER)

    def start(self) -> None:
        self._clusters = self.watch(self.clusters, _project, kind=_KIND)
        self._secrets = NamedSecrets(self, _KEY)

    def find(self) -> Iterator[Registration]:
        for key, cluster in self._clusters.items.items():
            namespace, name = key.split("/")
            place = (namespace, secret_name(name))
            secret = self._secrets.get(*place)
            if self._secrets.is_missing(*place):  # k3k writes it once the cluster is up
                self.pass_over(_KIND, cluster, "its Secret does not exist yet", secret=place[1])
            elif secret and (_KIND, name) not in secret["owners"]:
                self.pass_over(_KIND, cluster, "it does not own its Secret", secret=place[1])
            else:
                yield self.cached(_register, cluster, self._secrets.kubeconfig(*place, _KEY))
        self._secrets.drop_unused()

    @staticmethod
    def origin_of(claim: Json) -> ClaimOrigin | None:
        marks, owner = objects.annotations(claim), objects.labels(claim).get(_OWNER)
        namespace, name = marks.get("k3k.io/namespace", ""), marks.get("k3k.io/name", "")
        claim_scope = f"k3k {claim['metadata']['namespace']}/{owner}"
        return ClaimOrigin.of(claim_scope, namespace, name, None) if owner else None
