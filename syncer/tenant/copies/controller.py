"""Keeps the copies of one kind in one tenant: it asks the planner for a step, and has it carried out."""

import contextlib
import time
from collections.abc import Collection, Iterable

from syncer.kube.client import Json
from syncer.kube.errors import ApiError, KubeError
from syncer.rules import objects
from syncer.rules.classes import messages as say
from syncer.rules.classes import pass_through, plan
from syncer.rules.classes.plan import Action, Step
from syncer.rules.offer import Offer, Ownership
from syncer.rules.status.conditions import PENDING, Condition, Type
from syncer.rules.text import Notice, plain
from syncer.runtime import timings
from syncer.runtime.controller import Failure, RequeueAfter, Result
from syncer.runtime.retry import Defect, Retryable
from syncer.runtime.scheduler import Priority
from syncer.tenant.archive import ArchiveFull
from syncer.tenant.cache import Cache, Entry
from syncer.tenant.context import Tenant
from syncer.tenant.copies import custom_resources
from syncer.tenant.copies.withdrawal import WithdrawalTracker
from syncer.tenant.copies.writer import CopyWriter, TooLargeToSave


class CopyController:
    def __init__(
        self, tenant: Tenant, cache: Cache, writer: CopyWriter, withdrawal: WithdrawalTracker
    ) -> None:
        self._tenant, self._catalog, self._cache, self._writer = tenant, cache.catalog, cache, writer
        self._kind, self._withdrawal = cache.kind, withdrawal
        self._policy = tenant.policy
        self._offered_defaults: frozenset[str] = frozenset()  # as of the last change in super
        self._waiting_for_room: set[str] = set()
        self._controller = controller = tenant.controller(
            "copies",
            self._reconcile,
            Priority.HIGH,
            kind=cache.kind.name,
            first_pass=lambda: cache.informer.has_answered,
            on_result=self._on_result,
            on_idle=self._update_status,
        )
        controller.watch(cache.catalog.changed, self._changed_in_super, reset_backoff=True)
        controller.watch(cache.catalog.changed, withdrawal.affected_by_class)
        if cache.kind.is_storage_class:
            controller.watch(cache.catalog.touched, withdrawal.affected_by_private_class)
        controller.watch(cache.catalog.status_changed, self._after_list, reset_backoff=True)
        controller.watch(cache.changed, self._changed_in_tenant)
        controller.watch(cache.changed, self._displaced_defaults, reset_backoff=True)
        controller.watch(cache.status_changed, self._after_list, reset_backoff=True)
        controller.watch(cache.drivers.changed, self._all_names)
        controller.watch(tenant.changed, self._all_names, reset_backoff=True)
        controller.watch(tenant.usage.changed, withdrawal.affected_by_claims)

    async def run(self) -> None:
        with contextlib.closing(self._withdrawal):
            await self._controller.run(*self._all_names())

    def _all_names(self) -> list[str]:
        """A default comes first, so that it has stepped down by the time that its successor is written."""
        known = {*self._cache.observed, *self._catalog.published, *self._catalog.controller.failures}
        names = [*self._cache.defaults, *sorted({*known, *self._writer.last_seen})]
        before, self._policy = self._policy, self._tenant.policy
        self._offered_defaults = self._cache.offer.defaults
        self._update_status()
        return names if before == self._policy else self._reset_conflict_backoff(names)

    def _after_list(self) -> Iterable[str]:
        """After a list, an outage may be over, so the names that failed are tried again."""
        self._update_status()
        return self._controller.failures if self._cache.informer.is_current else ()

    def _changed_in_super(self, name: str) -> list[str]:
        if self._cache.informer.is_readable:
            self._writer.changed_at.setdefault(name, time.monotonic())
        item, defaults = self._catalog.published.get(name), self._cache.offer.defaults
        may_move_default = item is None or item.is_default or defaults != self._offered_defaults
        earlier = self._possible_defaults() if may_move_default else ()
        self._offered_defaults = defaults
        return self._reset_conflict_backoff([*earlier, *(defaults if may_move_default else ()), name])

    def _changed_in_tenant(self, name: str, _: Entry | None) -> list[str]:
        return [name] if self._cache.get(name) else [name, *self._waiting_for_room]

    def _displaced_defaults(self, name: str, old: Entry | None) -> Collection[str]:
        """When a class becomes or ceases to be a default, the copies that must step down or up."""
        before, after = old.found if old and old.found.is_default else None, self._cache.defaults.get(name)
        if (before is None) == (after is None) or not (default := before or after):
            return ()
        affected = sorted(self._possible_defaults() - {name})
        is_tenants_choice = self._policy.rules.tenant_chooses_default and default.default_choice != name
        is_legitimate = is_tenants_choice or self._cache.offer.is_tenant_made(default)
        return self._reset_conflict_backoff(affected) if is_legitimate else affected

    def _reset_conflict_backoff(self, names: list[str]) -> list[str]:
        """What is wanted of these has changed, so their next write is no repeat of a contested one."""
        for name in names:
            self._writer.conflicts.forget(name)
        return names

    def _possible_defaults(self) -> set[str]:
        """Bounded by what super publishes, however many defaults the tenant has."""
        published = self._cache.defaults.keys() & self._catalog.published.keys()
        return {*self._offered_defaults, *published, *self._writer.made_default}

    async def _reconcile(self, name: str) -> Result:
        await self._cache.until_readable()
        if failure := self._catalog.controller.failures.get(name):
            raise Defect(str(failure.error))
        try:
            result = await self._take_next_step(name)
        except ApiError as error:
            if error.status in (404, 409):  # the cache may be behind
                with contextlib.suppress(KubeError):
                    await self._cache.refresh(name)
            raise
        self._writer.changed_at.pop(name, None)
        return result

    async def _take_next_step(self, name: str) -> Result:
        await self._writer.resolve_unknown_defaults()
        entry = self._cache.get(name)
        is_ours = entry is None or not self._cache.offer.is_tenant_made(entry.found)
        obj = await self._cache.load(name) if is_ours else None
        offer, entry, began = self._cache.offer, self._cache.get(name), self._controller.queued_before
        ownership = offer.ownership(entry.found) if entry else None
        self._writer.observe(offer, name, entry, obj)

        copy = entry.found if entry and ownership is Ownership.COPY else None
        self._report_driver(offer, name)
        withdraw_in = self._withdrawal.observe(offer, name, copy, entry.uid if entry else "")
        lingering = withdraw_in > 0 or self._withdrawal.awaits_claims(offer, copy)
        if is_ours:
            step = await self._decide(offer, name, entry, obj, lingering)
        else:
            step = plan.for_tenant_made(ownership)
        self._tenant.log.debug(
            "decided", controller="copies", kind=self._kind.name, key=name, saw=ownership and ownership.name,
            offered=name in offer.objects, step=step and step.action.value, why=step and step.reason,
        )  # fmt: skip
        self._waiting_for_room.discard(name)
        if step and step.action is Action.CREATE and len(self._cache.observed) >= self._cache.limit:
            self._waiting_for_room.add(name)
            self._report(name, say.over_limit(self._cache.available(offer), name, self._cache.limit))
            return None
        if step is None or step.action is Action.REMOVE:  # a removal is the removal controller's
            self._writer.settled(name)
            self._report(name, None)
            return RequeueAfter(withdraw_in) if withdraw_in else None
        if step.action is Action.REPORT:
            return await self._report_step(offer, name, step, obj)
        try:
            await self._writer.write(offer, name, step, obj, began)
        except TooLargeToSave:
            explain = say.left_as_it_is if step.action is Action.UPDATE else say.removal_blocked
            self._report(name, explain(self._cache.available(offer), name, say.TOO_LARGE_TO_SAVE))
            return None
        self._report(name, None)
        # The create half of a replacement follows at once.
        is_half_done = step.action is Action.REPLACE and self._cache.get(name) is None
        return await self._take_next_step(name) if is_half_done else None

    async def _decide(
        self, offer: Offer, name: str, entry: Entry | None, obj: Json | None, lingering: bool
    ) -> Step | None:
        def decide(upgrade_is_safe: bool) -> Step | None:
            return plan.decide(
                self._cache.available(offer),
                name,
                obj,
                lingering=lingering,
                use=self._tenant.usage.of(name),
                replaced=self._writer.replaced(name),
                was_copy=entry is not None and entry.found.was_copy,
                upgrade_is_safe=upgrade_is_safe,
            )

        step = decide(False)
        if not (obj and step and step.reason == "UpgradeHeld" and step.body):
            return step
        if why := await custom_resources.why_hold(self._tenant.client, obj, step.body):
            return step._replace(detail=why)
        if await custom_resources.prepare(self._tenant.client, obj, step.body):
            await self._cache.refresh(name)
            raise Retryable("its stored versions were updated, and the upgrade comes next")
        return decide(True)

    async def _report_step(self, offer: Offer, name: str, step: Step, obj: Json | None) -> Result:
        if obj and step.reason == "RemovalBlocked":  # most finalizers are gone in a moment
            if (wait := objects.deleted_at(obj) + timings.FINALIZER_PATIENCE - self._catalog.now()) > 0:
                return RequeueAfter(wait)
        else:
            self._writer.settled(name)
            found = self._cache.observed.get(name)
            if found and found.public:  # another syncer may have copied a class that we have yet to see
                await self._writer.check_super(offer, name, self._controller.queued_before)
        finalizers = (obj and objects.is_deleting(obj) and obj["metadata"].get("finalizers")) or []
        self._report(name, say.lasting_notice(self._cache.available(offer), name, step, finalizers))
        depends_on_objects = step.reason == "UpgradeHeld" and step.body  # no watch shows when they change
        return RequeueAfter(timings.HELD_UPGRADE_RECHECK) if depends_on_objects else None

    def _report(self, name: str, notice: Notice | None, cause: str = "") -> None:
        """Set the condition of one name, or clear it."""
        entry, subject = self._cache.get(name), f"{self._kind.name}/{name}"
        about = self._kind.reference(name, entry.uid if entry else "") if notice else None
        condition = Condition(notice.reason, cause or notice.message, about, notice) if notice else None
        is_offered = name in self._cache.offer.objects
        for type_, applies in ((Type.COPIED, is_offered), (Type.TENANT_MADE, not is_offered)):
            self._tenant.status.set_condition(type_, subject, condition if applies else None)

    def _report_driver(self, offer: Offer, name: str) -> None:
        """It judges the wanted copy, so that the condition lasts through a replacement."""
        condition, wanted, found = None, offer.objects.get(name), self._cache.observed.get(name)
        is_copy = found is None or not offer.is_tenant_made(found)
        if wanted and is_copy and offer.lacks_driver(driver := wanted.spec.get("provisioner", "")):
            cure = pass_through.cure(offer.policy, offer.drivers or ())
            why = f"no node of this tenant runs its driver, {plain(driver)}. {cure}"
            condition = Condition("DriverMissing", why, self._kind.reference(name))
        self._tenant.status.set_condition(Type.DRIVERS_RUNNING, f"{self._kind.name}/{name}", condition)

    def _on_result(self, name: str, failure: Failure | None) -> None:
        self._update_status()
        error = failure.error if failure else None
        was_refused = isinstance(error, ArchiveFull) or (
            isinstance(error, ApiError) and not error.is_unauthorized
        )
        is_tenant_wide = isinstance(error, KubeError) and not was_refused
        self._tenant.status.set_error(f"{self._kind.name}/{name}", error if is_tenant_wide else None)
        is_throttled = isinstance(error, ApiError) and error.status == 429
        if failure and failure.is_lasting and was_refused and not is_throttled:
            notice = say.sync_failed(self._cache.available(), name, str(error))
            self._report(name, notice, str(error))

    def _update_status(self, *_: object) -> None:
        is_settled = self._cache.informer.is_readable and self._controller.is_idle
        is_moot = self._catalog.informer.is_absent or self._cache.is_unsupported
        self._tenant.status.set_condition(
            Type.RECONCILED, self._kind.name, None if is_settled or is_moot else PENDING
        )
        if self._kind.is_storage_class:
            offer = self._cache.offer
            self._withdrawal.update_offer_condition(offer)
            missing = offer.missing_default
            condition = Condition("DefaultClassNotOffered", missing) if missing else None
            self._tenant.status.set_condition(Type.DEFAULT_OFFERED, self._kind.name, condition)
