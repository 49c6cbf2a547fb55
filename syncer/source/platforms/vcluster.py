"""vcluster, of loft-sh."""

import functools
from collections.abc import Iterator

from yarl import URL

from syncer.kube.client import Json
from syncer.kube.listing import Collection
from syncer.rules import objects
from syncer.rules.policy import Traits
from syncer.source.platforms.base import (
    ClaimOrigin,
    Platform,
    Registration,
    identity,
    kubeconfig_in,
    register,
    secret_with,
)

_KEY = "config"
_NAME = "vcluster-name"
_TRAITS = Traits(copy_labels=(("vcluster.loft.sh/controlled-by", "class-syncer"),))


def correct_server(service: str, url: URL) -> URL:
    """`service` is <name>.<namespace>: the one form that is both routable and in its certificate."""
    if url.host in ("localhost", "127.0.0.1") and url.port == 8443:
        return URL(f"https://{service}:443")
    return url.with_host(service) if f"{url.host}.".startswith(f"{service}.svc.") else url


def _admin_secret(secret: Json) -> Json | None:
    """Exported copies and the certificates' Secret have the same labels."""
    return (
        secret_with(_KEY)(secret)
        if secret["metadata"]["name"] == f"vc-{objects.labels(secret)[_NAME]}"
        else None
    )


def _if_asleep(workload: Json) -> Json | None:
    marks = objects.annotations(workload)
    asleep = (
        marks.get("loft.sh/paused") == "true"
        or "sleepmode.loft.sh/sleeping-since" in marks
        or objects.dig(workload, "spec.replicas") == 0
    )
    return identity(workload) if asleep else None


class VCluster(Platform):
    has_counterparts = True

    def start(self) -> None:
        labelled = {"labelSelector": f"app=vcluster,{_NAME}"}
        self._secrets = self.watch(
            Collection("vcluster secrets", ("/api/v1/secrets",), labelled), _admin_secret
        )
        self._sleepers = [
            self.watch(
                Collection(plural, (f"/apis/apps/v1/{plural}",), {"labelSelector": "app=vcluster"}),
                _if_asleep,
                optional=True,
            )
            for plural in ("statefulsets", "deployments")
        ]

    def registrations(self) -> Iterator[Registration]:
        for secret in self._secrets.items.values():
            name, namespace = objects.labels(secret)[_NAME], secret["metadata"]["namespace"]
            yield register(
                secret,
                "v1",
                "Secret",
                name,
                kubeconfig_in(secret, _KEY),
                traits=_TRAITS,
                asleep=any(f"{namespace}/{name}" in sleepers.items for sleepers in self._sleepers),
                claim_scope=f"vcluster {namespace}/{name}",
                correct_server=functools.partial(correct_server, f"{name}.{namespace}"),
            )

    @staticmethod
    def origin_of(claim: Json) -> ClaimOrigin | None:
        marks, owner = objects.annotations(claim), objects.labels(claim).get(objects.VCLUSTER_OWNER)
        namespace, name, uid = (
            marks.get(f"vcluster.loft.sh/object-{key}", "") for key in ("namespace", "name", "uid")
        )
        claim_scope = f"vcluster {claim['metadata']['namespace']}/{owner}"
        return ClaimOrigin(claim_scope, f"{namespace}/{name}", uid) if owner else None
