"""Writes the Events of a tenant's claims. They have their own queue, so that thousands delay none on a class.

A claim's diagnosis is one Event, whose name depends only on the claim. So it is rewritten as the facts
change, even by a later process, and never stands beside an older one.
"""

import itertools
from collections.abc import Callable, Mapping
from typing import NamedTuple

from syncer.kube.client import core
from syncer.kube.errors import ApiError, KubeError
from syncer.kube.events import COMPONENT, Event, EventWriter
from syncer.kube.listing import Collection, read_all
from syncer.rules import objects
from syncer.rules.claims import diagnosis, notices
from syncer.rules.claims.claim import Claim
from syncer.rules.claims.facts import Diagnosis
from syncer.rules.objects import Json
from syncer.rules.text import Notice
from syncer.runtime import timings
from syncer.runtime.controller import Failure, RequeueAfter, Result
from syncer.runtime.ratelimit import TokenBucket
from syncer.runtime.scheduler import Priority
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
    is_reported: bool = False  # the log has it, although the cluster will not take its Event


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
        elif not found and earlier and not earlier.has_ended:
            self._shown[key] = _Shown(uid, diagnosis.ended(earlier.diagnosis.reason), has_ended=True)
        else:
            return
        self.controller.queue.add(key)

    def find_inherited(self) -> None:
        """A trouble may have ended while no daemon ran."""
        if self._claims:
            self.controller.queue.add(_INHERITED)

    def end_inherited(self, key: str, uid: str) -> None:
        """The claim is known to have no trouble."""
        if reason := self._inherited.pop(key, None):
            self._shown[key] = _Shown(uid, diagnosis.ended(reason), has_ended=True)
            self.controller.queue.add(key)

    def notify(self, key: str, uid: str, notice: Notice) -> None:
        self._notices[key, notices.EVENT_OF[notice.reason]] = (uid, notice)
        self.controller.queue.add(_NOTICES)

    async def read(self, key: str, claim: Claim) -> Json | None:
        """The Event with the claim's diagnosis, as the cluster has it."""
        return await self._tenant.client.get(core("events", key.partition("/")[0]), _name(key, claim))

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
            if objects.name_of(event) == _name(key, claim) and reason != diagnosis.RESOLVED:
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
        event = _NoticeEvent(_about(key, uid), *notice)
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


def _about(key: str, uid: str) -> Json:
    namespace, _, name = key.partition("/")
    return objects.reference("v1", "PersistentVolumeClaim", name, uid, namespace)


def _name(key: str, claim: Claim) -> str:
    return Event(_about(key, claim.uid), "", "", "", None).name


def _event(key: str, shown: _Shown) -> Event:
    found = shown.diagnosis
    return Event(_about(key, shown.uid), found.type, found.reason, found.message, None)
