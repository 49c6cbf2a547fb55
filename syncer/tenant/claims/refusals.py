"""Tells a tenant's claim or pod that super refused its counterpart.

Every replica runs this, since only the one that answered knows. It keeps nothing for long: a platform goes
on trying to create the counterpart, and each refusal sees to the Event again.
"""

import re
from typing import NamedTuple

from syncer.kube.client import Json, core
from syncer.kube.errors import parsing
from syncer.kube.events import Event, EventWriter
from syncer.kube.listing import Collection, read_all
from syncer.rules.admission import CLAIM
from syncer.rules.claims import notices
from syncer.rules.claims.claim import POD, Claim, reference
from syncer.rules.enforcement import Requested
from syncer.runtime.controller import Failure
from syncer.runtime.ratelimit import TokenBucket
from syncer.runtime.scheduler import Priority
from syncer.settings import OBJECT_NAME
from syncer.supercluster.platforms import is_reflected
from syncer.supercluster.platforms.base import ClaimOrigin
from syncer.tenant.cache import Cache
from syncer.tenant.context import Tenant

_NAME = re.compile(OBJECT_NAME)
_MOST_WAITING = 1000


class SuperRefusal(NamedTuple):
    origin: ClaimOrigin
    what: Requested | None  # None if it was another tenant's policy that refused it
    is_certain: bool  # if not, the counterpart has two platforms' marks, and may be another tenant's

    @property
    def of_pod(self) -> Requested | None:
        """What an ephemeral volume asked for, if `origin` is a pod."""
        return self.what if self.what and self.what.volume else None


class RefusalController:
    def __init__(self, tenant: Tenant, classes: Cache) -> None:
        self._tenant, self._classes, self._writer = tenant, classes, EventWriter(tenant.client)
        self.controller = tenant.controller(
            "refusals",
            self._reconcile,
            Priority.LOW,
            failure_message="cannot write an Event",
            on_result=self._on_result,
        )
        self._waiting: dict[str, SuperRefusal] = {}
        self._counted: dict[int, None] = {}  # hashes of the refusals that count as demand, oldest first
        self._pace = TokenBucket(burst=100, per_second=20)

    def add(self, refusal: SuperRefusal) -> None:
        if len(self._waiting) < _MOST_WAITING:
            key = f"{POD if refusal.of_pod else CLAIM} {refusal.origin.key}"
            self._waiting[key] = refusal
            self.controller.queue.add(key)

    async def _reconcile(self, key: str) -> None:
        if (refusal := self._waiting.get(key)) is None:
            return
        await self._pace.take()
        namespace, _, name = refusal.origin.key.partition("/")
        if _NAME.fullmatch(namespace) and _NAME.fullmatch(name):  # forged marks can hold any text
            if what := refusal.of_pod:
                self._count(refusal)
                await self._explain_pod(refusal.origin, what)
            elif found := await self._read_claim(namespace, name):
                await self._explain_claim(found, refusal)
            elif refusal.is_certain:
                self._count(refusal)
        if self._waiting[key] is refusal:
            del self._waiting[key]

    async def _read_claim(self, namespace: str, name: str) -> Json | None:
        """By a list, since the least credential for a tenant may not get claims."""
        found: list[Json] = []
        by_name = Collection("claims of one name", (), {"fieldSelector": f"metadata.name={name}"}, limit=1)
        await read_all(self._tenant.client, by_name, core("persistentvolumeclaims", namespace), found.append)
        return next(iter(found), None)

    async def _explain_claim(self, found: Json, refusal: SuperRefusal) -> None:
        with parsing():
            claim, has_marks = Claim.of(found), is_reflected(found)
        if claim is None or refusal.origin.uid not in (None, claim.uid):
            return
        # Of two tenants that a counterpart names, its author is the one whose own claim has forged marks.
        if not (refusal.is_certain or has_marks):
            return
        available, what = self._classes.available(), refusal.what
        refused_class = what.name if what and what.kind == self._classes.kind.name else None
        is_named = refused_class is not None and refused_class == claim.class_name
        if not (is_named and available.lacks(claim.class_name or "")):  # the status counts such claims itself
            self._count(refusal)
        event = Event(
            reference(refusal.origin.key, claim.uid), *notices.refusal_notice(available, claim, what)
        )
        lacks_default = refused_class and claim.class_name is None and not available.has_default
        if claim.pending and (is_named or lacks_default):
            event = event._replace(topic=None)  # the leader's diagnosis says the same, in this one Event
        await self._ensure(event)

    def _count(self, refusal: SuperRefusal) -> None:
        """Once for each claim or pod, however often its platform tries."""
        what, identity = refusal.what, hash(refusal)
        if what and what.kind == self._classes.kind.name and identity not in self._counted:
            self._counted[identity] = None
            if len(self._counted) > _MOST_WAITING:
                del self._counted[next(iter(self._counted))]
            self._tenant.status.refused.fire(what.name)

    async def _explain_pod(self, origin: ClaimOrigin, what: Requested) -> None:
        if not (uid := origin.uid):  # `kubectl describe` needs it
            namespace, _, name = origin.key.partition("/")
            if (pod := await self._tenant.client.get(core("pods", namespace), name)) is None:
                return
            with parsing():
                uid = pod["metadata"]["uid"][:64]
        notice = notices.pod_refusal_notice(self._classes.available(), what)
        await self._ensure(Event(reference(origin.key, uid, POD), *notice))

    async def _ensure(self, event: Event) -> None:
        was_created, _refresh_in = await self._writer.ensure(event)
        if was_created:
            self._tenant.note_decision(event)

    def _on_result(self, key: str, failure: Failure | None) -> None:
        if failure and failure.is_lasting:  # the platform's next try brings it back
            del self._waiting[key]
            self.controller.forget(key)
