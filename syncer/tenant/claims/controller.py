"""Keeps one diagnosis for each of a tenant's claims, and hands it to the claim's Event and to the status."""

import contextlib
import time
from collections import Counter
from typing import NamedTuple

from syncer.kube.errors import ApiError, OverLimit
from syncer.kube.informer import Informer
from syncer.rules.claims import diagnosis
from syncer.rules.claims.claim import STATEFUL_SET, Claim, Maker, interned
from syncer.rules.claims.counterparts import Counterpart, Phase
from syncer.rules.claims.facts import Diagnosis, Facts
from syncer.rules.status.conditions import Condition, Type
from syncer.runtime import timings
from syncer.runtime.controller import RequeueAfter, Result
from syncer.runtime.scheduler import Priority
from syncer.runtime.tasks import TimeSlice, scoped_tasks
from syncer.supercluster.counterparts import Counterparts
from syncer.supercluster.quotas import Quotas
from syncer.tenant.cache import Cache, Entry
from syncer.tenant.claims.events import ClaimEvents, Notices
from syncer.tenant.claims.retries import Retries
from syncer.tenant.claims.stateful_sets import StatefulSets
from syncer.tenant.context import Tenant
from syncer.tenant.reporting.record import Record
from syncer.tenant.usage import CLAIMS

# Keys that no claim has, since they have no namespace.
_ALL = "all"  # after a list, here or in super
_WAITING = "waiting"  # after a change of classes, quotas or policy


class _Wait(NamedTuple):
    """What was last seen of a claim that is not settled."""

    claim: Claim
    saw_super: bool
    stage: int  # a hash of its cause, phase and size. Patience starts again when that changes
    began: float
    maker: Maker | None  # its StatefulSet, once that has been looked up
    silent_provisioner: str = ""  # of the diagnosis that it shows


