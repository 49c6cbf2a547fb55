"""Writes the Events of a tenant's claims. They have their own queue, so that thousands delay none on a class.

A claim's diagnosis is one Event, whose name depends only on the claim. So it is rewritten as the facts
change, even by a later process, and never stands beside an older one. A notice is an Event of its own, and
is written once.
"""

import itertools
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from syncer.kube.errors import ApiError, KubeError
from syncer.kube.events import COMPONENT, Event, EventWriter
from syncer.kube.listing import Collection, read_all
from syncer.rules import objects
from syncer.rules.claims import diagnosis, notices
from syncer.rules.claims.claim import Claim, reference
from syncer.rules.claims.facts import Diagnosis, Facts
from syncer.rules.objects import Json
from syncer.rules.text import Notice
from syncer.runtime import timings
from syncer.runtime.controller import Failure, RequeueAfter, Result
from syncer.runtime.ratelimit import TokenBucket
from syncer.runtime.scheduler import Priority
from syncer.runtime.tasks import TimeSlice
from syncer.tenant.cache import MAX_OBJECTS, Cache
from syncer.tenant.context import Tenant
from syncer.tenant.usage import MAX_CLAIMS

_NOTICES, _INHERITED = "notices", "inherited"  # keys that no claim has, since they have no namespace
_NOTICES_AT_ONCE = 25  # then diagnoses get their turn
_OURS = Collection(
    "Events of claims",
    ("/api/v1/events",),
    {"fieldSelector": f"involvedObject.kind=PersistentVolumeClaim,source={COMPONENT}"},
    limit=4 * MAX_CLAIMS,
    is_bulky=True,
)


class _Shown(NamedTuple):
    uid: str
    diagnosis: Diagnosis
    has_ended: bool = False
    is_reported: bool = False  # it was logged, because its Event could not be written


class _NoticeEvent(Event):
    @property
    def name(self) -> str:
        return Event(*self)._replace(reason=notices.EVENT_OF[self.reason]).name


class ClaimEvents:
    def __init__(self, tenant: Tenant, claims: Mapping[str, Claim], recheck: Callable[[str], None]) -> None:
        """`recheck` gets each claim that has an earlier process's diagnosis, and none of ours."""
        self._tenant, self._writer = tenant, EventWriter(tenant.client)
        self._claims, self._recheck = claims, recheck
        self.controller = tenant.controller(
            "events",
            self._reconcile,
            Priority.LOW,
            debounce=timings.DEBOUNCE,
            failure_message="cannot write an Event",
            on_result=self._on_result,
        )
        self._shown: dict[str, _Shown] = {}
        self._inherited: dict[str, str] = {}  # the reasons of the diagnoses that an earlier process wrote
        self._notices: dict[tuple[str, str], tuple[str, Notice]] = {}  # by key and Event, with the uid
        self._pace = TokenBucket(burst=200, per_second=50)

    def show(self, key: str, uid: str, found: Diagnosis | None) -> None:
        earlier = self._shown.get(key)
        if found and (not earlier or earlier.diagnosis != found):
            self._shown[key] = _Shown(uid, found)
            self._inherited.pop(key, None)
            self.controller.queue.add(key)
        elif not found and earlier and not earlier.has_ended:
            self._end(key, uid, earlier.diagnosis.reason)

    def find_inherited(self) -> None:
        """Looks for an earlier process's diagnoses, whose trouble may have ended while no daemon ran."""
        if self._claims:
            self.controller.queue.add(_INHERITED)

    def end_inherited(self, key: str, uid: str) -> None:
        """The claim is known to have no trouble."""
        if reason := self._inherited.pop(key, None):
            self._end(key, uid, reason)

    def _end(self, key: str, uid: str, reason: str) -> None:
        self._shown[key] = _Shown(uid, diagnosis.ended(reason), has_ended=True)
        self.controller.queue.add(key)

    def notify(self, key: str, uid: str, notice: Notice) -> None:
        self._notices[key, notices.EVENT_OF[notice.reason]] = (uid, notice)
        self.controller.queue.add(_NOTICES)

    def forget(self, key: str) -> None:
        """The claim has gone."""
        self._shown.pop(key, None)
        self._inherited.pop(key, None)
        for reason in notices.EVENT_OF.values():
            self._notices.pop((key, reason), None)
        self.controller.forget(key)

    async def _reconcile(self, key: str) -> Result:
        if key == _NOTICES:
            await self._send_notices()
            return None
        if key == _INHERITED:
            await self._read_inherited()
            return None
        if key not in self._shown:
            return None
        await self._pace.take()
        if (shown := self._shown.get(key)) is None:
            return None
        event = _event(key, shown)
        if shown.has_ended:
            is_new, refresh_in = await self._writer.rewrite(event), None
            if self._shown.get(key) is shown:
                del self._shown[key]
        else:
            is_new, refresh_in = await self._writer.ensure(event, exactly=True)
        if is_new and not shown.is_reported:
            self._tenant.note_decision(event)
        return RequeueAfter(refresh_in) if refresh_in and key in self._shown else None

    async def _read_inherited(self) -> None:
        def take(event: Json) -> None:
            about, reason = event["involvedObject"], event.get("reason", "")[:64]
            key = f"{about.get('namespace')}/{about.get('name')}"
            if (claim := self._claims.get(key)) is None or key in self._shown:
                return
            if objects.name_of(event) == name_of_diagnosis(key, claim) and reason != diagnosis.RESOLVED:
                self._inherited[key] = reason
                self._recheck(key)

        try:
            await read_all(self._tenant.client, _OURS, _OURS.paths[0], take)
        except KubeError as error:
            self._tenant.log.info(
                "cannot list claims' Events, so old ones are left to expire", error=str(error)
            )

    async def _send_notices(self) -> None:
        """The newest first, so that a new claim does not wait behind the thousands on a deprecated class."""
        for key, reason in list(itertools.islice(reversed(self._notices), _NOTICES_AT_ONCE)):
            await self._pace.take()
            if unsent := self._notices.get((key, reason)):
                await self._send_notice(key, *unsent)
                if self._notices.get((key, reason)) is unsent:
                    del self._notices[key, reason]
        if self._notices:
            self.controller.queue.add_after(_NOTICES, 0)

    async def _send_notice(self, key: str, uid: str, notice: Notice) -> None:
        event = _NoticeEvent(reference(key, uid), *notice)
        try:
            is_new, _ = await self._writer.ensure(event, exactly=True)
        except ApiError as error:
            if error.status not in (403, 404):  # a namespace that takes no Events must not stop the rest
                raise
            self._tenant.log.warning("cannot write an Event", name=key, error=str(error))
            return
        if is_new:
            self._tenant.note_decision(event)

    def _on_result(self, key: str, failure: Failure | None) -> None:
        shown = self._shown.get(key)
        if failure and failure.is_lasting and shown and not shown.is_reported:
            self._shown[key] = shown._replace(is_reported=True)
            self._tenant.note_decision(_event(key, shown))


