"""The objects of one kind in a tenant. What is kept of each is small, whatever its size."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

import orjson
from structlog.typing import FilteringBoundLogger

from syncer.kube.client import Client, Json
from syncer.kube.drivers import Drivers
from syncer.kube.errors import Unusable
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection
from syncer.rules import objects
from syncer.rules.available import AvailableClasses
from syncer.rules.offer import Observed, Offer
from syncer.rules.policy import Policy
from syncer.runtime.scheduler import Priority, Scheduler
from syncer.runtime.signals import Signal
from syncer.supercluster.catalog import Catalog
from syncer.supercluster.identity import IS_SUPER

MAX_OBJECTS = 5000
_LARGEST_KEPT = 8192


class Entry(NamedTuple):
    found: Observed
    uid: str
    version: str
    text: bytes | None  # only of a small object with a published name; others are fetched when needed


class Cache:
    def __init__(
        self,
        client: Client,
        catalog: Catalog,
        policy: Callable[[], Policy],
        log: FilteringBoundLogger | None = None,
        scheduler: Scheduler | None = None,
    ) -> None:
        self.kind = kind = catalog.kind
        self.limit = MAX_OBJECTS
        self.changed: Signal[[str, Entry | None]] = Signal()  # with the name and its old entry
        self.status_changed: Signal[[]] = Signal()
        self.observed: dict[str, Observed] = {}
        self.defaults: dict[str, Observed] = {}
        self._client, self.catalog, self._policy = client, catalog, policy
        self._offer: Offer | None = None  # the catalog's latest, with this tenant's drivers
        self.drivers = Drivers(client, objects.MANAGED, log, scheduler)
        self.drivers.changed.connect(self.status_changed.fire)
        self.informer = Informer(
            client,
            Collection(f"{kind.name} objects", kind.paths, limit=self.limit),
            self._project,
            self._on_change,
            self.status_changed.fire,
            log=log,
            scheduler=scheduler,
            priority=Priority.HIGH,
        )

    @property
    def is_unsupported(self) -> bool:
        """The tenant lacks this API, which is no fault unless its claims depend on it."""
        return self.informer.is_absent and not self.kind.is_storage_class

    @property
    def offer(self) -> Offer:
        """What the tenant is offered now."""
        shared, drivers = self.catalog.offer(self._policy()), self.drivers.names
        if drivers is None:
            return shared
        latest = self._offer if self._offer and self._offer.published is shared.published else shared
        self._offer = latest.with_drivers(drivers, self.drivers.idle)
        return self._offer

    async def run(self, policy_changed: Signal[[]]) -> None:
        async with asyncio.TaskGroup() as tasks:
            if self.kind.is_storage_class:
                tasks.create_task(self.drivers.run(self._has_own_nodes, policy_changed))
            await self.informer.run()

    async def list_once(self) -> None:
        """For a command. A failure is left in `informer.error`."""
        await self.informer.list_once()
        if self.kind.is_storage_class and self._has_own_nodes() and not self.informer.error:
            await self.drivers.list_once()

    def _has_own_nodes(self) -> bool:
        return self._policy().traits.own_nodes

    async def until_readable(self) -> None:
        """Also waits for the drivers, so that a restart judges the tenant's classes as before."""
        await self.status_changed.until(lambda: self.informer.is_readable and not self.drivers.is_pending)

    def get(self, name: str) -> Entry | None:
        return self.informer.items.get(name)

    def available(self, offer: Offer | None = None) -> AvailableClasses:
        offer = offer.with_drivers(self.drivers.names, self.drivers.idle) if offer else self.offer
        return AvailableClasses(offer, self.observed, self.defaults, self.catalog.informer.items)

    async def load(self, name: str) -> Json | None:
        """The whole object, from the cache if it is kept there."""
        if (entry := self.get(name)) is None:
            return None
        return await self.refresh(name) if entry.text is None else orjson.loads(entry.text)

    async def refresh(self, name: str) -> Json | None:
        """Read one object from the server, and bring the cache up to date with it."""
        entry = self.get(name)
        if obj := await self._client.get(self.informer.path, name):
            self.informer.learn(obj)
            if entry and int(obj["metadata"]["resourceVersion"]) < int(entry.version):
                self.informer.relist()  # the server was restored to older data
        elif entry and entry is self.get(name):
            self.informer.learn_gone(name, entry.version)
        return obj

    def refuse_supers_own(self, name: str, uid: str) -> None:
        """A second guard, which holds even if a gateway has fooled the check of the cluster's identity."""
        if self.catalog.owns(name, uid):
            raise Unusable(f"{IS_SUPER}: its {self.kind.name} {name} has the uid of super's")

    def _project(self, obj: Json) -> Entry:
        metadata = objects.check_metadata(objects.slim(obj))["metadata"]
        name, uid, found = metadata["name"], metadata["uid"][:64], Observed.of(self.kind, obj)
        self.refuse_supers_own(name, uid)
        if (old := self.get(name)) and old.uid == uid and not found.fingerprint_matches:
            had_marks = old.found.fingerprint_matches and old.found.managed
            found = found._replace(was_copy=had_marks or old.found.was_copy)
        text = objects.as_text(obj, _LARGEST_KEPT) if name in self.catalog.published else None
        return Entry(found, uid, str(int(metadata["resourceVersion"])), text)

    def _on_change(self, name: str, old: Entry | None) -> None:
        if entry := self.get(name):
            self.observed[name] = entry.found
        else:
            self.observed.pop(name, None)
        if entry and entry.found.is_default:
            self.defaults[name] = entry.found
        else:
            self.defaults.pop(name, None)
        self.changed.fire(name, old)
