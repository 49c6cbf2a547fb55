"""VirtualCluster, of kubernetes-sigs/cluster-api-provider-nested."""

import base64
import hashlib
from collections.abc import Iterator

from syncer.kube.client import Json
from syncer.kube.listing import Collection
from syncer.rules import objects
from syncer.rules.policy import Traits
from syncer.rules.quotas import ClaimNamespaces
from syncer.source.platforms.base import (
    NAME_CUT,
    ClaimOrigin,
    Platform,
    Registration,
    claim_origin,
    identity,
    register,
    text_at,
)
from syncer.source.platforms.named_secrets import NamedSecrets

_API, _KIND = "tenancy.x-k8s.io/v1alpha1", "VirtualCluster"
_OWNER = "tenancy.x-k8s.io/cluster"
_INLINE = "tenancy.x-k8s.io/admin-kubeconfig"
_SECRET_NAME = "tenancy.x-k8s.io/secret.admin-kubeconfig"
_USUAL_SECRET = "admin-kubeconfig"
_TRAITS = Traits(
    deletes_classes=True,
    class_sync_advice=(
        "VirtualCluster's own syncer copies every published class to every tenant and cannot be told not to, "
        f"so offer the class to this tenant, or take the label {objects.PUBLIC} off it."
    ),
)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _project(cluster: Json) -> Json:
    metadata, marks = cluster["metadata"], objects.annotations(cluster)
    derived = f"{metadata['namespace']}-{_hash(metadata['uid'])[:6]}-{metadata['name']}"
    return identity(
        cluster,
        phase=text_at(cluster, "status.phase"),
        root=text_at(cluster, "status.clusterNamespace") or derived,
        inline=marks.get(_INLINE),
        secret=marks.get(_SECRET_NAME, "")[:NAME_CUT],
    )


class VirtualCluster(Platform):
    name = "virtualcluster"
    has_counterparts = True
    mark = ("annotations", _OWNER)

    def start(self) -> None:
        clusters = Collection("virtualclusters", (f"/apis/{_API}/virtualclusters",))
        self._clusters = self.watch(clusters, _project, kind=_KIND)
        self._secrets = NamedSecrets(self, "value", _USUAL_SECRET, common_name=_USUAL_SECRET)
        self._running: set[str] = set()

    def registrations(self) -> Iterator[Registration]:
        was_running, self._running = self._running, set()
        for cluster in self._clusters.items.values():
            uid, name, phase = cluster["metadata"]["uid"], cluster["metadata"]["name"], cluster["phase"]
            if phase in ("Running", "Updating") or (uid in was_running and phase != "Error"):
                self._running.add(uid)
                found, claim_scope = self._kubeconfig(cluster), f"virtualcluster {cluster['root']}"
                where = ClaimNamespaces(cluster["root"], is_prefix=True)
                yield register(
                    cluster,
                    _API,
                    _KIND,
                    name,
                    found,
                    traits=_TRAITS,
                    claim_scope=claim_scope,
                    claim_namespaces=where,
                )
            elif phase == "Error":
                self.pass_over(_KIND, cluster, "its phase is Error")
            else:
                self.pass_over(_KIND, cluster, "its phase is not Running yet", phase=phase or "")
        self._secrets.drop_unused()

    def _kubeconfig(self, cluster: Json) -> tuple[bytes | None, str | None]:
        if cluster["inline"] is not None:
            try:
                return base64.b64decode(cluster["inline"]), None
            except ValueError:
                return None, f"its annotation {_INLINE} is not base64"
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
        return claim_origin(f"virtualcluster {root}", namespace, claim["metadata"]["name"], uid)
