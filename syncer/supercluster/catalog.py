"""What super publishes of one kind. Each copy is built here once, for all tenants."""

import asyncio
import contextlib
import time
from collections.abc import Mapping

import structlog

from syncer import telemetry
from syncer.kube.client import Json
from syncer.kube.listing import Collection, read_all
from syncer.rules import objects
from syncer.rules.classes import aliases, copies
from syncer.rules.classes.copies import Published
from syncer.rules.kinds import Kind
from syncer.rules.offer import Offer
from syncer.rules.policy import Policy
from syncer.runtime import timings
from syncer.runtime.controller import Controller, Failure, RequeueAfter, Result
from syncer.runtime.signals import Signal
from syncer.settings import Settings
from syncer.supercluster.platforms import is_reflected
from syncer.supercluster.reads import LiveRead, Watches

_PUBLIC_ONLY = {"labelSelector": f"{objects.PUBLIC}=true"}
_END_OF_LIST, _DATES = "/list", "/dates"  # queue keys that cannot be an object's name
log = structlog.get_logger()


def _project(obj: Json) -> Json:
    """If a platform synced the object from a tenant, keep only its name: the tenant wrote the rest."""
    if is_reflected(obj):
        return {"metadata": {key: obj["metadata"][key] for key in ("name", "uid", "resourceVersion")}}
    objects.check_metadata(obj)
    return obj if aliases.has_twin_label(obj) else objects.slim(obj)  # managedFields show who wrote a twin


