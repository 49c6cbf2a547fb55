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
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection
from syncer.rules import objects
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
    has_consumer: bool
    origins: tuple[ClaimOrigin, ...]


class ProvisioningEvent(NamedTuple):
    is_warning: bool
    time: float
    reason: str
    message: str
    claim_uid: str


class Stall(NamedTuple):
    created: float
    consumer_since: float | None  # since when it is known to wait for its provisioner, not for a pod
    remark: ProvisioningEvent | None  # the latest Warning, or else the latest word on the wait


def _seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


def _remark(event: Json) -> ProvisioningEvent | None:
    is_warning = event.get("type") == "Warning"
    if not is_warning and event.get("reason") != "ExternalProvisioning":
        return None
    stamp = event.get("lastTimestamp") or event.get("eventTime") or event["metadata"]["creationTimestamp"]
    uid = event["involvedObject"].get("uid", "")
    return ProvisioningEvent(
        is_warning, _seconds(stamp), event.get("reason", ""), event.get("message", "")[:1024], uid
    )


class Counterparts:
    def __init__(self, client: Client, roster: Roster) -> None:
        self._roster = roster
        self._needed = asyncio.Event()
        self._listeners: dict[str, Callable[[str], None]] = {}  # by claim_scope
        self._claims = Informer(client, _CLAIMS, self._project, self._claim_changed, self._report_access)
        self._remarks = Informer(client, _EVENTS, _remark, self._remark_changed, self._report_access)
        self._by_origin: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._by_uid: dict[str, _Waiting] = {}
        self._remarks_by_uid: dict[str, set[str]] = defaultdict(set)
        self._consumer_since: dict[str, float] = {}
        self._reported = False

    async def run(self) -> None:
        """Super's claims are many, so they are read only once there is a tenant that could have some."""
        await self._needed.wait()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._claims.run())
            tasks.create_task(self._remarks.run())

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

    def stall_of(self, claim_scope: str, key: str, uid: str) -> Stall | None:
        if not (self._claims.is_current and self._remarks.is_current):
            return None
        for key_in_super in self._by_origin.get((claim_scope, key), ()):
            claim = self._claims.items[key_in_super]
            # If it reads as two tenants' claim, one reading is forged, and we cannot tell which.
            origins = [origin for origin in claim.origins if origin.claim_scope in self._roster.claim_scopes]
            if len(origins) == 1 and origins[0].uid in (None, uid):
                remarks = [self._remarks.items[event] for event in self._remarks_by_uid.get(claim.uid, ())]
                if claim.has_consumer or remarks:
                    self._consumer_since.setdefault(claim.uid, time.time())
                return Stall(claim.created, self._consumer_since.get(claim.uid), max(remarks, default=None))
        return None

    def is_waiting(self, claim_scope: str, key: str) -> bool:
        return (claim_scope, key) in self._by_origin

    def _project(self, claim: Json) -> _Waiting | None:
        pending = objects.dig(claim, "status.phase") == "Pending" and not objects.is_deleting(claim)
        origins = tuple(filter(None, (platform.origin_of(claim) for platform in self._roster.platforms)))
        if not pending or not origins or claim["spec"].get("volumeName") or claim["spec"].get("selector"):
            return None
        metadata, has_consumer = (
            claim["metadata"],
            any(key in objects.annotations(claim) for key in _HANDED_OVER),
        )
        return _Waiting(metadata["uid"], _seconds(metadata["creationTimestamp"]), has_consumer, origins)

    def _claim_changed(self, key: str, old: _Waiting | None) -> None:
        new = self._claims.items.get(key)
        if old:
            del self._by_uid[old.uid]
            if not new or new.uid != old.uid:
                self._consumer_since.pop(old.uid, None)
            for origin in old.origins:
                _discard(self._by_origin, origin[:2], key)
        if new:
            self._by_uid[new.uid] = new
            for origin in new.origins:
                self._by_origin[origin[:2]].add(key)
        self._announce(new or old)

    def _remark_changed(self, key: str, old: ProvisioningEvent | None) -> None:
        if old:
            _discard(self._remarks_by_uid, old.claim_uid, key)
        if new := self._remarks.items.get(key):
            self._remarks_by_uid[new.claim_uid].add(key)
            self._announce(self._by_uid.get(new.claim_uid))

    def _announce(self, claim: _Waiting | None) -> None:
        for origin in claim.origins if claim else ():
            if listener := self._listeners.get(origin.claim_scope):
                listener(origin.key)

    def _report_access(self) -> None:
        error = self._claims.error or self._remarks.error
        if error and error.status == 403 and not self._reported:
            self._reported = True
            log.warning(
                "ProvisioningStalled is off: claims and Events in super are not readable", error=str(error)
            )
        if self._claims.is_current and self._remarks.is_current:
            self._reported = False
            for claim in self._claims.items.values():
                self._announce(claim)


def _discard(index: dict[Any, set[str]], entry: object, key: str) -> None:
    index[entry].discard(key)
    if not index[entry]:
        del index[entry]
