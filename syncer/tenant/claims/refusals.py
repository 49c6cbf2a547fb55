"""Tells a tenant's claim that super refused its counterpart.

Every replica runs this, since only the one that answered knows. It keeps nothing for long: a platform goes
on trying to create the counterpart, and each refusal sees to the Event again.
"""

import re
from typing import NamedTuple

from syncer.kube.client import Json, core
from syncer.kube.errors import parsing
from syncer.kube.events import Event, EventWriter
from syncer.kube.listing import Collection, read_all
from syncer.rules import enforcement as say
from syncer.rules import objects
from syncer.rules.admission import CLAIM
from syncer.rules.claims.findings import Claim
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


class Refusal(NamedTuple):
    origin: ClaimOrigin
    class_name: str | None  # None if it was another tenant's policy that refused it
    is_certain: bool  # if not, the counterpart has two platforms' marks, and may be another tenant's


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
        self._waiting: dict[str, Refusal] = {}
        self._pace = TokenBucket(burst=100, per_second=20)

    def add(self, refusal: Refusal) -> None:
        if len(self._waiting) < _MOST_WAITING:
            self._waiting[refusal.origin.key] = refusal
            self.controller.queue.add(refusal.origin.key)

    async def _reconcile(self, key: str) -> None:
        if (refusal := self._waiting.get(key)) is None:
            return
        await self._pace.take()
        if found := await self._read(key):
            await self._explain(key, found, refusal)
        if self._waiting[key] is refusal:
            del self._waiting[key]

    async def _read(self, key: str) -> Json | None:
        """By a list, since the least credential for a tenant may not get claims."""
        namespace, _, name = key.partition("/")
        if not (_NAME.fullmatch(namespace) and _NAME.fullmatch(name)):  # forged marks can hold any text
            return None
        found: list[Json] = []
        by_name = Collection("claims of one name", (), {"fieldSelector": f"metadata.name={name}"}, limit=1)
        await read_all(self._tenant.client, by_name, core("persistentvolumeclaims", namespace), found.append)
        return next(iter(found), None)

    async def _explain(self, key: str, found: Json, refusal: Refusal) -> None:
        with parsing():
            claim, has_marks = Claim.of(found), is_reflected(found)
        if claim is None or refusal.origin.uid not in (None, claim.uid):
            return
        if not refusal.is_certain:
            if not has_marks:  # the author is the tenant whose own claim has a platform's marks already
                return
            if refusal.class_name:
                self._tenant.status.refused.fire(refusal.class_name)
        namespace, _, name = key.partition("/")
        about = objects.reference("v1", CLAIM, name, claim.uid, namespace)
        event = Event(about, *say.refusal_notice(self._classes.available(), claim, refusal.class_name))
        was_created, _refresh_in = await self._writer.ensure(event)
        if was_created:
            self._tenant.note_decision(event)

    def _on_result(self, key: str, failure: Failure | None) -> None:
        if failure and failure.is_lasting:  # the platform's next try brings it back
            del self._waiting[key]
            self.controller.forget(key)
