"""What the catalogs and the roster do not read, since it lacks their label or its source is off.

Some of it was meant for them. Only metadata is asked for.
"""

from collections.abc import Callable, Iterable

import structlog

from syncer.kube import discovery
from syncer.kube.client import DRY_RUN, Json, core
from syncer.kube.errors import parsing
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection, key_of, read_all
from syncer.rules import objects
from syncer.rules.slips import marks
from syncer.rules.slips.in_super import InSuper
from syncer.runtime import timings
from syncer.settings import Settings
from syncer.supercluster.cluster import Super
from syncer.supercluster.platforms import is_reflected

_ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
# For each source, a kind of which super has one object for each of that platform's clusters.
SIGNS = {
    "virtualcluster": Collection("VirtualCluster", ("/apis/tenancy.x-k8s.io/v1alpha1/virtualclusters",)),
    "vcluster": Collection("Secret", ("/api/v1/secrets",), {"labelSelector": "app=vcluster,vcluster-name"}),
    "k3k": Collection("Cluster", ("/apis/k3k.io/v1beta1/clusters",)),
    "cluster-api": Collection(
        "Cluster", tuple(f"/apis/cluster.x-k8s.io/{version}/clusters" for version in ("v1beta2", "v1beta1"))
    ),
    "kamaji": Collection("TenantControlPlane", ("/apis/kamaji.clastix.io/v1alpha1/tenantcontrolplanes",)),
}
log = structlog.get_logger()


class Overlooked:
    def __init__(self, in_super: Super, namespace: str, on_change: Callable[[], None] = lambda: None) -> None:
        self.informers: dict[str, Informer[Json]] = {}  # by kind
        self.platforms: dict[str, str] = {}  # by source that is off, one of its objects
        self.sources = [platform.name for platform in in_super.roster.platforms]
        self._super, self._client = in_super, in_super.client
        self._namespace, self._on_change = namespace, on_change
        self._said_to_be_hidden: set[str] = set()
        for catalog in in_super.catalogs:
            if not catalog.kind.is_storage_class:  # that catalog reads them all
                self._add_informer(catalog.kind.name, catalog.kind.paths, objects.PUBLIC)
        if "secret" in self.sources:
            self._add_informer(marks.SECRET, (core("secrets", namespace),), marks.TENANT_LABEL)

    def _add_informer(self, kind: str, paths: tuple[str, ...], label: str) -> None:
        """Its errors go unreported: the watch of the labelled objects has the same, and reports them."""

        def project(obj: Json) -> Json | None:
            return None if is_reflected(obj) else marks.relevant_part(kind, objects.check_metadata(obj))

        self.informers[kind] = Informer(
            self._client,
            Collection(kind, paths, {"labelSelector": f"{label}!=true"}, is_metadata_only=True),
            project,
            lambda *_: self._on_change(),
            watch_seconds=timings.LONG_WATCH,
        )

    def view(self, settings: Settings) -> InSuper:
        """These objects together with the catalogs', as they are now."""
        read = [catalog for catalog in self._super.catalogs if catalog.has_been_read]
        return InSuper(
            settings,
            self._client.now(),
            {catalog.kind.name: dict(catalog.informer.items) for catalog in read},
            {kind: dict(informer.items) for kind, informer in self.informers.items()},
            {catalog.kind.name: dict(catalog.unpublishable) for catalog in read},
        )

    async def look_for_platforms(self) -> None:
        found = {}
        for source, sign in SIGNS.items():
            if source not in self.sources and (names := await self._list(source, sign)):
                found[source] = f"the {sign.name} {min(names)}"
        if "secret" not in self.sources:
            path, labelled = core("secrets", self._namespace), {"labelSelector": f"{marks.TENANT_LABEL}=true"}
            if names := await self._list("secret", Collection("Secret", (path,), labelled), self._namespace):
                found["secret"] = f"the Secret {min(names)}"
        self.platforms = found

    async def _list(self, source: str, sign: Collection, namespace: str = "") -> Iterable[str]:
        names: list[str] = []

        def take(obj: Json) -> None:
            if obj["metadata"].get("namespace") and not is_reflected(obj) and not objects.is_deleting(obj):
                names.append(key_of(obj))

        for path in sign.paths:
            if not await discovery.serves_any(self._client, [path]):
                continue
            if await self._may_list(path, namespace):
                await read_all(self._client, sign, path, take, metadata_only=True)
            elif source not in self._said_to_be_hidden:
                self._said_to_be_hidden.add(source)
                log.info("no permission to look for the clusters of a source that is off", source=source)
            break
        return names

    async def _may_list(self, path: str, namespace: str) -> bool:
        """The chart grants nothing for a source that is off. Asking first keeps 403s out of the audit log."""
        group = path.split("/")[2] if path.startswith("/apis/") else ""
        asked = {"verb": "list", "group": group, "resource": path.rpartition("/")[2], "namespace": namespace}
        question = {"spec": {"resourceAttributes": asked}}
        answer = await self._client.request("create", _ACCESS_REVIEWS, DRY_RUN, question)
        with parsing():
            return bool(answer["status"]["allowed"])
