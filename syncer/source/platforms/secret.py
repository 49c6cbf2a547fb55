"""A labelled Secret in the daemon's own namespace."""

from collections.abc import Iterator

from syncer.kube.client import core
from syncer.kube.listing import Collection
from syncer.source.platforms.base import Platform, Registration, kubeconfig_in, register, secret_with

_KEY = "kubeconfig"


class PlainSecrets(Platform):
    def start(self) -> None:
        labelled = {"labelSelector": "class-syncer/tenant=true"}
        collection = Collection("tenant secrets", (core("secrets", self._namespace),), labelled)
        self._secrets = self.watch(collection, secret_with(_KEY))

    def registrations(self) -> Iterator[Registration]:
        for secret in self._secrets.items.values():
            yield register(secret, "v1", "Secret", secret["metadata"]["name"], kubeconfig_in(secret, _KEY))
