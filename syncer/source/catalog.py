"""What super publishes of one kind."""

import time
from collections.abc import Mapping

from syncer import telemetry
from syncer.kube.client import Json
from syncer.kube.listing import Collection, read_all
from syncer.kube.signals import Signal
from syncer.rules import copies, objects
from syncer.rules.copies import Published
from syncer.rules.kinds import STORAGE_CLASS, Kind
from syncer.rules.offer import Offer
from syncer.rules.policy import Policy
from syncer.settings import Settings
from syncer.source.live import LiveRead
from syncer.source.watches import Watches

_PUBLIC_ONLY = {"labelSelector": f"{objects.PUBLIC}=true"}
_CONFIRMATION_LASTS = 1.0
_WATCH_MAY_LAG = 2.0


class Catalog:
    def __init__(self, kind: Kind, watches: Watches, settings: Settings) -> None:
        self.kind = kind
        self.published: dict[str, Published] = {}
        self.changed: Signal[[str]] = Signal()  # a name was published, changed or withdrawn
        self.touched: Signal[[]] = Signal()  # anything happened, to private objects or to the watch too
        self.live = LiveRead(kind.plural, self._read_live)
        self._client, self._settings = watches.client, settings
        self._offers: dict[Policy, Offer] = {}
        self._first_listed: float | None = None
        self._gone: dict[str, float] = {}  # recently withdrawn names, oldest first
        self._behind: dict[tuple[str, str | None], float] = {}
        # Aliases need the names of private classes. Of other kinds, private objects are none of our business.
        collection = Collection(kind.plural, kind.paths, {} if kind is STORAGE_CLASS else _PUBLIC_ONLY)
        self.informer = watches.start(collection, objects.slim, self._on_change, self._on_status)
        telemetry.PUBLISHED.labels(kind.name).set_function(self.published.__len__)

    @property
    def has_been_read(self) -> bool:
        return self.informer.was_listed or self.informer.is_absent

    async def once_answered(self) -> None:
        await self.touched.until(lambda: self.informer.has_answered)

    async def once_listed(self) -> None:
        await self.touched.until(lambda: self.informer.was_listed)

    def offer(self, policy: Policy) -> Offer:
        if (offer := self._offers.get(policy)) is None:
            offer = self._offers[policy] = Offer(self.kind, policy, dict(self.published))
        return offer

    def lingers_for(self, name: str) -> float:
        """Seconds until copies of this name may go. A class that a policy stops offering gets no delay."""
        if name in self.published:
            return 0.0
        now = time.monotonic()
        since = self._gone.get(name, self._first_listed or now)
        return max(since + self._settings.withdraw_delay - now, 0.0)

    async def confirms(self, name: str, believed: Published | None, since: float) -> bool:
        """Whether live super, read after `since`, says of this name what the caller believes."""
        live = await self.live.since(max(since, time.monotonic() - _CONFIRMATION_LASTS))
        return live is not None and _version(live.get(name)) == _version(believed) == _version(
            self.published.get(name)
        )

    def _on_status(self) -> None:
        if self.informer.was_listed and self._first_listed is None:
            self._first_listed = time.monotonic()
        self.touched.fire()

    def _on_change(self, name: str, _: Json | None) -> None:
        source = self.informer.items.get(name)
        before = self.published.pop(name, None)
        if source and (item := copies.publish(self.kind, source, self._settings.drop_metadata)):
            self.published[name] = item
            self._gone.pop(name, None)
        elif before:
            now = self._gone[name] = time.monotonic()
            while (
                self._gone
                and now - self._gone[oldest := next(iter(self._gone))] > self._settings.withdraw_delay
            ):
                del self._gone[oldest]
        if before or name in self.published:
            self._offers.clear()
            self.changed.fire(name)
        self.touched.fire()

    async def _read_live(self) -> Mapping[str, Published]:
        live: dict[str, Published] = {}

        def take(source: Json) -> None:
            item = self.published.get(source["metadata"]["name"])
            if _version(item) != source["metadata"]["resourceVersion"]:
                item = copies.publish(self.kind, objects.slim(source), self._settings.drop_metadata)
            if item:
                live[item.name] = item

        await read_all(self._client, Collection(self.kind.plural, (), _PUBLIC_ONLY), self.informer.path, take)
        self._notice_dead_watch(live)
        return live

    def _notice_dead_watch(self, live: Mapping[str, Published]) -> None:
        now = time.monotonic()
        cached = ((name, _version(self.published.get(name))) for name in live.keys() | self.published.keys())
        self._behind = {
            (name, version): self._behind.get((name, version), now)
            for name, version in cached
            if version != _version(live.get(name))
        }
        if now - min(self._behind.values(), default=now) > _WATCH_MAY_LAG:
            self._behind.clear()
            self.informer.relist()


def _version(item: Published | None) -> str | None:
    return str(item.source["metadata"]["resourceVersion"]) if item else None
