"""Removing tenant-made classes: save, give notice, wait, confirm, remove, say so."""

import asyncio
import contextlib
import math
import time

from syncer.kube.client import Json
from syncer.kube.errors import ApiError, KubeError, OverLimit
from syncer.kube.queue import WorkQueue
from syncer.rules import manifests, objects, signatures
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.manifests import Saved, Stage
from syncer.rules.messages import classes as say
from syncer.rules.offer import Offer, Ownership
from syncer.source.catalog import Catalog
from syncer.tenant.archive import Archive
from syncer.tenant.contest import Contest
from syncer.tenant.context import Context
from syncer.tenant.journal import Journal
from syncer.tenant.view import View

_HOUSEKEEPING = ""  # no class has this name
_HOUSEKEEPING_EVERY = 6 * 3600
_REFUSALS = (400, 403, 422)


class Collector:
    """It has a queue of its own, so that a flood of classes does not delay that tenant's copies."""

    def __init__(self, context: Context, journal: Journal, catalog: Catalog, view: View) -> None:
        self._queue = WorkQueue()
        self._context, self._journal, self._catalog, self._view = context, journal, catalog, view
        self._archive = Archive(context.client)
        self._contest = Contest(context, journal, catalog, free_rounds=3)
        self._blocked: set[str] = set()

    async def run(self) -> None:
        with (
            self._catalog.changed.connected(self._consider),
            self._view.changed.connected(self._consider),
            self._view.status_changed.connected(self._consider_all),
            self._context.changed.connected(self._consider_all),
        ):
            self._queue.add(_HOUSEKEEPING)
            self._consider_all()
            while True:
                names = await self._queue.take()
                began = time.monotonic()
                for name in names:
                    if self._view.informer.is_current:  # if not, _consider_all follows
                        await self._visit(name, began)
                        await asyncio.sleep(0)
                self._queue.add_after(_HOUSEKEEPING, _HOUSEKEEPING_EVERY)

    def _consider(self, name: str, *_: object) -> None:
        entry = self._view.informer.items.get(name)
        suspect = entry is not None and not (entry.found.fingerprint_matches and entry.found.managed)
        if suspect or name in self._blocked or self._archive.of(name):
            self._queue.add(name)

    def _consider_all(self) -> None:
        if not self._archive.is_loaded:
            self._queue.hurry([_HOUSEKEEPING])
        for name in {
            *self._view.informer.items,
            *self._blocked,
            *(saved.name for saved in self._archive.all()),
        }:
            self._consider(name)

    async def _visit(self, name: str, began: float) -> None:
        try:
            if not self._archive.is_loaded:
                await self._archive.load()
                self._consider_all()
            if await self._keep_house() if name == _HOUSEKEEPING else await self._reconcile(name, began):
                self._queue.succeeded(name)
            else:
                self._queue.retry(name)
        except KubeError as error:
            failures = self._queue.retry(name, error.retry_after)
            if error.status in (404, 409) and failures < 4 and name:
                with contextlib.suppress(KubeError):
                    await self._view.refresh(name)
            elif failures >= 5 or isinstance(error, OverLimit) or error.status in _REFUSALS:
                self._say_blocked(name, say.save_failed(str(error)))

    def _is_doomed(self, offer: Offer, name: str) -> bool:
        entry = self._view.informer.items.get(name)
        return entry is not None and offer.ownership(entry.found) is Ownership.TO_REMOVE

    def _say_blocked(self, name: str, why: str) -> None:
        offer = self._context.offer(self._catalog)
        if self._is_doomed(offer, name):
            self._blocked.add(name)
            about = STORAGE_CLASS.reference(name, self._view.informer.items[name].uid)
            self._journal.keep(f"collect/{name}", about, say.removal_blocked(offer, name, why))

    async def _reconcile(self, name: str, began: float) -> bool:
        """False if it must be tried again."""
        await self._close_finished(name)
        offer = self._context.offer(self._catalog)
        obj = await self._view.load(name) if self._is_doomed(offer, name) else None
        if obj is None or not self._is_doomed(offer, name):
            self._unblock(name)
            return True
        about, reason = STORAGE_CLASS.reference(name, obj["metadata"]["uid"]), say.why_saved(offer, name)
        saved = await self._archive.save(obj, reason)
        if objects.is_deleting(obj):
            self._blocked.add(name)
            notice = say.blocked_by_finalizers(offer, name, obj["metadata"].get("finalizers") or [])
            self._journal.keep(f"collect/{name}", about, notice)
            return True
        if saved.stage not in (Stage.SCHEDULED, Stage.REMOVING) or saved.seal != self._seal(saved):
            saved = await self._give_notice(offer, about, saved)
        if (wait := saved.remove_after - time.time()) > 0:
            self._unblock(name)
            self._queue.add_after(name, wait + 0.01)
            return True
        return await self._remove(offer, obj, saved, reason, began)

    async def _give_notice(self, offer: Offer, about: Json, saved: Saved) -> Saved:
        delay = self._context.shared.settings.grace_period + self._contest.wait_for(saved.name)
        # Rounded up to the second that the notice shows, so that nothing goes before the time given.
        when = math.ceil(time.time() + delay) if delay else time.time()
        await self._journal.tell_now(about, say.removal_scheduled(offer, saved.name, saved.config_map, when))
        saved = saved._replace(stage=Stage.SCHEDULED, remove_after=when)
        return await self._archive.write(saved._replace(seal=self._seal(saved)))

    def _seal(self, saved: Saved) -> str:
        return signatures.removal_time(self._context.registration.about["uid"], saved.uid, saved.remove_after)

    async def _remove(self, offer: Offer, obj: Json, saved: Saved, reason: str, began: float) -> bool:
        name = saved.name
        if not await self._context.may_delete(self._catalog, offer, name, began):
            return False
        # Written whole once more: the tenant may have changed or deleted the ConfigMap meanwhile.
        await self._archive.write(saved._replace(stage=Stage.REMOVING), manifests.manifest_of(obj), reason)
        if not await self._context.may_delete(self._catalog, offer, name, began):
            return False
        try:
            await self._view.delete(obj)
        except ApiError as error:
            if error.status in _REFUSALS:
                self._say_blocked(name, say.delete_refused(error.message))
                return False
            if error.status != 404:
                raise
            await self._view.refresh(name)
        self._contest.count(STORAGE_CLASS.reference(name, saved.uid))
        await self._close_finished(name)
        return True

    async def _close_finished(self, name: str) -> None:
        """Settle the entries of classes that have gone, or may stay after all."""
        for saved in self._archive.of(name):
            offer, entry = self._context.offer(self._catalog), self._view.informer.items.get(name)
            if entry and entry.uid == saved.uid:
                if saved.stage in (Stage.SCHEDULED, Stage.REMOVING) and not self._is_doomed(offer, name):
                    await self._archive.write(saved._replace(stage=Stage.SAVED))  # a new notice comes first
            elif saved.stage == Stage.REMOVING:
                about = STORAGE_CLASS.reference(name, saved.uid)
                await self._journal.tell_now(about, say.removed(offer, name, saved.config_map))
                self._context.note_removal(name)
                with contextlib.suppress(KubeError):  # the record's own task goes on trying
                    await self._journal.record.flush()
                await self._archive.write(saved._replace(stage=Stage.REMOVED, removed_at=time.time()))

    def _unblock(self, name: str) -> None:
        self._blocked.discard(name)
        self._journal.keep(f"collect/{name}", {}, None)

    async def _keep_house(self) -> bool:
        for saved in self._archive.all():
            entry = self._view.informer.items.get(saved.name)
            if saved.expires < time.time() and not (entry and entry.uid == saved.uid):
                await self._archive.discard_if_expired(saved)
        return True