class ClaimController:
    def __init__(
        self, tenant: Tenant, classes: Cache, record: Record, counterparts: Counterparts, quotas: Quotas
    ) -> None:
        self._tenant, self._classes = tenant, classes
        self._counterparts, self._quotas, self._scope = counterparts, quotas, tenant.registration.claim_scope
        self._controller = controller = tenant.controller(
            "claims", self._reconcile, Priority.LOW, first_pass=self._has_seen_all
        )
        controller.watch(classes.catalog.changed, _WAITING, after=timings.CLAIM_SETTLE)
        controller.watch(classes.catalog.touched, self._private_class_changed, after=timings.CLAIM_SETTLE)
        controller.watch(classes.changed, self._class_changed, after=timings.CLAIM_SETTLE)
        controller.watch(classes.drivers.changed, _WAITING, after=timings.CLAIM_SETTLE)
        controller.watch(record.class_removed, self._class_removed, after=timings.CLAIM_SETTLE)
        controller.watch(tenant.changed, self._tenant_changed, after=timings.CLAIM_SETTLE)
        if self._scope:
            controller.watch(counterparts.status_changed, _ALL, after=timings.CLAIM_SETTLE)
            controller.watch(quotas.changed, self._quota_changed, after=timings.QUOTA_SETTLE)
        self._queue = controller.queue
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
        self._events = ClaimEvents(tenant, self._informer.items, self._queue.add)
        self._notices = Notices(classes, self._events, self._facts)
        self._retries = Retries(tenant, quotas)
        self._stateful_sets = StatefulSets(tenant)
        self._waits: dict[str, _Wait] = {}
        self._silent_provisioners: Counter[str] = Counter()  # of `_waits`
        self._started, self._has_swept = time.time(), False

    async def run(self) -> None:
        with contextlib.ExitStack() as stack:
            stack.callback(self._tenant.usage.reset)
            if self._scope:
                stack.enter_context(self._counterparts.following(self._scope, self._queue.add))
            async with scoped_tasks() as tasks:
                tasks.create_task(self._informer.run())
                tasks.create_task(self._events.controller.run())
                await self._controller.run()

    def _facts(self, key: str) -> Facts | None:
        """None for a claim that is gone, or is being deleted."""
        if (claim := self._informer.items.get(key)) is None or claim.is_deleting:
            return None
        if (wait := self._waits.get(key)) and wait.maker:
            claim = claim._replace(maker=wait.maker)
        found = self._counterpart(key, claim)
        where = self._tenant.registration.claim_namespaces, key.partition("/")[0]
        limits, sizes = self._quotas.limits(*where), self._quotas.size_range(*where)
        class_in_super = self._classes.catalog.informer.items.get(found.class_name or "") if found else None
        available = self._classes.available()
        return Facts(key, claim, available, limits, sizes, found, class_in_super, self._silent_provisioners)

    def _counterpart(self, key: str, claim: Claim) -> Counterpart | None:
        found = self._counterparts.find(self._scope, key, claim.uid) if self._scope else None
        if found is None or found.size >= claim.size:
            return found
        if not self._tenant.registration.claim_namespaces:  # it may be where we do not look for it
            return None if found.phase is Phase.MISSING else found
        return found if self._quotas.is_known else None  # a quota may be what keeps it out

    def _class_changed(self, name: str, old: Entry | None) -> list[str]:
        new = self._classes.get(name)
        return [] if old and new and old.found == new.found else [_WAITING]

    def _private_class_changed(self) -> list[str]:
        return [_WAITING] if self._notices.is_outdated() else []

    def _class_removed(self, name: str) -> list[str]:
        self._notices.class_removed(name)
        return [_WAITING]

    def _tenant_changed(self) -> list[str]:
        if self._informer.error:  # the new credentials may be allowed to list
            self._informer.relist()
        return [_ALL]

    def _quota_changed(self, namespace: str | None) -> list[str]:
        if (where := self._tenant.registration.claim_namespaces) is None:
            return []
        if namespace is None:  # quotas have become known, or unknown
            return [_ALL]
        return [_WAITING] if where.may_include(namespace) else []

    def _claim_changed(self, key: str, old: Claim | None) -> None:
        claim = self._informer.items.get(key)
        self._tenant.usage.replace(old, claim)
        if old and (claim is None or claim.is_deleting or old.uid != claim.uid):
            self._events.forget(key)
            self._controller.forget(key)
            self._end_wait(key)
            old = None
        if claim:
            self._notices.claim_changed(key, old, claim, is_first_list=not self._informer.was_listed)
            if self._informer.was_listed:  # the first list is left to one sweep
                self._queue.add_after(key, timings.CLAIM_SETTLE)

    def _list_status_changed(self) -> None:
        error, status = self._informer.error, self._tenant.status
        status.set_defect("claims", error)
        self._tenant.usage.set_status(
            has_answered=True, is_readable=self._informer.is_readable, is_current=self._informer.is_current
        )
        self._queue.add_after(_ALL, timings.CLAIM_SETTLE)
        if error is None:
            status.set_condition(Type.CLAIMS_EXPLAINED, "claims", None)
        elif isinstance(error, OverLimit):
            status.set_condition(Type.CLAIMS_EXPLAINED, "claims", Condition("OverLimit", str(error)))
        elif self._informer.is_readable or (isinstance(error, ApiError) and error.status == 403):
            status.set_condition(Type.CLAIMS_EXPLAINED, "claims", Condition("Unreadable", str(error)))

    def _has_seen_all(self) -> bool:
        return self._has_swept or (self._informer.has_answered and not self._informer.is_readable)

    def _super_has_answered(self) -> bool:
        """A diagnosis made before that would needlessly replace the one that an earlier leader wrote."""
        has_quotas = self._tenant.registration.claim_namespaces is None or self._quotas.has_answered
        return not self._scope or (self._counterparts.has_answered and has_quotas)

    async def _reconcile(self, key: str) -> Result:
        await self._classes.until_readable()
        if not self._informer.is_readable or not self._super_has_answered():  # `_ALL` will follow
            return None
        if key in (_ALL, _WAITING):
            await self._sweep(list(self._informer.items if key == _ALL else self._waits))
            if key == _ALL and not self._has_swept:
                self._has_swept = True
                self._events.find_inherited()
            return None
        facts = self._facts(key) if self._needs_diagnosis(key) else None
        return await self._diagnose(facts) if facts else None

    async def _diagnose(self, facts: Facts) -> Result:
        key, claim = facts.key, self._informer.items[facts.key]
        found, maker = diagnosis.cause(facts), None
        patience = found.patience if found else 0
        is_overdue = 0 < patience <= time.time() - self._wait(claim, facts, found, None).began
        retry_in = await self._retries.follow(facts, is_overdue=is_overdue)
        # `facts.claim` is another object once its StatefulSet has been looked up.
        if found and found.actor == "tenant" and facts.claim is claim and claim.maker.kind == STATEFUL_SET:
            maker = await self._stateful_sets.maker_of(key, self._controller.queued_before)
        if claim is not self._informer.items.get(key):  # the change has queued it again
            return None
        if maker:
            facts = facts._replace(claim=claim._replace(maker=maker))
            found = diagnosis.cause(facts)
        wait = self._wait(claim, facts, found, maker)
        due_in = max(wait.began + found.patience - time.time(), 0) if found and found.patience else 0
        due = None if due_in else found
        self._remember(key, wait._replace(silent_provisioner=due.silent_provisioner if due else ""))
        self._show(facts, due, may_be_due=bool(due_in) and facts.since is None)
        if found is None:
            self._end_inherited(key, claim, facts.in_super)
        delays = [each + 0.01 for each in (due_in, retry_in) if each]
        return RequeueAfter(min(delays)) if delays else None

    async def _sweep(self, keys: list[str]) -> None:
        time_slice = TimeSlice()
        for key in keys:
            if self._needs_diagnosis(key):
                self._queue.add(key)
            await time_slice.yield_if_used()
        await self._notices.sweep(self._informer.items)

    def _needs_diagnosis(self, key: str) -> bool:
        """It also counts the claim under its class in super, and ends the diagnosis of a settled one."""
        if (claim := self._informer.items.get(key)) is None or claim.is_deleting:
            return False
        counterpart, wait = self._counterpart(key, claim), self._waits.get(key)
        if counterpart:
            self._tenant.usage.set_class_in_super(claim, counterpart.class_name)
        elif wait and wait.saw_super and wait.claim is claim and not self._counterparts.is_forbidden:
            return False  # super is out of sight for now, which is no reason to take a diagnosis back
        if not diagnosis.is_settled(claim, counterpart):
            return True
        if wait:
            self._events.show(key, claim.uid, None)
            self._end_wait(key)
        self._end_inherited(key, claim, counterpart)
        return False

    def _end_inherited(self, key: str, claim: Claim, counterpart: Counterpart | None) -> None:
        """Ends an earlier leader's diagnosis, unless super is out of sight and so may hide its cause."""
        if counterpart or not self._scope or self._counterparts.is_forbidden:
            self._events.end_inherited(key, claim.uid)

    def _wait(self, claim: Claim, facts: Facts, found: Diagnosis | None, maker: Maker | None) -> _Wait:
        earlier, began = self._waits.get(facts.key), time.time()
        stage = hash((found and found.reason, facts.phase, claim.size))
        if earlier and earlier.stage == stage:
            began = earlier.began
        elif facts.since is not None and not (earlier and earlier.saw_super):
            # An object's time counts only if it is before our start, since its clock may differ from ours.
            recorded = max(facts.since, facts.counterpart.since or 0, claim.retried_at)
            began = recorded if recorded < self._started else began
        return _Wait(claim, facts.phase is not None, stage, began, maker or (earlier and earlier.maker))

    def _show(self, facts: Facts, cause: Diagnosis | None, *, may_be_due: bool) -> None:
        """`may_be_due`: its cause is not due by our clock, but an earlier leader may have shown it."""
        key, tenant = facts.key, self._tenant
        found = cause or diagnosis.meanwhile(facts)
        found = found and interned(found)
        tenant.log.debug(
            "decided", controller="claims", key=key, saw=facts.claim, in_super=facts.in_super, found=found
        )
        self._events.show(key, facts.claim.uid, found)
        if may_be_due and "claims" in tenant.status.unchecked:
            tenant.usage.mark_undiagnosed(key)
        else:
            tenant.usage.set_stuck(key, found and diagnosis.stuck(facts, found))

    def _remember(self, key: str, wait: _Wait | None) -> None:
        earlier, silent = self._waits.pop(key, None), self._silent_provisioners
        if wait:
            self._waits[key] = wait
        old, new = (each.silent_provisioner if each else "" for each in (earlier, wait))
        if old != new:
            before = set(silent)
            silent.update([new] if new else [])
            silent -= Counter([old])  # which drops a count of 0
            if silent.keys() != before:  # the advice to other claims depends on them
                self._queue.add(_WAITING)

    def _end_wait(self, key: str) -> None:
        self._retries.forget(key)
        if key in self._waits:
            self._remember(key, None)
            self._tenant.usage.set_stuck(key, None)
