"""A labelled Secret in the daemon's own namespace."""

from collections.abc import Iterator

from syncer.kube.client import Json
from syncer.kube.listing import Collection
from syncer.rules import objects
from syncer.rules.policy import Traits
from syncer.rules.slips.marks import TENANT_LABEL
from syncer.supercluster.platforms.base import Platform, Registration
from syncer.supercluster.platforms.kubeconfigs import kubeconfig_in, secret_with

_SECRETS = "/api/v1/namespaces/{namespace}/secrets"
_KEY = "kubeconfig"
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
    kind, clusters = "Secret", Collection("secrets", (_SECRETS,), {"labelSelector": f"{TENANT_LABEL}=true"})

    def start(self) -> None:
        # Any value of the label, so that a mistyped one can be logged.
        path = _SECRETS.format(namespace=self._namespace)
        secrets = Collection("tenant secrets", (path,), {"labelSelector": TENANT_LABEL})
        self._secrets = self.watch(secrets, self._project, kind="Secret")

    def _project(self, secret: Json) -> Json | None:
        value = objects.labels(secret).get(TENANT_LABEL, "")
        if value == "true":
            return secret_with(_KEY)(secret) | {"annotations": _label_like_annotations(secret)}
        if value != "false":
            self.pass_over("Secret", secret, f'its label {TENANT_LABEL} must be exactly "true"', value=value)
        return None

    def find(self) -> Iterator[Registration]:
        for secret in self._secrets.items.values():
            yield self.cached(_register, secret)

    def could_register(self, namespace: str) -> bool:
        return namespace == self._namespace
