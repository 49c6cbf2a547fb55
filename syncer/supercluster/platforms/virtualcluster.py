"""VirtualCluster, of kubernetes-sigs/cluster-api-provider-nested."""

import base64
import hashlib
from collections.abc import Iterator

from syncer.kube.client import Json
from syncer.kube.listing import Collection
from syncer.rules import objects
from syncer.rules.claims.quotas import ClaimNamespaces
from syncer.rules.policy import PassesOn, Traits
from syncer.supercluster.platforms import base
from syncer.supercluster.platforms.base import ClaimOrigin, Kubeconfig, Platform, Registration
from syncer.supercluster.platforms.kubeconfigs import NamedSecrets

_API, _KIND = "tenancy.x-k8s.io/v1alpha1", "VirtualCluster"
_OWNER = "tenancy.x-k8s.io/cluster"
_INLINE = "tenancy.x-k8s.io/admin-kubeconfig"
_SECRET_NAME = "tenancy.x-k8s.io/secret.admin-kubeconfig"
_USUAL_SECRET = "admin-kubeconfig"
_TRAITS = Traits(
    passes_on=PassesOn(
        class_annotation=False, retry=True, snapshots=False, populators=False, ephemeral_volumes=True
    ),
    deletes_classes=True,
    class_sync_advice=(
        "VirtualCluster's own syncer copies every published class to every tenant and cannot be told not to, "
        f"so offer the class to this tenant, or take the label {objects.PUBLIC} off it."
    ),
)


def _decoded(annotation: str) -> Kubeconfig:
    try:
        return Kubeconfig(base64.b64decode(annotation))
    except ValueError:
        return Kubeconfig(problem=f"its annotation {_INLINE} is not base64")


def _project(cluster: Json) -> Json:
    """`root` is its control plane's namespace in super, and the prefix of its other namespaces there."""
    metadata, marks = cluster["metadata"], objects.annotations(cluster)
    digest = hashlib.sha256(metadata["uid"].encode()).hexdigest()[:6]
    usual_root = f"{metadata['namespace']}-{digest}-{metadata['name']}"
    return base.trimmed(
        cluster,
        phase=base.text_at(cluster, "status.phase"),
        root=base.text_at(cluster, "status.clusterNamespace") or usual_root,
        inline=_decoded(marks[_INLINE]) if _INLINE in marks else None,
        secret=marks.get(_SECRET_NAME, "")[: base.NAME_CUT],
    )


def _register(cluster: Json, kubeconfig: Kubeconfig) -> Registration:
    scope, where = f"virtualcluster {cluster['root']}", ClaimNamespaces(cluster["root"], is_prefix=True)
    return Registration.of(
        cluster, _API, _KIND, kubeconfig, traits=_TRAITS, claim_scope=scope, claim_namespaces=where
    )


class VirtualCluster(Platform):
    name = "virtualcluster"
    kind, clusters = _KIND, Collection("virtualclusters", (f"/apis/{_API}/virtualclusters",))
    has_counterparts = True
    mark = ("annotations", _OWNER)

    def start(self) -> None:
        self._clusters = self.watch(self.clusters, _project, kind=_KIND)
        self._secrets = NamedSecrets(self, "value", _USUAL_SECRET, common_name=_USUAL_SECRET)

    def find(self) -> Iterator[Registration]:
        for cluster in self._clusters.items.values():
            phase = cluster["phase"]
            if phase in ("Running", "Updating"):
                yield self.cached(_register, cluster, self._kubeconfig(cluster))
            elif phase == "Error":
                self.pass_over(_KIND, cluster, "its phase is Error")
            else:
                self.pass_over(_KIND, cluster, "its phase is not Running yet", phase=phase or "")
        self._secrets.drop_unused()

    def _kubeconfig(self, cluster: Json) -> Kubeconfig:
        inline: Kubeconfig | None = cluster["inline"]
        if inline:
            return inline
        if cluster["secret"]:
            return self._secrets.kubeconfig(cluster["root"], cluster["secret"], "value")
        return self._secrets.kubeconfig(cluster["root"], _USUAL_SECRET, _USUAL_SECRET)

    @staticmethod
    def origin_of(claim: Json) -> ClaimOrigin | None:
        marks = objects.annotations(claim)
        root, namespace, uid = (
            marks.get(f"tenancy.x-k8s.io/{key}", "") for key in ("cluster", "namespace", "uid")
        )
        if claim["metadata"]["namespace"] != ClaimNamespaces(root, is_prefix=True).of(namespace):
            return None
        return ClaimOrigin.of(f"virtualcluster {root}", namespace, claim["metadata"]["name"], uid)
