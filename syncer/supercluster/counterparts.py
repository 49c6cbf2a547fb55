"""Watches counterparts (the claims that platforms create in super for tenants' claims) and their Events."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Self

import structlog

from syncer.kube.client import Client, Json
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection
from syncer.rules import objects
from syncer.rules.claims.claim import Claim, class_of, interned
from syncer.rules.claims.counterparts import Counterpart, Phase, Report, about_provisioning, about_resize
from syncer.rules.enforcement import OwningPod
from syncer.runtime.retry import Retryable
from syncer.runtime.signals import Signal
from syncer.supercluster.platforms.base import NAME_CUT, ClaimOrigin, is_forbidden
from syncer.supercluster.roster import Roster

_CLAIMS = Collection("claims", ("/api/v1/persistentvolumeclaims",))
_EVENTS = Collection(
    "events", ("/api/v1/events",), {"fieldSelector": "involvedObject.kind=PersistentVolumeClaim"}
)
log = structlog.get_logger()


class Volume(NamedTuple):
    """What the audit of `claims: enforce` needs of a claim in super."""

    claim_scopes: tuple[str, ...]  # by its own marks
    pod: OwningPod | None  # while it exists, its marks count instead: the claim's came from a template
    class_name: str
    attributes_class: str
    is_bound: bool

    @classmethod
    def of(cls, claim: Json, origins: Iterable[ClaimOrigin]) -> Self | None:
        """None for a claim that cannot be a tenant's."""
        pod = OwningPod.of(claim)
        scopes = tuple(origin.claim_scope for origin in origins)
        if not (pod or scopes):
            return None
        class_name = (class_of(claim) or "")[:NAME_CUT]
        attributes_class = claim["spec"].get("volumeAttributesClassName") or ""
        is_bound = objects.dig(claim, "status.phase") == "Bound"
        return interned(cls(scopes, pod, class_name, attributes_class, is_bound))


class _Origin(NamedTuple):
    """A `ClaimOrigin`, in less memory."""

    claim_scope: str
    key: str
    uid_hash: int | None


class _Entry(NamedTuple):
    volume: Volume | None
    origins: tuple[_Origin, ...]
    counterpart: Counterpart | None  # None while it is being deleted
    uid: str = ""  # only while it waits, since only then do its Events matter


