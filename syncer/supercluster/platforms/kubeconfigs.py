"""Reading tenants' kubeconfigs from Secrets in super."""

import base64
import re
from collections.abc import Callable

from syncer.kube.client import Json, core
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection, key_of
from syncer.rules.text import quoted
from syncer.settings import OBJECT_NAME
from syncer.supercluster.platforms.base import Kubeconfig, Platform, text_at, trimmed

_MOST_OWNERS = 16


def secret_with(*keys: str) -> Callable[[Json], Json]:
    """For `Platform.watch`: keeps a Secret's owners and only these of its keys, decoded."""

    def project(secret: Json) -> Json:
        data = secret.get("data") or {}
        references = (secret["metadata"].get("ownerReferences") or [])[:_MOST_OWNERS]
        owners = [(text_at(owner, "kind"), text_at(owner, "name")) for owner in references]
        decoded = {key: base64.b64decode(data[key] or "") for key in keys if key in data}
        return trimmed(secret, owners=owners, data=decoded)

    return project


def kubeconfig_in(secret: Json, key: str) -> Kubeconfig:
    if key in secret["data"]:
        return Kubeconfig(secret["data"][key])
    return Kubeconfig(problem=f"Secret {key_of(secret)} has no key {key!r}")


def unreadable(secret_key: str, informer: Informer[Json]) -> Kubeconfig:
    """For a Secret whose watch has not listed yet."""
    error = informer.error
    return Kubeconfig(problem=f"its Secret {secret_key} cannot be read: {error}" if error else None)


class NamedSecrets:
    """Secrets that have no label to select them by. Each is watched by name, and only while it is needed."""

    def __init__(self, platform: Platform, *keys: str, common_name: str | None = None) -> None:
        """Secrets with the `common_name` share one watch across namespaces."""
        self._platform, self._project, self._common_name = platform, secret_with(*keys), common_name
        self._informers: dict[tuple[str | None, str], Informer[Json]] = {}
        self._used: set[tuple[str | None, str]] = set()

    def _informer(self, namespace: str, name: str) -> Informer[Json]:
        everywhere = name == self._common_name
        self._used.add(scope := (None if everywhere else namespace, name))
        if scope not in self._informers:
            path = "/api/v1/secrets" if everywhere else core("secrets", namespace)
            collection = Collection("secrets", (path,), {"fieldSelector": f"metadata.name={name}"})
            self._informers[scope] = self._platform.watch(collection, self._project, optional=True)
        return self._informers[scope]

    def get(self, namespace: str, name: str) -> Json | None:
        return self._informer(namespace, name).items.get(f"{namespace}/{name}")

    def is_missing(self, namespace: str, name: str) -> bool:
        return self._informer(namespace, name).was_listed and self.get(namespace, name) is None

    def kubeconfig(self, namespace: str, name: str, key: str) -> Kubeconfig:
        for part in (namespace, name):  # they may come from an annotation, and go into a URL and a selector
            if not re.fullmatch(OBJECT_NAME, part):
                why = f"{quoted(part)} is not a valid name"
                return Kubeconfig(problem=f"its Secret cannot be looked up: {why}")
        if secret := self.get(namespace, name):
            return kubeconfig_in(secret, key)
        if self.is_missing(namespace, name):
            return Kubeconfig(problem=f"its Secret {namespace}/{name} does not exist")
        return unreadable(f"{namespace}/{name}", self._informer(namespace, name))

    def drop_unused(self) -> None:
        """Stop watching what nobody asked for since the last call."""
        for scope in self._informers.keys() - self._used:
            self._platform.unwatch(self._informers.pop(scope))
        self._used = set()