class Notices:
    """Finds the claims that are owed a notice: new ones, and those whose class retires or is removed."""

    def __init__(self, classes: Cache, events: ClaimEvents, facts: Callable[[str], Facts | None]) -> None:
        self._classes, self._events, self._facts = classes, events, facts
        self._removed: set[str] = set()  # the classes removed since the last sweep
        self._retirements: dict[str, str] = {}  # by class: what its claims have been told

    def class_removed(self, name: str) -> None:
        if len(self._removed) < MAX_OBJECTS:
            self._removed.add(name)

    def is_outdated(self) -> bool:
        """Whether a class has come or gone in super that claims here keep a retiring copy of."""
        return any(
            notices.retirement_of(self._classes.available(), name) != told
            for name, told in self._retirements.items()
            if name not in self._classes.catalog.published
        )

    def claim_changed(self, key: str, old: Claim | None, claim: Claim, *, is_first_list: bool) -> None:
        """`old` is None for a claim that has just been seen. One that is bound by then is not new."""
        is_young = not is_first_list and time.time() - claim.created < timings.NEW_CLAIM
        may_surprise = old is None and notices.may_surprise(claim) and (is_young or claim.pending)
        is_retiring = claim.class_name in self._retirements and (
            not old or (old.class_name, old.pending) != (claim.class_name, claim.pending)
        )
        if not (may_surprise or is_retiring) or (facts := self._facts(key)) is None:
            return
        for notice in notices.surprises(facts) if may_surprise else ():
            self._events.notify(key, claim.uid, notice)
        if is_retiring and (deprecation := notices.about_retirement(facts)):
            self._events.notify(key, claim.uid, deprecation)

    async def sweep(self, claims: Mapping[str, Claim]) -> None:
        available = self._classes.available()
        removed, self._removed = set(filter(available.lacks, self._removed)), set()
        found = ((name, notices.retirement_of(available, name)) for name in self._classes.observed)
        before, self._retirements = self._retirements, {name: text for name, text in found if text}
        changed = removed | {name for name, _ in self._retirements.items() - before.items()}
        one_copy: dict[Notice, Notice] = {}
        time_slice = TimeSlice()
        for key in [key for key, claim in claims.items() if claim.class_name in changed] if changed else ():
            facts = self._facts(key)
            if facts and (notice := notices.about_retirement(facts, was_removed=facts.name in removed)):
                self._events.notify(key, facts.claim.uid, one_copy.setdefault(notice, notice))
            await time_slice.yield_if_used()


def name_of_diagnosis(key: str, claim: Claim) -> str:
    """The name of the Event that holds the claim's diagnosis."""
    return Event(reference(key, claim.uid), "", "", "", topic=None).name


def _event(key: str, shown: _Shown) -> Event:
    found = shown.diagnosis
    return Event(reference(key, shown.uid), found.type, found.reason, found.message, topic=None)