class Catalog:
    def __init__(self, kind: Kind, watches: Watches, settings: Settings) -> None:
        self.kind = kind
        self.published: dict[str, Published] = {}
        self.retired: dict[str, Published] = {}  # their `retire-on` has passed
        self.unpublishable: dict[str, str] = {}  # by name, why a labelled object is not published
        self.is_ready = False  # every object of the first list has been reconciled
        self.changed: Signal[[str]] = Signal()  # a name was published, changed or withdrawn
        self.status_changed: Signal[[]] = Signal()  # `is_ready`, or the informer's error
        self.touched: Signal[[]] = Signal()  # any object changed, a private one too
        self.live = LiveRead(kind.plural, self._read_live)
        self.controller = Controller(
            "catalog", self._reconcile, log.bind(kind=kind.name), on_result=self._on_result
        )
        self._client, self._settings = watches.client, settings
        self._sources: dict[str, Json] = {}  # the objects with the public label, as last reconciled
        self._offers: dict[Policy, Offer] = {}
        self._ready_since = 0.0
        # When names were withdrawn, and their uids; oldest first.
        self._gone: dict[str, tuple[float, str]] = {}
        # By name and cached version, when a live read first disagreed with the cache.
        self._behind: dict[tuple[str, str | None], float] = {}
        # Aliases need the names of private classes. Private objects of other kinds are not read.
        collection = Collection(kind.plural, kind.paths, {} if kind.is_storage_class else _PUBLIC_ONLY)
        self.informer = watches.start(
            collection, _project, lambda name, _: self.controller.queue.add_now(name), self._on_status
        )
        telemetry.PUBLISHED.labels(kind.name).set_function(self.published.__len__)

    @property
    def has_been_read(self) -> bool:
        return self.is_ready or self.informer.is_absent

    def now(self) -> float:
        """Unix time, checked against the clock of super's apiserver."""
        return self._client.now()

    async def until_answered(self) -> None:
        await self.status_changed.until(lambda: self.is_ready or self.informer.error is not None)

    async def until_ready(self) -> None:
        await self.status_changed.until(lambda: self.is_ready)

    def offer(self, policy: Policy) -> Offer:
        if (offer := self._offers.get(policy)) is None:
            uncopyable = {name: source for name in self.unpublishable if (source := self._supported(name))}
            offer = Offer(self.kind, policy, dict(self.published), uncopyable, dict(self.retired))
            self._offers[policy] = offer
        return offer

    def update_settings(self, settings: Settings) -> None:
        old, self._settings = self._settings, settings
        self._offers.clear()  # of policies that may be gone
        if settings.drop_metadata != old.drop_metadata:
            for name in self._sources:
                self.controller.queue.add_now(name)

    def unpublished_since(self, name: str) -> float | None:
        """On the monotonic clock. None while it is published, even if no policy offers it."""
        return None if name in self.published else self._gone.get(name, (self._ready_since, ""))[0]

    def withdrawal_delay_left(self, name: str) -> float:
        since = self.unpublished_since(name) or time.monotonic()
        return max(since + self._settings.withdraw_delay - time.monotonic(), 0.0)

    def last_uid(self, name: str) -> str | None:
        """Of the object of this name, or of one that was withdrawn within `withdrawDelay`."""
        source = self.informer.items.get(name)
        return source["metadata"]["uid"] if source else self._gone.get(name, (0, None))[1]

    def owns(self, name: str, uid: str) -> bool:
        """Whether this object is super's own. No copy has the uid of its source."""
        source = self.informer.items.get(name)
        return source is not None and source["metadata"]["uid"] == uid

    async def confirms(self, name: str, believed: Published | None, since: float) -> bool:
        """Whether a read of super begun after `since` shows that `believed` is what this name publishes."""
        live = await self._recent_read(since)
        return live is not None and self._agrees(live, name) and believed is self.published.get(name)

    async def is_behind(self, name: str, believed: Published | None, since: float) -> bool:
        """Whether `believed` is known to be out of date. A slow or failing super gives False."""
        with contextlib.suppress(TimeoutError):
            live = await asyncio.wait_for(self._recent_read(since), timings.LIVE_READ_PATIENCE)
            if live is not None and not self._agrees(live, name):
                return True
        return believed is not self.published.get(name)

    async def live_offer(self, policy: Policy, since: float) -> Offer | None:
        """The offer by a read of super begun after `since`, or None if that failed."""
        if (live := await self.live.since(since)) is None:
            return None
        if all(self._agrees(live, name) for name in live.keys() | self._sources.keys()):
            return self.offer(policy)
        published, uncopyable, retired = dict[str, Published](), dict[str, Json](), dict[str, Published]()
        for name, source in live.items():
            if self._agrees(live, name):
                item = self.published.get(name) or self.retired.get(name)
            else:
                item = self._publish(source)[0]
            if item:
                (retired if item.is_retired(time.time()) else published)[name] = item
            elif not self.kind.why_unpublishable(source):
                uncopyable[name] = source
        return Offer(self.kind, policy, published, uncopyable, retired)

    async def _reconcile(self, name: str) -> Result:
        if name == _DATES:
            return self._check_dates()
        if name == _END_OF_LIST:
            if not self.is_ready:
                self.is_ready, self._ready_since = True, time.monotonic()
                self.status_changed.fire()
        elif (source := self._public(self.informer.items.get(name))) or name in self._sources:
            await self._take_in(name, source)
        self.touched.fire()
        return None

    def _check_dates(self) -> Result:
        """Queue the classes whose `retire-on` has come, or is ahead again since the clock was set back."""
        dates = []
        for name, item in (self.published | self.retired).items():
            if name not in self._table_for(item):
                self.controller.queue.add(name)
            if item.retire_on is not None:
                dates.append(item.retire_on - time.time() + 0.01)
        return RequeueAfter(min([timings.CLOCK_RECHECK, *(n for n in dates if n > 0)])) if dates else None

    def _table_for(self, item: Published) -> dict[str, Published]:
        return self.retired if item.is_retired(time.time()) else self.published

    async def _take_in(self, name: str, source: Json | None) -> None:
        item, why_not = self._publish(source) if source else (None, None)
        if item and item == self._table_for(item).get(name):
            return
        before = self._supported(name)
        for table in (self._sources, self.published, self.retired, self.unpublishable, self._gone):
            table.pop(name, None)
        if source:
            self._sources[name] = source
        if why_not:
            self.unpublishable[name] = why_not
        if item:
            self._table_for(item)[name] = item
            if item.retire_on is not None:
                self.controller.queue.add(_DATES)
        elif before and not self._supported(name):
            self._note_gone(name, before["metadata"]["uid"])
        self._offers.clear()
        await self.changed.fire_gradually(name)

    def _supported(self, name: str) -> Json | None:
        """The object with the public label, unless the rules of its kind forbid publishing it."""
        source = self._sources.get(name)
        return None if source is None or self.kind.why_unpublishable(source) else source

    def _publish(self, source: Json) -> tuple[Published | None, str | None]:
        item = copies.publish(self.kind, source, self._settings.drop_metadata)
        why = copies.why_uncopyable(self.kind, item) if item else self.kind.why_unpublishable(source)
        return None if why else item, why

    def _note_gone(self, name: str, uid: str) -> None:
        now = time.monotonic()
        self._gone[name] = (now, uid)
        while now - self._gone[oldest := next(iter(self._gone))][0] > self._settings.withdraw_delay:
            del self._gone[oldest]

    def _on_result(self, name: str, failure: Failure | None) -> None:
        """Tenants see the failure in `controller.failures`, and leave their copies alone meanwhile."""
        if failure is None or failure.in_a_row == 1:
            self.changed.fire(name)

    def _on_status(self) -> None:
        if self.informer.was_listed:
            self.controller.queue.add(_END_OF_LIST)
        self.status_changed.fire()

    def _public(self, source: Json | None) -> Json | None:
        return source if source and copies.asks_to_be_published(self.kind, source) else None

    def _agrees(self, live: Mapping[str, Json], name: str) -> bool:
        """Whether a live read has the version that was last reconciled."""
        return _version(live.get(name)) == _version(self._sources.get(name))

    async def _recent_read(self, since: float) -> Mapping[str, Json] | None:
        return await self.live.since(max(since, time.monotonic() - timings.LIVE_READ_MAX_AGE))

    async def _read_live(self) -> Mapping[str, Json]:
        live: dict[str, Json] = {}

        def take(obj: Json) -> None:
            if source := self._public(_project(obj)):
                live[objects.name_of(source)] = source

        await read_all(self._client, Collection(self.kind.plural, (), _PUBLIC_ONLY), self.informer.path, take)
        self._restart_lagging_watch(live)
        return live

    def _restart_lagging_watch(self, live: Mapping[str, Json]) -> None:
        """Relist if the cache has disagreed with fresh reads for longer than `WATCH_LAG`."""
        now, cached = time.monotonic(), self.informer.items
        names = live.keys() | self._sources.keys()
        watched = ((name, _version(self._public(cached.get(name)))) for name in names)
        self._behind = {
            (name, version): self._behind.get((name, version), now)
            for name, version in watched
            if version != _version(live.get(name))
        }
        if now - min(self._behind.values(), default=now) > timings.WATCH_LAG:
            self._behind.clear()
            self.informer.relist()


def _version(source: Json | None) -> str | None:
    return str(source["metadata"]["resourceVersion"]) if source else None
