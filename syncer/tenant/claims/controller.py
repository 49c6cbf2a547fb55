"""Explains a tenant's claims with Events on the claims themselves. It never changes one."""

import contextlib
import itertools
import time

from syncer.kube.client import Json
from syncer.kube.errors import ApiError, OverLimit
from syncer.kube.events import Event
from syncer.kube.informer import Informer
from syncer.rules import objects
from syncer.rules.available import AvailableClasses
from syncer.rules.claims import findings as claims
from syncer.rules.claims import stalls
from syncer.rules.claims.counterparts import Counterpart, Phase
from syncer.rules.claims.findings import Claim, Finding
from syncer.rules.claims.stalls import Stall
from syncer.rules.status.conditions import Condition, Type
from syncer.runtime import timings
from syncer.runtime.controller import RequeueAfter, Result
from syncer.runtime.scheduler import Priority
from syncer.runtime.tasks import scoped_tasks
from syncer.supercluster.counterparts import Counterparts
from syncer.supercluster.quotas import Quotas
from syncer.supercluster.reporter import Findings, Reporter
from syncer.tenant.cache import MAX_OBJECTS, Cache, Entry
from syncer.tenant.context import Tenant
from syncer.tenant.reporting.record import Record
from syncer.tenant.usage import CLAIMS

_SWEEP = ""  # the key for queueing the claims that a change of classes concerns; no claim has it
_DEPRECATIONS = "deprecations"  # nor this one, which has no namespace
_DEPRECATIONS_AT_ONCE = 25  # then other claims get their turn


