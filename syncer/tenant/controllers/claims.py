"""Explains a tenant's claims with Events on the claims themselves. It never changes one."""

import contextlib
import functools
import time
from collections.abc import Iterable

from syncer.kube.client import Json
from syncer.kube.errors import ApiError, OverLimit
from syncer.kube.events import Event, EventWriter
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection
from syncer.rules import claims, objects, stalls
from syncer.rules.claims import Claim, Finding
from syncer.rules.offer import AvailableClasses
from syncer.rules.status import Condition, Type
from syncer.runtime import timings
from syncer.runtime.controller import Failure, RequeueAfter, Result
from syncer.runtime.ratelimit import TokenBucket
from syncer.runtime.scheduler import Priority
from syncer.runtime.tasks import scoped_tasks
from syncer.source.catalog import Catalog
from syncer.source.counterparts import Counterparts
from syncer.tenant.cache import MAX_OBJECTS, Cache, Entry
from syncer.tenant.context import Tenant
from syncer.tenant.record import Record

MAX_CLAIMS = 50_000
CLAIMS = Collection("claims", ("/api/v1/persistentvolumeclaims",), limit=MAX_CLAIMS, is_bulky=True)
_SWEEP = ""  # the key for queueing the claims that a change of classes concerns; no claim has it
_LOGGED_AFTER = 3  # failures in a row


