"""Tenants' claims as super has them, and what super says of those that wait."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

import structlog

from syncer.kube.client import Client, Json
from syncer.kube.errors import ApiError
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection
from syncer.rules import objects
from syncer.rules.stalls import Counterpart, ProvisioningEvent
from syncer.source.platforms.base import ClaimOrigin
from syncer.source.roster import Roster

_CLAIMS = Collection("claims", ("/api/v1/persistentvolumeclaims",))
_EVENTS = Collection(
    "events", ("/api/v1/events",), {"fieldSelector": "involvedObject.kind=PersistentVolumeClaim"}
)
_HANDED_OVER = ("volume.kubernetes.io/selected-node", "volume.kubernetes.io/storage-provisioner")
log = structlog.get_logger()


class _Waiting(NamedTuple):
    uid: str
    created: float
    has_pod: bool
    origins: tuple[ClaimOrigin, ...]


def _seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


def _project_event(event: Json) -> ProvisioningEvent | None:
    is_warning = event.get("type") == "Warning"
    if not is_warning and event.get("reason") != "ExternalProvisioning":
        return None
    stamp = event.get("lastTimestamp") or event.get("eventTime") or event["metadata"]["creationTimestamp"]
    uid = event["involvedObject"].get("uid", "")[:64]
    return ProvisioningEvent(
        is_warning, _seconds(stamp), event.get("reason", "")[:128], event.get("message", "")[:1024], uid
    )


class Counterparts:
    def __init__(self, client: Client, roster: Roster) -> None:
        self._roster = roster
        self._needed = asyncio.Event()
        self._listeners: dict[str, Callable[[str], None]] = {}  # by claim scope
        self._claims = Informer(client, _CLAIMS, self._project, self._claim_changed, self._report_access)
        self._events = Informer(client, _EVENTS, _project_event, self._event_changed, self._report_access)
        self._by_origin: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._by_uid: dict[str, _Waiting] = {}
        self._events_by_uid: dict[str, set[str]] = defaultdict(set)
        self._has_pod_since: dict[str, float] = {}
        self._reported = False

    async def run(self) -> None:
        """Super's claims are many, so they are read only once there is a tenant that could have some."""
        await self._needed.wait()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._claims.run())
            tasks.create_task(self._events.run())

    @contextlib.contextmanager
    def following(self, claim_scope: str, listener: Callable[[str], None]) -> Iterator[None]:
        """`listener` gets the key of each claim in that tenant of which there may be news."""
        self._listeners[claim_scope] = listener
        self._needed.set()
        try:
            yield
        finally:
            if self._listeners.get(claim_scope) is listener:
                del self._listeners[claim_scope]

    def find(self, claim_scope: str, key: str, uid: str) -> Counterpart | None:
        """The counterpart of a tenant's claim, if it is waiting."""
        if not (self._claims.is_readable and self._events.is_readable):
            return None
        for claim in filter(None, map(self._claims.items.get, self._by_origin.get((claim_scope, key), ()))):
            # If it reads as two tenants' claim, one reading is forged, and we cannot tell which.
            origins = [origin for origin in claim.origins if origin.claim_scope in self._roster.claim_scopes]
            if len(origins) == 1 and origins[0].uid in (None, uid):
                events = list(
                    filter(None, map(self._events.items.get, self._events_by_uid.get(claim.uid, ())))
                )
                if claim.has_pod or events:
                    self._has_pod_since.setdefault(claim.uid, time.time())
                return Counterpart(
                    claim.created, self._has_pod_since.get(claim.uid), max(events, default=None)
                )
        return None

    def is_waiting(self, claim_scope: str, key: str) -> bool:
        return (claim_scope, key) in self._by_origin

    def _project(self, claim: Json) -> _Waiting | None:
        pending = objects.dig(claim, "status.phase") == "Pending" and not objects.is_deleting(claim)
        origins = tuple(filter(None, (platform.origin_of(claim) for platform in self._roster.platforms)))
        if not pending or not origins or claim["spec"].get("volumeName") or claim["spec"].get("selector"):
            return None
        metadata, has_pod = (
            claim["metadata"],
            any(key in objects.annotations(claim) for key in _HANDED_OVER),
        )
        return _Waiting(metadata["uid"], _seconds(metadata["creationTimestamp"]), has_pod, origins)

    def _claim_changed(self, key: str, old: _Waiting | None) -> None:
        new = self._claims.items.get(key)
        if old:
            self._by_uid.pop(old.uid, None)
            if not new or new.uid != old.uid:
                self._has_pod_since.pop(old.uid, None)
            for origin in old.origins:
                _discard(self._by_origin, origin[:2], key)
        if new:
            self._by_uid[new.uid] = new
            for origin in new.origins:
                self._by_origin[origin[:2]].add(key)
        self._notify(new or old)

    def _event_changed(self, key: str, old: ProvisioningEvent | None) -> None:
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
        error = self._claims.error or self._events.error
        if isinstance(error, ApiError) and error.status == 403 and not self._reported:
            self._reported = True
            log.warning(
                "ProvisioningStalled is off: claims and Events in super are not readable", error=str(error)
            )
        if self._claims.is_readable and self._events.is_readable:
            self._reported = False
            for claim in self._claims.items.values():
                self._notify(claim)


def _discard(index: dict[Any, set[str]], entry: object, key: str) -> None:
    index[entry].discard(key)
    if not index[entry]:
        del index[entry]
