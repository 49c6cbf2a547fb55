"""Carries out the steps of `rules.classes.removal` for the classes that a tenant made."""

import contextlib
import math
from collections.abc import Iterator

from syncer.kube.client import Json
from syncer.kube.errors import ApiError, KubeError, OverLimit
from syncer.rules import objects, signatures
from syncer.rules.classes import messages as say
from syncer.rules.classes import plan, removal, retirement
from syncer.rules.classes.manifests import Manifest, Saved, Stage
from syncer.rules.classes.removal import Present, RemovalAction
from syncer.rules.classes.retirement import UNUSED
from syncer.rules.offer import Observed, Offer, Ownership
from syncer.rules.status.conditions import Condition, Type
from syncer.rules.text import Notice, plain
from syncer.runtime import timings
from syncer.runtime.controller import Failure, RequeueAfter, Result
from syncer.runtime.retry import Retryable
from syncer.runtime.scheduler import Priority
from syncer.tenant.archive import Archive, ArchiveFull, Outdated
from syncer.tenant.cache import Cache
from syncer.tenant.conflicts import ConflictBackoff
from syncer.tenant.context import Tenant
from syncer.tenant.gate import DeleteGate
from syncer.tenant.reporting.events import TenantEvents
from syncer.tenant.reporting.record import Record

_ARCHIVE = ""  # the key for loading and cleaning the archive; no class has this name
_REFUSALS = (400, 403, 413, 422)


class _DeleteRefused(Retryable):
    is_refusal = True


@contextlib.contextmanager
def _refusals_named() -> Iterator[None]:
    """Marks a refused delete, so that its Event does not blame the saving of the manifest."""
    try:
        yield
    except ApiError as error:
        if error.status not in _REFUSALS:
            raise
        why = f"this cluster refuses a request that its removal needs ({plain(error.message, 400)})"
        raise _DeleteRefused(why) from None


