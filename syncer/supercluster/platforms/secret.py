"""A labelled Secret in the daemon's own namespace."""

from collections.abc import Iterator

from syncer.kube.client import Json, core
from syncer.kube.listing import Collection
from syncer.rules import objects
from syncer.rules.policy import Traits
from syncer.supercluster.platforms.base import Platform, Registration
from syncer.supercluster.platforms.kubeconfigs import kubeconfig_in, secret_with

_KEY = "kubeconfig"
_LABEL = "class-syncer/tenant"
_LONGEST_LABEL_VALUE = 63
_TRAITS = Traits(may_have_own_nodes=True)


def _register(secret: Json) -> Registration:
    kubeconfig, annotations = kubeconfig_in(secret, _KEY), secret["annotations"]
    return Registration.of(secret, "v1", "Secret", kubeconfig, traits=_TRAITS, annotations=annotations)


def _label_like_annotations(secret: Json) -> dict[str, str]:
    found = objects.annotations(secret)
    return {key: value for key, value in found.items() if len(value) <= _LONGEST_LABEL_VALUE}


class PlainSecrets(Platform):
    name = "secret"

    def start(self) -> None:
        # Any value of the label, so that a mistyped one can be logged.
        secrets = Collection("tenant secrets", (core("secrets", self._namespace),), {"labelSelector": _LABEL})
        self._secrets = self.watch(secrets, self._project, kind="Secret")

    def _project(self, secret: Json) -> Json | None:
        value = objects.labels(secret).get(_LABEL, "")
        if value == "true":
            return secret_with(_KEY)(secret) | {"annotations": _label_like_annotations(secret)}
        if value != "false":
            self.pass_over("Secret", secret, f'its label {_LABEL} must be exactly "true"', value=value)
        return None

    def find(self) -> Iterator[Registration]:
        for secret in self._secrets.items.values():
            yield self.cached(_register, secret)

    def could_register(self, namespace: str) -> bool:
        return namespace == self._namespace