class ClaimController:
    def __init__(
        self, tenant: Tenant, catalog: Catalog, classes: Cache, record: Record, counterparts: Counterparts
    ) -> None:
        self._tenant, self._catalog, self._classes, self._record = tenant, catalog, classes, record
        self._counterparts, self._scope = counterparts, tenant.registration.claim_scope
        self._controller = tenant.controller(
            "claims", self._reconcile, Priority.LOW, on_result=self._on_result
        )
        self._queue, self._writer = self._controller.queue, EventWriter(tenant.client)
        self._pace = TokenBucket(burst=200, per_second=50)
        self._informer = Informer(
            tenant.client,
            CLAIMS,
            Claim.of,
            self._claim_changed,
            self._list_status_changed,
            log=tenant.log,
            watch_seconds=timings.LONG_WATCH,
            scheduler=tenant.scheduler,
            priority=Priority.LOW,
        )
        # For the next sweep: the class names that have come or gone, or None for every claim.
        self._changed_classes: set[str | None] | None = None
        self._removed_classes: set[str] = set()
        self._new: set[str] = set()  # claims that are owed `claims.surprises`
        self._orphaned: set[str] = set()  # claims that are owed ClassWithdrawn
        self._emitted: dict[
            str, tuple[int, float]
        ] = {}  # a hash of the lasting Events, and when they are due

    async def run(self) -> None:
        with contextlib.ExitStack() as stack:
            stack.callback(self._tenant.usage.reset)
            stack.enter_context(self._record.class_removed.connected(self._class_removed))
            stack.enter_context(self._tenant.changed.connected(self._tenant_changed))
            stack.enter_context(self._catalog.changed.connected(self._class_changed))
            stack.enter_context(self._classes.changed.connected(self._class_changed_in_tenant))
            if self._scope:
                stack.enter_context(self._counterparts.following(self._scope, self._queue.add))
            async with scoped_tasks() as tasks:
                tasks.create_task(self._informer.run())
                await self._controller.run()

    def _class_changed_in_tenant(self, name: str, old: Entry | None) -> None:
        new = self._classes.get(name)
        if old is None or new is None or old.found.is_default != new.found.is_default:
            self._class_changed(name)

    def _class_removed(self, name: str) -> None:
        if len(self._removed_classes) < MAX_OBJECTS:
            self._removed_classes.add(name)
        self._class_changed(name)

    def _class_changed(self, name: str) -> None:
        if self._changed_classes is not None:
            self._changed_classes |= {name, None}  # None is the class of the claims that need a default
            if len(self._changed_classes) > MAX_OBJECTS:
                self._changed_classes = None
        self._queue.add_after(_SWEEP, timings.CLAIM_SETTLE)

    def _tenant_changed(self) -> None:
        self._sweep_all()
        if self._informer.error:
            self._informer.relist()

    def _sweep_all(self) -> None:
        self._changed_classes = None
        self._queue.add_after(_SWEEP, timings.CLAIM_SETTLE)

    def _claim_changed(self, key: str, old: Claim | None) -> None:
        claim = self._informer.items.get(key)
        self._tenant.usage.replace(old, claim)
        if old and (claim is None or old.uid != claim.uid):
            self._new.discard(key)
            self._orphaned.discard(key)
            self._emitted.pop(key, None)
            self._controller.forget(key)
        if claim is None:
            return
        was_listed = self._informer.was_listed  # the claims of the first list are left to one sweep
        # A claim that is bound at the first list is old news, however young.
        is_new = (old is None or old.uid != claim.uid) and (claim.pending or was_listed)
        if is_new and claims.may_surprise(claim) and time.time() - claim.created < timings.NEW_CLAIM:
            self._new.add(key)
        if was_listed:
            self._queue.add_after(key, timings.CLAIM_SETTLE)

    def _list_status_changed(self) -> None:
        error, status = self._informer.error, self._tenant.status
        status.set_defect("claims", error)
        self._tenant.usage.set_known(self._informer.is_current)
        if error is None:
            self._sweep_all()
            status.set_condition(Type.CLAIMS_EXPLAINED, "claims", None)
        elif isinstance(error, OverLimit):
            status.set_condition(Type.CLAIMS_EXPLAINED, "claims", Condition("OverLimit", str(error)))
        elif self._informer.is_readable or (isinstance(error, ApiError) and error.status == 403):
            self._sweep_all()
            status.set_condition(Type.CLAIMS_EXPLAINED, "claims", Condition("Unreadable", str(error)))

    async def _reconcile(self, key: str) -> Result:
        await self._classes.until_readable()
        if not self._informer.is_readable:  # a sweep follows the next list
            return None
        available = self._classes.available(self._catalog.offer(self._tenant.policy))
        if key == _SWEEP:
            self._sweep(available)
            return None
        claim = self._informer.items.get(key)
        return await self._explain(key, claim, available) if claim else None

    def _sweep(self, available: AvailableClasses) -> None:
        changed, self._changed_classes = self._changed_classes, set()
        removed, self._removed_classes = set(filter(available.lacks, self._removed_classes)), set()
        for key, claim in self._informer.items.items():
            if changed is not None and claim.class_name not in changed:
                continue
            if claim.class_name in removed and (claim.has_volume or not claim.pending):
                self._orphaned.add(key)
            is_owed = key in self._orphaned or key in self._new
            if is_owed or claim.pending or (self._scope and self._counterparts.is_waiting(self._scope, key)):
                self._queue.add(key)

    async def _explain(self, key: str, claim: Claim, available: AvailableClasses) -> Result:
        if key in self._new:
            await self._emit(key, claim, claims.surprises(claim, available))
            self._new.discard(key)
        if key in self._orphaned:
            await self._emit(key, claim, [claims.withdrawn(claim.class_name or "", available)])
            self._orphaned.discard(key)
        counterpart = self._counterparts.find(self._scope, key, claim.uid) if self._scope else None
        stall = stalls.judge(claim, counterpart, available, time.time())
        lasting = [*claims.problems(claim, available), *filter(None, [stall.finding])]
        reasons = [finding.reason for finding in lasting]
        self._tenant.log.debug(
            "decided", controller="claims", key=key, saw=claim, in_super=counterpart, found=reasons
        )
        waits = [stall.due - time.time()] if stall.due else []
        if lasting:
            waits.append(await self._keep_emitted(key, claim, lasting))
        else:
            self._emitted.pop(key, None)
        return RequeueAfter(min(waits) + 0.01) if waits and key in self._informer.items else None

    async def _keep_emitted(self, key: str, claim: Claim, lasting: list[Finding]) -> float:
        """Returns the seconds until these Events need refreshing."""
        gist = hash(tuple((finding.reason, finding.topic) for finding in lasting))
        emitted, due = self._emitted.get(key, (None, 0.0))
        if emitted != gist or time.monotonic() >= due:
            due = await self._emit(key, claim, lasting) + time.monotonic()
            if (now := self._informer.items.get(key)) and now.uid == claim.uid:
                self._emitted[key] = (gist, due)
        return due - time.monotonic()

    async def _emit(self, key: str, claim: Claim, findings: Iterable[Finding]) -> float:
        namespace, _, name = key.partition("/")
        about = objects.reference("v1", "PersistentVolumeClaim", name, claim.uid, namespace)
        lasts = timings.EVENT_REFRESH
        for finding in findings:
            await self._pace.take()
            build = functools.partial(_event, about, finding)
            created, refresh_in = await self._writer.ensure(about, finding.reason, finding.topic, build)
            if created:
                self._tenant.note_decision(created)
            lasts = min(lasts, refresh_in)
        return lasts

    def _on_result(self, key: str, failure: Failure | None) -> None:
        if failure and failure.in_a_row == _LOGGED_AFTER:
            self._tenant.log.warning("cannot write an Event", name=key, error=str(failure.error))


def _event(about: Json, finding: Finding) -> Event:
    return Event(about, finding.type, finding.reason, finding.message(), finding.topic)
