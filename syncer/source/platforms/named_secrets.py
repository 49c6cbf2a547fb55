"""Secrets that have no label to select them by. Each is watched by name, and only while it is needed."""

import re

from syncer.kube.client import Json, core
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection
from syncer.rules.messages.text import quoted
from syncer.settings import OBJECT_NAME
from syncer.source.platforms.base import Platform, kubeconfig_in, secret_with


class NamedSecrets:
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

    def kubeconfig(self, namespace: str, name: str, key: str) -> tuple[bytes | None, str | None]:
        """The kubeconfig, or else the problem, or neither while the Secret is being read."""
        for part in (namespace, name):  # they may come from an annotation, and go into a URL and a selector
            if not re.fullmatch(OBJECT_NAME, part):
                return None, f"its Secret cannot be looked up: {quoted(part)} is not a valid name"
        if secret := self.get(namespace, name):
            return kubeconfig_in(secret, key)
        if self.is_missing(namespace, name):
            return None, f"its Secret {namespace}/{name} does not exist"
        error = self._informer(namespace, name).error
        return None, f"its Secret {namespace}/{name} cannot be read: {error}" if error else None

    def drop_unused(self) -> None:
        """Stop watching what nobody asked for since the last call."""
        for scope in self._informers.keys() - self._used:
            self._platform.unwatch(self._informers.pop(scope))
        self._used = set()