class RemovalController:
    """It is separate from CopyController, so that a flood of classes does not delay the copies."""

    def __init__(
        self,
        tenant: Tenant,
        cache: Cache,
        archive: Archive,
        events: TenantEvents,
        record: Record,
        conflicts: ConflictBackoff,
    ) -> None:
        self._tenant, self._catalog, self._cache, self._archive = tenant, cache.catalog, cache, archive
        self._events, self._record, self._conflicts, self._kind = events, record, conflicts, cache.kind
        self._gate = DeleteGate(tenant, cache)
        self._too_large: dict[str, str] = {}  # the version of each class that cannot be saved
        self._controller = controller = tenant.controller(
            "removal",
            self._reconcile,
            Priority.LOW,
            first_pass=lambda: tenant.usage.has_answered or not any(map(self._is_under_way, archive.names())),
            failure_message="cannot save or remove a tenant-made class",
            on_result=self._on_result,
        )
        controller.watch(cache.catalog.changed, self._if_needed, reset_backoff=True)
        controller.watch(cache.changed, self._if_needed)
        controller.watch(cache.drivers.changed, self._all_names)
        controller.watch(tenant.changed, self._all_names)
        controller.watch(tenant.changed, lambda: () if archive.is_loaded else [_ARCHIVE], reset_backoff=True)
        controller.watch(tenant.usage.changed, self._affected_by_claims)

    async def run(self) -> None:
        await self._controller.run(_ARCHIVE, *self._all_names())

    def _if_needed(self, name: str, *_: object) -> list[str]:
        return [name] if self._may_need_work(name) else []

    def _all_names(self) -> list[str]:
        return list(filter(self._may_need_work, {*self._cache.observed, *self._archive.names()}))

    def _affected_by_claims(self, name: str | None) -> list[str]:
        """None means that the claims have become readable or unreadable."""
        if name and (self._tenant.usage.of(name) or UNUSED).bound > 1:  # not its first or last bound claim
            return []
        return list(filter(self._is_under_way, [name] if name else self._archive.names()))

    def _may_need_work(self, name: str) -> bool:
        found = self._cache.observed.get(name)
        is_copy = found is None or (found.fingerprint_matches and found.managed)
        has_condition = _subject(name) in self._tenant.status.conditions.get(Type.TENANT_MADE, ())
        return not is_copy or has_condition or name in self._too_large or self._is_under_way(name)

    def _is_under_way(self, name: str) -> bool:
        return any(saved.is_unfinished for saved in self._archive.of(name))

    async def _reconcile(self, name: str) -> Result:
        await self._cache.until_readable()
        if not self._archive.is_loaded:
            await self._archive.load()
            self._controller.queue.add_now(_ARCHIVE)
        if name == _ARCHIVE:
            for each in self._all_names():  # the archive may show removals that were left half done
                self._controller.queue.add(each)
            await self._archive.discard_expired(self._catalog.now())
            return RequeueAfter(timings.ARCHIVE_CLEANUP)
        if not self._tenant.policy_is_current:  # every name is queued again when it is
            return None
        while await self._is_worth_reading(name):
            entries = self._archive.of(name)  # before the class is read: see `Archive`
            obj = await self._cache.refresh(name)
            offer = self._cache.offer
            manifest = Manifest.of(self._kind, obj) if obj else None
            present = self._describe(offer, obj, manifest) if obj and manifest else None
            step = removal.next_step(offer, present, entries, self._catalog.now(), self._is_signed)
            self._tenant.log.debug("decided", controller="removal", key=name, saw=present, step=step)
            if step is None:
                break
            if step.action is RemovalAction.WAIT:
                self._set_blocked(name, None)
                return RequeueAfter(step.saved.remove_after - self._catalog.now() + 0.01)
            if step.action is RemovalAction.WAIT_FOR_CLAIMS:
                usage = self._tenant.usage
                why = plan.IN_USE if usage.is_readable else plan.UNREADABLE
                notice = say.kept_by_claims(self._cache.available(offer), name, why)
                self._set_blocked(name, notice if usage.has_answered else None)
                return None
            if obj and step.action is RemovalAction.WAIT_FOR_FINALIZERS:
                finalizers = obj["metadata"].get("finalizers") or []
                self._set_blocked(
                    name, say.blocked_by_finalizers(self._cache.available(offer), name, finalizers)
                )
                return None
            if obj and manifest and step.action in (RemovalAction.SAVE, RemovalAction.REMOVE):
                await self._save_or_remove(offer, step, obj, manifest)
            else:
                await self._advance(offer, step)
        if name not in self._too_large:
            self._set_blocked(name, None)
        return None

    async def _is_worth_reading(self, name: str) -> bool:
        """From the cache alone, so that work that cannot succeed costs no read of a large class."""
        entry, offer = self._cache.get(name), self._cache.offer
        is_at_risk = entry is not None and removal.is_at_risk(offer, name, offer.ownership(entry.found))
        if entry and is_at_risk and self._too_large.get(name) == entry.version:
            return False
        self._too_large.pop(name, None)
        if is_at_risk and not self._archive.of(name):
            await self._archive.load()
            if not self._archive.of(name):
                self._archive.check_room()
        return is_at_risk or self._is_under_way(name)

    def _describe(self, offer: Offer, obj: Json, manifest: Manifest) -> Present:
        name, uid = obj["metadata"]["name"], obj["metadata"]["uid"]
        entry = self._cache.get(name)
        was_copy = entry is not None and entry.uid == uid and entry.found.was_copy
        found = Observed.of(self._kind, obj)._replace(was_copy=was_copy)
        is_kept = retirement.is_kept_by_claims(offer, found, self._tenant.usage.of(name))
        return Present(name, uid, manifest.digest, offer.ownership(found), objects.is_deleting(obj), is_kept)

    async def _save_or_remove(
        self, offer: Offer, step: removal.RemovalStep, obj: Json, manifest: Manifest
    ) -> None:
        saved, name, began = step.saved, step.saved.name, self._controller.queued_before
        available = self._cache.available(offer)
        reason = say.why_saved(available, name)
        if not manifest.fits:
            self._too_large[name] = obj["metadata"]["resourceVersion"]
            self._set_blocked(name, say.removal_blocked(available, name, say.TOO_LARGE_TO_SAVE))
            if (entry := self._cache.get(name)) is None or entry.version != self._too_large[name]:
                raise Outdated("the cache is behind")
        elif step.action is RemovalAction.REMOVE:
            with _refusals_named():
                await self._gate.check(offer, obj, began)
            # Written whole once more: the tenant may have changed or deleted the ConfigMap meanwhile.
            await self._archive.write(saved._replace(stage=Stage.REMOVING), manifest, reason)
            with _refusals_named():
                await self._gate.delete(offer, obj, began)
            self._conflicts.count(self._kind.reference(name, obj["metadata"]["uid"]))
        else:
            if not saved.version:
                self._archive.check_room()
                # Another syncer may have copied a class that our watch of super has yet to show.
                if await self._catalog.is_behind(name, offer.published.get(name), began):
                    raise Retryable("super has changed")
            await self._archive.write(saved, manifest, reason)

    async def _advance(self, offer: Offer, step: removal.RemovalStep) -> None:
        """The steps that change only an entry's stage. An Event goes before the stage that records it."""
        saved, now, available = step.saved, self._catalog.now(), self._cache.available(offer)
        if step.action is RemovalAction.CANCEL:
            saved = saved._replace(stage=Stage.SAVED)
        elif step.action is RemovalAction.CLOSE:
            saved = saved._replace(stage=Stage.REMOVED, removed_at=saved.removed_at or now)
        elif step.action is RemovalAction.GIVE_NOTICE:
            delay = offer.policy.grace_period + self._conflicts.wait_for(saved.name)
            # Rounded up to the second that the notice shows, so that nothing goes before the time given.
            when = math.ceil(now + delay) if delay else now
            await self._emit(saved, say.removal_scheduled(available, saved.name, saved.config_map, when))
            saved = saved._replace(stage=Stage.SCHEDULED, remove_after=when)
            saved = saved._replace(signature=self._signature(saved))
        else:
            message = say.removed if step.action is RemovalAction.ANNOUNCE_REMOVAL else say.deleted_by_another
            await self._emit(saved, message(available, saved.name, saved.config_map))
            with contextlib.suppress(KubeError):  # the record's own controller goes on trying
                await self._record.flush()
            saved = saved._replace(stage=Stage.REMOVED, removed_at=now)
        await self._archive.write(saved)

    async def _emit(self, saved: Saved, notice: Notice) -> None:
        await self._archive.check(saved)  # another replica may have sent this Event already
        await self._events.emit_now(self._kind.reference(saved.name, saved.uid), notice)

    def _signature(self, saved: Saved) -> str:
        return signatures.removal_time(self._tenant.signing_key, saved.uid, saved.remove_after)

    def _is_signed(self, saved: Saved) -> bool:
        return saved.signature == self._signature(saved)

    def _on_result(self, name: str, failure: Failure | None) -> None:
        if failure is None:
            return
        error, available = failure.error, self._cache.available()
        if isinstance(error, _DeleteRefused):
            why = str(error)
        elif isinstance(error, ArchiveFull | OverLimit) or (
            isinstance(error, KubeError) and (error.status in _REFUSALS or failure.is_lasting)
        ):
            answer = plain(str(error), 400)
            why = f"nothing is removed without a saved manifest and a notice, which failed ({answer})"
        else:
            return
        self._set_blocked(name, say.removal_blocked(available, name, why))

    def _set_blocked(self, name: str, notice: Notice | None) -> None:
        """Only a class that is to be removed can be blocked."""
        entry, offer, condition = self._cache.get(name), self._cache.offer, None
        if notice and entry and offer.ownership(entry.found) is Ownership.TO_REMOVE:
            about = self._kind.reference(name, entry.uid)
            condition = Condition(notice.reason, notice.message, about, notice)
        self._tenant.status.set_condition(Type.TENANT_MADE, _subject(name), condition)


def _subject(name: str) -> str:
    return f"removal/{name}"
