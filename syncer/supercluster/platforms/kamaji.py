"""Kamaji, of Clastix: control planes that run in super, for nodes that do not."""

from collections.abc import Iterator

from syncer.kube.client import Json
from syncer.kube.listing import Collection
from syncer.rules import objects
from syncer.rules.policy import Traits
from syncer.supercluster.platforms.base import Kubeconfig, Platform, Registration, text_at, trimmed
from syncer.supercluster.platforms.kubeconfigs import kubeconfig_in, secret_with, unreadable

_API, _KIND = "kamaji.clastix.io/v1alpha1", "TenantControlPlane"
_SECRET_LABEL = "kamaji.clastix.io/component=admin-kubeconfig"
_KEY = "admin.svc"  # it names the control plane's Service; `admin.conf` names the public address
_STARTING = (None, "Provisioning", "NotReady", "Unknown")
# In these statuses the apiserver is scaled to zero, or a webhook of Kamaji's refuses writes to it.
_UNWRITABLE = ("Sleeping", "WriteLimited", "Migrating")
_TRAITS = Traits(own_nodes=True)


def _project(plane: Json) -> Json:
    status = text_at(plane, "status.kubernetesResources.version.status")
    # `NotReady` is both a first start and an outage. Kamaji records the version once it has been ready.
    version = text_at(plane, "status.kubernetesResources.version.version")
    has_started = status not in _STARTING or bool(version)
    paused = status in _UNWRITABLE or "kamaji.clastix.io/paused" in objects.annotations(plane)
    return trimmed(plane, has_started=has_started, paused=paused)


def _register(plane: Json, kubeconfig: Kubeconfig) -> Registration:
    return Registration.of(plane, _API, _KIND, kubeconfig, traits=_TRAITS, asleep=plane["paused"])


class Kamaji(Platform):
    name = "kamaji"
    kind, clusters = _KIND, Collection("kamaji control planes", (f"/apis/{_API}/tenantcontrolplanes",))

    def start(self) -> None:
        self._planes = self.watch(self.clusters, _project, kind=_KIND)
        secrets = Collection("kamaji secrets", ("/api/v1/secrets",), {"labelSelector": _SECRET_LABEL})
        self._secrets = self.watch(secrets, secret_with(_KEY))

    def find(self) -> Iterator[Registration]:
        for key, plane in self._planes.items.items():
            if plane["has_started"]:
                yield self.cached(_register, plane, self._kubeconfig(f"{key}-admin-kubeconfig"))
            else:
                self.pass_over(_KIND, plane, "it has not been Ready yet")

    def _kubeconfig(self, secret_key: str) -> Kubeconfig:
        if secret := self._secrets.items.get(secret_key):
            return kubeconfig_in(secret, _KEY)
        if self._secrets.was_listed:
            why = f"does not exist, or lacks the label {_SECRET_LABEL}"
            return Kubeconfig(problem=f"its Secret {secret_key} {why}")
        return unreadable(secret_key, self._secrets)
