"""VirtualCluster, of kubernetes-sigs/cluster-api-provider-nested."""

import base64
import hashlib
from collections.abc import Iterator

from syncer.kube.client import Json
from syncer.kube.listing import Collection
from syncer.rules import objects
from syncer.source.platforms.base import ClaimOrigin, Platform, Registration, identity, register
from syncer.source.platforms.named_secrets import NamedSecrets

_API = "tenancy.x-k8s.io/v1alpha1"
_INLINE = "tenancy.x-k8s.io/admin-kubeconfig"
_SECRET_NAME = "tenancy.x-k8s.io/secret.admin-kubeconfig"
_USUAL_SECRET = "admin-kubeconfig"


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _project(cluster: Json) -> Json:
    metadata, marks = cluster["metadata"], objects.annotations(cluster)
    derived = f"{metadata['namespace']}-{_hash(metadata['uid'])[:6]}-{metadata['name']}"
    return identity(
        cluster,
        phase=objects.dig(cluster, "status.phase"),
        root=str(objects.dig(cluster, "status.clusterNamespace") or derived),
        inline=marks.get(_INLINE),
        secret=marks.get(_SECRET_NAME),
    )


class VirtualCluster(Platform):
    has_counterparts = True

    def start(self) -> None:
        self._clusters = self.watch(
            Collection("virtualclusters", (f"/apis/{_API}/virtualclusters",)), _project
        )
        self._secrets = NamedSecrets(self, "value", _USUAL_SECRET, common_name=_USUAL_SECRET)
        self._running: set[str] = set()

    def registrations(self) -> Iterator[Registration]:
        was_running, self._running = self._running, set()
        for cluster in self._clusters.items.values():
            uid, name, phase = cluster["metadata"]["uid"], cluster["metadata"]["name"], cluster["phase"]
            if phase in ("Running", "Updating") or (uid in was_running and phase != "Error"):
                self._running.add(uid)
                claim_scope = f"virtualcluster {cluster['root']}"
                yield register(
                    cluster, _API, "VirtualCluster", name, self._kubeconfig(cluster), claim_scope=claim_scope
                )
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
        in_super = f"{root}-{namespace}"
        if len(in_super) > 63:
            in_super = f"{in_super[:57]}-{_hash(in_super)[:5]}"
        if claim["metadata"]["namespace"] != in_super:
            return None
        return ClaimOrigin(f"virtualcluster {root}", f"{namespace}/{claim['metadata']['name']}", uid)