class ClaimController:
    def __init__(
        self, tenant: Tenant, classes: Cache, record: Record, counterparts: Counterparts, quotas: Quotas
    ) -> None:
        self._tenant, self._classes = tenant, classes
        self._counterparts, self._quotas, self._scope = counterparts, quotas, tenant.registration.claim_scope
        self._controller = controller = tenant.controller(
            "claims",
            self._reconcile,
            Priority.LOW,
            first_pass=lambda: tenant.usage.has_answered,
            failure_message="cannot write an Event",
        )
        controller.watch(classes.catalog.changed, self._class_changed, after=timings.CLAIM_SETTLE)
        controller.watch(classes.changed, self._class_changed_in_tenant, after=timings.CLAIM_SETTLE)
        controller.watch(record.class_removed, self._class_removed, after=timings.CLAIM_SETTLE)
        controller.watch(tenant.changed, self._tenant_changed, after=timings.CLAIM_SETTLE)
        if self._scope:
            controller.watch(counterparts.status_changed, self._sweep_all, after=timings.CLAIM_SETTLE)
            controller.watch(quotas.changed, self._quota_changed, after=timings.QUOTA_SETTLE)
        self._queue = controller.queue
        # A reporter of their own, so that thousands of Events on claims delay none on a class.
        self._reporter = Reporter(tenant.client, tenant.log, tenant.scheduler, on_new=tenant.note_decision)
        self._findings = Findings(self._reporter, None)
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
        self._first_seen: dict[str, tuple[int, float]] = {}  # stalls whose beginning no object records
        self._new: set[str] = set()  # claims that are owed `claims.surprises`
        self._orphaned: set[str] = set()  # claims that are owed ClassWithdrawn
        self._deprecated: dict[str, str] = {}  # classes whose claims have been told, with the Event's topic
        self._on_deprecated: set[str] = set()  # claims that are owed ClassDeprecated

    async def run(self) -> None:
        with contextlib.ExitStack() as stack:
            stack.callback(self._tenant.usage.reset)
            if self._scope:
                stack.enter_context(self._counterparts.following(self._scope, self._queue.add))
            async with scoped_tasks() as tasks:
                tasks.create_task(self._informer.run())
                tasks.create_task(self._reporter.controller.run())
                await self._controller.run()

    def _class_changed_in_tenant(self, name: str, old: Entry | None) -> list[str]:
        new = self._classes.get(name)
        return [] if old and new and old.found == new.found else self._class_changed(name)

    def _class_removed(self, name: str) -> list[str]:
        if len(self._removed_classes) < MAX_OBJECTS:
            self._removed_classes.add(name)
        return self._class_changed(name)

    def _class_changed(self, name: str) -> list[str]:
        if self._changed_classes is None or len(self._changed_classes) > MAX_OBJECTS:
            return self._sweep_all()
        self._changed_classes |= {name, None}  # None is the class of the claims that need a default
        return [_SWEEP]

    def _tenant_changed(self) -> list[str]:
        if self._informer.error:  # the new credentials may be allowed to list
            self._informer.relist()
        return self._sweep_all()

    def _quota_changed(self, namespace: str | None) -> list[str]:
        where = self._tenant.registration.claim_namespaces
        return self._sweep_all() if where and (namespace is None or where.may_include(namespace)) else []

    def _sweep_all(self) -> list[str]:
        self._changed_classes = None
        return [_SWEEP]

    def _claim_changed(self, key: str, old: Claim | None) -> None:
        claim = self._informer.items.get(key)
        self._tenant.usage.replace(old, claim)
        if old and (claim is None or old.uid != claim.uid):
            self._new.discard(key)
            self._orphaned.discard(key)
            self._on_deprecated.discard(key)
            self._first_seen.pop(key, None)
            self._findings.replace(key, [])
            self._controller.forget(key)
        if claim is None:
            return
        was_listed = self._informer.was_listed  # the claims of the first list are left to one sweep
        # A claim that is bound at the first list is old news, however young.
        is_new = (old is None or old.uid != claim.uid) and (claim.pending or was_listed)
        if is_new and claims.may_surprise(claim) and time.time() - claim.created < timings.NEW_CLAIM:
            self._new.add(key)
        if claim.class_name in self._deprecated and (
            not old or (old.uid, old.class_name) != (claim.uid, claim.class_name)
        ):
            self._on_deprecated.add(key)
            self._queue.add_after(_DEPRECATIONS, timings.CLAIM_SETTLE)
        if was_listed:
            self._queue.add_after(key, timings.CLAIM_SETTLE)

    def _list_status_changed(self) -> None:
        error, status = self._informer.error, self._tenant.status
        status.set_defect("claims", error)
        self._tenant.usage.set_status(
            has_answered=True, is_readable=self._informer.is_readable, is_known=self._informer.is_current
        )
        self._changed_classes = None
        self._queue.add_after(_SWEEP, timings.CLAIM_SETTLE)
        if error is None:
            status.set_condition(Type.CLAIMS_EXPLAINED, "claims", None)
        elif isinstance(error, OverLimit):
            status.set_condition(Type.CLAIMS_EXPLAINED, "claims", Condition("OverLimit", str(error)))
        elif self._informer.is_readable or (isinstance(error, ApiError) and error.status == 403):
            status.set_condition(Type.CLAIMS_EXPLAINED, "claims", Condition("Unreadable", str(error)))

    async def _reconcile(self, key: str) -> Result:
        await self._classes.until_readable()
        if not self._informer.is_readable:  # a sweep follows the next list
            return None
        available = self._classes.available()
        if key == _SWEEP:
            self._sweep(available)
            return None
        if key == _DEPRECATIONS:
            await self._tell_of_deprecations(available)
            return None
        claim = self._informer.items.get(key)
        if claim and not claim.is_deleting and key in self._new:
            await self._tell_once(key, claim, claims.surprises(claim, available))
        if claim and not claim.is_deleting and key in self._orphaned:
            await self._tell_once(key, claim, [claims.withdrawn(claim.class_name or "", available)])
        if claim is self._informer.items.get(key):  # if not, the change has queued it again
            self._new.discard(key)
            self._orphaned.discard(key)
            return self._explain(key, claim, available)
        return None

    def _sweep(self, available: AvailableClasses) -> None:
        changed, self._changed_classes = self._changed_classes, set()
        removed, self._removed_classes = set(filter(available.lacks, self._removed_classes)), set()
        newly_deprecated = self._update_deprecated(available)
        for key, claim in self._informer.items.items():
            if claim.class_name in newly_deprecated:
                self._on_deprecated.add(key)
            if changed is not None and claim.class_name not in changed:
                continue
            if claim.class_name in removed and (claim.has_volume or not claim.pending):
                self._orphaned.add(key)
            is_owed = key in self._orphaned or key in self._new
            waits_in_super = self._scope and self._counterparts.is_waiting(self._scope, key)
            if is_owed or claim.pending or claim.is_resizing or waits_in_super:
                self._queue.add(key)
        if self._on_deprecated:
            self._queue.add(_DEPRECATIONS)

    def _update_deprecated(self, available: AvailableClasses) -> set[str]:
        """Returns the classes that have become deprecated or retiring, or have a new date."""
        found = ((name, claims.deprecation(name, available)) for name in self._classes.observed)
        before, self._deprecated = self._deprecated, {name: each.topic for name, each in found if each}
        return {name for name, _ in self._deprecated.items() - before.items()}

    async def _tell_of_deprecations(self, available: AvailableClasses) -> None:
        for key in list(itertools.islice(self._on_deprecated, _DEPRECATIONS_AT_ONCE)):
            claim = self._informer.items.get(key)
            if claim and (finding := claims.deprecation(claim.class_name, available)):
                try:
                    await self._tell_once(key, claim, [finding])
                except ApiError as error:
                    # A namespace that takes no Events must not stop the rest.
                    if error.status not in (403, 404):
                        raise
                    self._tenant.log.warning("cannot write an Event", name=key, error=str(error))
            self._on_deprecated.discard(key)
        if self._on_deprecated:
            self._queue.add(_DEPRECATIONS)

    async def _tell_once(self, key: str, claim: Claim, findings: list[Finding]) -> None:
        for finding in findings:
            await self._reporter.ensure(Event(_about(key, claim), *finding.notice()))

    def _explain(self, key: str, claim: Claim | None, available: AvailableClasses) -> Result:
        if claim is None or claim.is_deleting:
            self._findings.replace(key, [])
            return None
        counterpart, where = self._counterpart(key, claim), self._tenant.registration.claim_namespaces
        stall = stalls.judge(claim, counterpart, available, self._quotas.limits(where, key.partition("/")[0]))
        lasting, due_in = claims.problems(claim, available), self._due_in(key, stall)
        if stall and not due_in:
            lasting.append(stall.finding)
        reasons = [finding.reason for finding in lasting]
        self._tenant.log.debug(
            "decided", controller="claims", key=key, saw=claim, in_super=counterpart, found=reasons
        )
        self._findings.replace(key, [(_about(key, claim), finding.notice()) for finding in lasting])
        return RequeueAfter(due_in + 0.01) if due_in else None

    def _due_in(self, key: str, stall: Stall | None) -> float:
        """The seconds until this stall is to be reported; 0 if it is due, or if there is none."""
        earlier, first_seen = self._first_seen.pop(key, (None, 0.0))
        if stall is None or not stall.patience:
            return 0.0
        if stall.since is not None:
            return max(stall.since + stall.patience - time.time(), 0.0)
        cause = hash((stall.finding.reason, stall.finding.topic))
        _, first_seen = self._first_seen[key] = (cause, first_seen if cause == earlier else time.monotonic())
        return max(first_seen + stall.patience - time.monotonic(), 0.0)

    def _counterpart(self, key: str, claim: Claim) -> Counterpart | None:
        found = self._counterparts.find(self._scope, key, claim.uid) if self._scope else None
        if found and found.phase is Phase.MISSING and not self._tenant.registration.claim_namespaces:
            return None  # it may be in a namespace of super where we do not look for it
        return found


def _about(key: str, claim: Claim) -> Json:
    namespace, _, name = key.partition("/")
    return objects.reference("v1", "PersistentVolumeClaim", name, claim.uid, namespace)
