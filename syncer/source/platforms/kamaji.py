"""Kamaji, of Clastix: control planes that run in super, for nodes that do not."""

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
    text_at,
)

_API, _KIND = "kamaji.clastix.io/v1alpha1", "TenantControlPlane"
_SECRET_LABEL = "kamaji.clastix.io/component=admin-kubeconfig"
_KEY = "admin.svc"  # it names the control plane's Service; `admin.conf` names the public address
_STARTING = (None, "Provisioning", "NotReady", "Unknown")
# Scaled to zero, or a webhook of Kamaji's refuses writes.
_UNWRITABLE = ("Sleeping", "WriteLimited", "Migrating")


def _project(plane: Json) -> Json:
    status = text_at(plane, "status.kubernetesResources.version.status")
    # `NotReady` is both a first start and an outage. Kamaji records the version once it has been ready.
    has_started = status not in _STARTING or bool(
        text_at(plane, "status.kubernetesResources.version.version")
    )
    paused = status in _UNWRITABLE or "kamaji.clastix.io/paused" in objects.annotations(plane)
    return identity(plane, has_started=has_started, paused=paused)


class Kamaji(Platform):
    name = "kamaji"

    def start(self) -> None:
        planes = Collection("kamaji control planes", (f"/apis/{_API}/tenantcontrolplanes",))
        self._planes = self.watch(planes, _project, kind=_KIND)
        secrets = Collection("kamaji secrets", ("/api/v1/secrets",), {"labelSelector": _SECRET_LABEL})
        self._secrets = self.watch(secrets, secret_with(_KEY))
        self._started: set[str] = set()

    def registrations(self) -> Iterator[Registration]:
        had_started, self._started = self._started, set()
        for key, plane in self._planes.items.items():
            name, uid = plane["metadata"]["name"], plane["metadata"]["uid"]
            if not plane["has_started"] and uid not in had_started:
                self.pass_over(_KIND, plane, "it has not been Ready yet")
                continue
            self._started.add(uid)
            found = self._kubeconfig(f"{key}-admin-kubeconfig")
            yield register(
                plane, _API, _KIND, name, found, traits=Traits(own_nodes=True), asleep=plane["paused"]
            )

    def _kubeconfig(self, secret_key: str) -> tuple[bytes | None, str | None]:
        if secret := self._secrets.items.get(secret_key):
            return kubeconfig_in(secret, _KEY)
        if self._secrets.was_listed:
            return None, f"its Secret {secret_key} does not exist, or lacks the label {_SECRET_LABEL}"
        error = self._secrets.error
        return None, f"its Secret {secret_key} cannot be read: {error}" if error else None
