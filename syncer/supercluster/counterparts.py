"""Watches counterparts (the claims that platforms create in super for tenants' claims) and their Events."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import structlog

from syncer.kube.client import Client, Json
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection
from syncer.rules.claims.counterparts import Counterpart, Phase, Report, about_provisioning, about_resize
from syncer.rules.claims.findings import Claim
from syncer.rules.objects import annotations
from syncer.runtime.signals import Signal
from syncer.supercluster.platforms.base import ClaimOrigin, is_forbidden
from syncer.supercluster.roster import Roster

_CLAIMS = Collection("claims", ("/api/v1/persistentvolumeclaims",))
_EVENTS = Collection(
    "events", ("/api/v1/events",), {"fieldSelector": "involvedObject.kind=PersistentVolumeClaim"}
)
_HANDED_OVER = "volume.kubernetes.io/storage-provisioner"  # set once the provisioner is asked for a volume
log = structlog.get_logger()


class _Waiting(NamedTuple):
    """A claim that waits for its volume, or for its volume to grow."""

    uid: str
    counterpart: Counterpart
    origins: tuple[ClaimOrigin, ...]


class _Bound(NamedTuple):
    """A bound claim with no resize under way. Most are, so to save memory its origins are kept as hashes."""

    size: int
    origins: tuple[int, ...]


class Counterparts:
    def __init__(self, client: Client, roster: Roster) -> None:
        self.status_changed: Signal[[]] = Signal()  # super's claims have become known, or unknown
        self._roster = roster
        self._needed = asyncio.Event()
        self._listeners: dict[str, Callable[[str], None]] = {}  # by claim scope
        self._claims = Informer(client, _CLAIMS, self._project, self._claim_changed, self._report_access)
        self._events = Informer(client, _EVENTS, Report.of_event, self._event_changed, self._report_access)
        self._by_origin: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._by_uid: dict[str, _Waiting] = {}
        self._bound_sizes: dict[int, int] = {}  # by the hash of an origin
        self._events_by_uid: dict[str, set[str]] = defaultdict(set)
        self._status = (False, False, True)
        self._reported = False

    @property
    def _is_readable(self) -> bool:
        return self._claims.is_readable and self._events.is_readable

    async def run(self) -> None:
        """Super's claims are many, so they are read only once there is a tenant that could have some."""
        await self._needed.wait()
        with self._roster.changed.connected(self._report_access):
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._claims.run())
                tasks.create_task(self._events.run())

    @contextlib.contextmanager
    def following(self, claim_scope: str, listener: Callable[[str], None]) -> Iterator[None]:
        """`listener` gets the key of each claim in that tenant whose waiting counterpart has changed."""
        self._listeners[claim_scope] = listener
        self._needed.set()
        try:
            yield
        finally:
            if self._listeners.get(claim_scope) is listener:
                del self._listeners[claim_scope]

    def find(self, claim_scope: str, key: str, uid: str) -> Counterpart | None:
        """The counterpart of a tenant's claim. None means unknown, which is not `Phase.MISSING`."""
        if not self._is_readable:
            return None
        mine = (ClaimOrigin(claim_scope, key, uid), ClaimOrigin(claim_scope, key, None))
        for claim in map(self._claims.items.get, self._by_origin.get((claim_scope, key), ())):
            if isinstance(claim, _Waiting) and any(origin in mine for origin in claim.origins):
                return self._with_events(claim) if self._has_one_owner(claim) else None
        for origin in mine:
            if (size := self._bound_sizes.get(hash(origin))) is not None:
                return Counterpart(Phase.BOUND, size)
        return Counterpart(Phase.MISSING) if self._claims.is_current else None

    def is_waiting(self, claim_scope: str, key: str) -> bool:
        return (claim_scope, key) in self._by_origin

    def _has_one_owner(self, claim: _Waiting) -> bool:
        """If its metadata names two tenants, one name is forged, and we cannot tell which."""
        if len(claim.origins) > 1 and self._roster.has_unread_source:
            return False
        return sum(origin.claim_scope in self._roster.claim_scopes for origin in claim.origins) == 1

    def _with_events(self, claim: _Waiting) -> Counterpart:
        events = filter(None, map(self._events.items.get, self._events_by_uid.get(claim.uid, ())))
        found = claim.counterpart
        is_pending = found.phase is Phase.PENDING
        report = about_provisioning(events) if is_pending else about_resize(events, found.report)
        return found._replace(report=report)

    def _project(self, obj: Json) -> _Waiting | _Bound | None:
        origins = tuple(filter(None, (platform.origin_of(obj) for platform in self._roster.platforms)))
        if not origins or (claim := Claim.of(obj)) is None or claim.is_deleting:
            return None
        if claim.pending:
            has_pod = claim.has_pod or _HANDED_OVER in annotations(obj)
            found = Counterpart(
                Phase.PENDING, claim.size, claim.created, has_pod, bool(claim.volume), None, claim.class_name
            )
        elif claim.capacity < claim.size:
            found = Counterpart(Phase.RESIZING, claim.size, report=Report.of_conditions(obj))
        else:
            return _Bound(claim.size, tuple(map(hash, origins)))
        return _Waiting(claim.uid, found, origins)

    def _claim_changed(self, key: str, old: _Waiting | _Bound | None) -> None:
        if isinstance(old, _Bound):
            for digest in old.origins:
                self._bound_sizes.pop(digest, None)
        elif old:
            self._by_uid.pop(old.uid, None)
            for origin in old.origins:
                _discard(self._by_origin, origin[:2], key)
            self._notify(old)
        if isinstance(new := self._claims.items.get(key), _Bound):
            self._bound_sizes.update(dict.fromkeys(new.origins, new.size))
        elif new:
            self._by_uid[new.uid] = new
            for origin in new.origins:
                self._by_origin[origin[:2]].add(key)
            self._notify(new)

    def _event_changed(self, key: str, old: Report | None) -> None:
        if old:
            _discard(self._events_by_uid, old.claim_uid, key)
        if new := self._events.items.get(key):
            self._events_by_uid[new.claim_uid].add(key)
            self._notify(self._by_uid.get(new.claim_uid))

    def _notify(self, claim: _Waiting | None) -> None:
        for origin in claim.origins if claim else ():
            if listener := self._listeners.get(origin.claim_scope):
                listener(origin.key)

    def _report_access(self) -> None:
        failing = self._claims if self._claims.error else self._events
        if is_forbidden(failing) and not self._reported:
            self._reported = True
            log.warning(
                "ProvisioningStalled is off: claims and Events in super are not readable",
                error=str(failing.error),
            )
        if self._is_readable:
            self._reported = False
        status = (self._is_readable, self._claims.is_current, self._roster.has_unread_source)
        if status != self._status:
            self._status = status
            self.status_changed.fire()


def _discard(index: dict[Any, set[str]], entry: object, key: str) -> None:
    index[entry].discard(key)
    if not index[entry]:
        del index[entry]
