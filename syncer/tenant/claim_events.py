"""Keeps the Events on a tenant's claims: each is written once, and refreshed while its cause lasts."""

import functools
import time
from collections.abc import Iterable, Sequence

from syncer.kube.client import Json
from syncer.kube.events import Event, EventWriter
from syncer.rules import objects
from syncer.rules.claims import Finding
from syncer.rules.stalls import Stall
from syncer.runtime import timings
from syncer.runtime.ratelimit import TokenBucket
from syncer.tenant.context import Tenant


class ClaimEvents:
    """It remembers only hashes and times, by the key of a claim."""

    def __init__(self, tenant: Tenant) -> None:
        self._tenant, self._writer = tenant, EventWriter(tenant.client)
        self._pace = TokenBucket(burst=200, per_second=50)
        self._emitted: dict[str, tuple[int, float]] = {}  # the lasting Events, and when to refresh them
        self._first_seen: dict[str, tuple[int, float]] = {}  # a stall whose beginning no object records

    def forget(self, key: str) -> None:
        self._emitted.pop(key, None)
        self._first_seen.pop(key, None)

    def due_in(self, key: str, stall: Stall | None) -> float:
        """The seconds until this stall is to be reported; 0 if it is due, or if there is none."""
        gist, first_seen = self._first_seen.pop(key, (None, 0.0))
        if stall is None or not stall.patience:
            return 0.0
        if stall.since is not None:
            return max(stall.since + stall.patience - time.time(), 0.0)
        if gist != _gist([stall.finding]):
            first_seen = time.monotonic()
        self._first_seen[key] = (_gist([stall.finding]), first_seen)
        return max(first_seen + stall.patience - time.monotonic(), 0.0)

    async def keep(self, key: str, uid: str, lasting: Sequence[Finding]) -> float | None:
        """Returns the seconds until these Events need refreshing, if there are any."""
        emitted, due = self._emitted.pop(key, (None, 0.0))
        if not lasting:
            return None
        if emitted != _gist(lasting) or time.monotonic() >= due:
            due = await self.emit(key, uid, lasting) + time.monotonic()
        self._emitted[key] = (_gist(lasting), due)
        return due - time.monotonic()

    async def emit(self, key: str, uid: str, findings: Iterable[Finding]) -> float:
        """Returns the seconds for which these Events will last."""
        namespace, _, name = key.partition("/")
        about = objects.reference("v1", "PersistentVolumeClaim", name, uid, namespace)
        lasts = timings.EVENT_REFRESH
        for finding in findings:
            await self._pace.take()
            build = functools.partial(_event, about, finding)
            created, refresh_in = await self._writer.ensure(about, finding.reason, finding.topic, build)
            if created:
                self._tenant.note_decision(created)
            lasts = min(lasts, refresh_in)
        return lasts


def _gist(findings: Iterable[Finding]) -> int:
    return hash(tuple((finding.reason, finding.topic) for finding in findings))


def _event(about: Json, finding: Finding) -> Event:
    return Event(about, finding.type, finding.reason, finding.message(), finding.topic)