class Counterparts:
    def __init__(self, client: Client, roster: Roster) -> None:
        self.status_changed: Signal[[]] = Signal()  # super's claims have become known, or unknown
        self.volumes_changed: Signal[[]] = Signal()  # what `volumes` or `claims_error` gives
        self._roster = roster
        self._needed = asyncio.Event()
        self._listeners: dict[str, Callable[[str], None]] = {}  # by claim scope
        self._claims = Informer(client, _CLAIMS, self._project, self._claim_changed, self._claims_answered)
        self._events = Informer(client, _EVENTS, Report.of_event, self._event_changed, self._report_access)
        # The keys in super, by claim scope and then by the key in the tenant.
        self._by_origin: dict[str, dict[str, tuple[str, ...]]] = {}
        self._by_uid: dict[str, _Entry] = {}
        self._events_by_uid: dict[str, set[str]] = defaultdict(set)
        self._status: tuple[bool, ...] = ()
        self._reported = False

    @property
    def has_answered(self) -> bool:
        return self._claims.has_answered and self._events.has_answered

    @property
    def is_forbidden(self) -> bool:
        return is_forbidden(self._claims) or is_forbidden(self._events)

    @property
    def claims_error(self) -> Retryable | None:
        return self._claims.error

    @property
    def _is_readable(self) -> bool:
        return self._claims.is_readable and self._events.is_readable

    def need(self) -> None:
        """Starts the watches. Super's claims are many, so they are not read until somebody needs them."""
        self._needed.set()

    async def run(self) -> None:
        await self._needed.wait()
        with self._roster.changed.connected(self._report_access):
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._claims.run())
                tasks.create_task(self._events.run())

    @contextlib.contextmanager
    def following(self, claim_scope: str, listener: Callable[[str], None]) -> Iterator[None]:
        """`listener` gets the key of each claim in that tenant whose counterpart has changed."""
        self._listeners[claim_scope] = listener
        self.need()
        try:
            yield
        finally:
            if self._listeners.get(claim_scope) is listener:
                del self._listeners[claim_scope]

    def volumes(self) -> Iterator[tuple[str, Volume]] | None:
        """With their keys in super. None while super's claims cannot be read."""
        if not self._claims.is_readable:
            return None
        return ((key, entry.volume) for key, entry in self._claims.items.items() if entry.volume)

    def find(self, claim_scope: str, key: str, uid: str) -> Counterpart | None:
        """The counterpart of a tenant's claim. None means unknown, which is not `Phase.MISSING`."""
        if not self._is_readable:
            return None
        by_uid, by_name = (claim_scope, key, hash(uid)), (claim_scope, key, None)
        entries = [self._claims.items[each] for each in self._by_origin.get(claim_scope, {}).get(key, ())]
        for entry in entries:
            if entry.counterpart and (by_uid in entry.origins or by_name in entry.origins):
                return self._with_events(entry.counterpart, entry.uid) if self._has_one_owner(entry) else None
        if not self._claims.is_current:
            return None
        is_taken = any(not each.counterpart and by_uid not in each.origins for each in entries)
        return Counterpart(Phase.MISSING, name_is_taken=is_taken)

    def _has_one_owner(self, entry: _Entry) -> bool:
        """If its metadata names two tenants, one name is forged, and we cannot tell which."""
        if len(entry.origins) > 1 and self._roster.has_unread_source:
            return False
        return sum(origin.claim_scope in self._roster.claim_scopes for origin in entry.origins) == 1

    def _with_events(self, found: Counterpart, uid: str) -> Counterpart:
        if found.phase in (Phase.BOUND, Phase.LOST):
            return found
        events = filter(None, map(self._events.items.get, self._events_by_uid.get(uid, ())))
        is_pending = found.phase is Phase.PENDING
        report = about_provisioning(events) if is_pending else about_resize(events, found.report)
        return found._replace(report=report)

    def _project(self, obj: Json) -> _Entry | None:
        marked = list(filter(None, (platform.origin_of(obj) for platform in self._roster.platforms)))
        volume = Volume.of(obj, marked)
        if not marked:
            return _Entry(volume, (), None) if volume else None
        origins = tuple(
            _Origin(interned(scope), key, None if uid is None else hash(uid)) for scope, key, uid in marked
        )
        if (claim := Claim.of(obj)) is None or claim.is_deleting:
            return _Entry(volume, origins, None)
        if (found := Counterpart.of(obj, claim)).phase is Phase.BOUND:
            return _Entry(volume, origins, interned(found))
        return _Entry(volume, origins, found, claim.uid)

    def _claim_changed(self, key: str, old: _Entry | None) -> None:
        new = self._claims.items.get(key)
        if old:
            self._by_uid.pop(old.uid, None)
            for scope, claim, _ in old.origins:
                claims = self._by_origin[scope]
                if others := tuple(each for each in claims.pop(claim) if each != key):
                    claims[claim] = others
                elif not claims:
                    del self._by_origin[scope]
        if new:
            if new.uid:
                self._by_uid[new.uid] = new
            for scope, claim, _ in new.origins:
                claims = self._by_origin.setdefault(scope, {})
                claims[claim] = (*claims.get(claim, ()), key)
        self._notify(old)
        self._notify(new)
        if (old and old.volume) != (new and new.volume):
            self.volumes_changed.fire()

    def _event_changed(self, key: str, old: Report | None) -> None:
        if old:
            self._events_by_uid[old.claim_uid].discard(key)
            if not self._events_by_uid[old.claim_uid]:
                del self._events_by_uid[old.claim_uid]
        if new := self._events.items.get(key):
            self._events_by_uid[new.claim_uid].add(key)
        if report := new or old:
            self._notify(self._by_uid.get(report.claim_uid))

    def _notify(self, entry: _Entry | None) -> None:
        """Silent while super is unreadable: `status_changed` ends that, and covers every claim."""
        for origin in entry.origins if entry and self._is_readable else ():
            if listener := self._listeners.get(origin.claim_scope):
                listener(origin.key)

    def _claims_answered(self) -> None:
        self._report_access()
        self.volumes_changed.fire()

    def _report_access(self) -> None:
        if self.is_forbidden and not self._reported:
            self._reported = True
            log.warning(
                "ProvisioningStalled is off: claims and Events in super are not readable",
                error=str(self._claims.error or self._events.error),
            )
        if self._is_readable:
            self._reported = False
        status = (
            self.has_answered,
            self.is_forbidden,
            self._is_readable,
            self._claims.is_current,
            self._roster.has_unread_source,
        )
        if status != self._status:
            self._status = status
            self.status_changed.fire()
