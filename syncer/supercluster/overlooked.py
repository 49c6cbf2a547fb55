"""What the catalogs and the roster do not read, since it lacks their label or its source or kind is off.

An operator may have meant it to be read, which is a slip. Only metadata is asked for.
"""

from dataclasses import replace

import structlog

from syncer.kube import discovery
from syncer.kube.client import Json, core
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection, key_of, read_all
from syncer.rules import objects
from syncer.rules.kinds import KINDS
from syncer.rules.slips import marks
from syncer.rules.slips.in_super import SuperView
from syncer.runtime import timings
from syncer.runtime.signals import Signal
from syncer.settings import Settings
from syncer.supercluster.cluster import Super
from syncer.supercluster.platforms import PLATFORMS, is_reflected
from syncer.supercluster.platforms.virtualcluster import VirtualCluster
from syncer.supercluster.reads import may

_PUBLIC = {"labelSelector": f"{objects.PUBLIC}=true"}
log = structlog.get_logger()


class Overlooked:
    def __init__(self, in_super: Super, namespace: str) -> None:
        self.changed: Signal[[]] = Signal()  # an object in `informers`
        self.informers: dict[str, Informer[Json]] = {}  # by kind
        self.platforms: dict[str, str] = {}  # by source that is off, one of its objects
        self.sources = [platform.name for platform in in_super.roster.platforms]
        self._super, self._client, self._namespace = in_super, in_super.client, namespace
        self._logged_as_forbidden: set[str] = set()  # sources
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
            lambda *_: self.changed.fire(),
            watch_seconds=timings.LONG_WATCH,
        )

    def view(self, settings: Settings) -> SuperView:
        """These objects together with the catalogs', as they are now."""
        read = [catalog for catalog in self._super.catalogs if catalog.has_been_read]
        return SuperView(
            settings,
            self._client.now(),
            {catalog.kind.name: dict(catalog.informer.items) for catalog in read},
            {kind: dict(informer.items) for kind, informer in self.informers.items()},
            {catalog.kind.name: dict(catalog.unpublishable) for catalog in read},
        )

    def reference(self, kind: str, name: str) -> Json | None:
        """To an object that is in `view`. None if it has gone since."""
        informers = [each.informer for each in self._super.catalogs if each.kind.name == kind]
        informers += filter(None, [self.informers.get(kind)])
        if (obj := next((each.items[name] for each in informers if name in each.items), None)) is None:
            return None
        if kind == marks.SECRET:
            return objects.reference(
                "v1", kind, name.partition("/")[2], obj["metadata"]["uid"], self._namespace
            )
        return KINDS[kind].reference(name, obj["metadata"]["uid"])

    async def look_for_platforms(self) -> None:
        found = {}
        for source, platform in PLATFORMS.items():
            if source in self.sources:
                continue
            if (names := await self._names(platform.clusters)) is None:
                if source not in self._logged_as_forbidden:
                    self._logged_as_forbidden.add(source)
                    log.info("no permission to look for the clusters of a source that is off", source=source)
            elif namespaced := [name for name in names if "/" in name]:  # as every platform's objects are
                found[source] = f"the {platform.kind} {min(namespaced)}"
        self.platforms = found

    async def look_for_kinds(self, settings: Settings) -> dict[str, list[str]]:
        """By kind that `kinds` leaves out, its objects with the public label."""
        found = {}
        for kind in (kind for kind in KINDS.values() if kind.name not in settings.kinds):
            names = await self._names(Collection(kind.plural, kind.paths, _PUBLIC))
            # VirtualCluster's own syncer copies some kinds by the same label.
            if names and not (kind.copied_by_go_syncer and await self._names(VirtualCluster.clusters)):
                found[kind.name] = names
        return found

    async def _names(self, collection: Collection) -> list[str] | None:
        """None without the permission. The chart grants none for what the settings leave off."""
        names: list[str] = []

        def take(obj: Json) -> None:
            if not is_reflected(obj) and not objects.is_deleting(obj):
                names.append(key_of(obj))

        for path in (each.format(namespace=self._namespace) for each in collection.paths):
            if await discovery.serves_any(self._client, [path]):
                if not await may(self._client, "list", path):
                    return None
                await read_all(self._client, replace(collection, is_metadata_only=True), path, take)
                break
        return names
