"""Keeps the copies of one kind in one tenant."""

import asyncio
import time

from syncer import telemetry
from syncer.kube.client import Json
from syncer.kube.errors import ApiError, KubeError
from syncer.kube.pacing import Wakeup
from syncer.kube.queue import WorkQueue
from syncer.rules import copies
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.messages import classes as say
from syncer.rules.messages import operator
from syncer.rules.offer import Offer, Standing
from syncer.rules.plan import Action, Step, decide
from syncer.source.catalog import Catalog
from syncer.tenant.contest import Contest
from syncer.tenant.context import Context
from syncer.tenant.journal import Journal
from syncer.tenant.view import Entry, View
from syncer.tenant.writer import CopyWriter

_FINALIZERS_GET = 2.0  # seconds to finish, before they are reported as holding a removal up


class Sync:
    def __init__(self, context: Context, journal: Journal, catalog: Catalog, view: View) -> None:
        self.queue = WorkQueue()
        self._context, self._journal, self._catalog, self._view = context, journal, catalog, view
        self._kind, self._contest = catalog.kind, Contest(context, journal, catalog)
        self._readable = Wakeup()
        self._offered_defaults: frozenset[str] = frozenset()
        self._policy = context.policy
        # The rest only words the Events and times the metric. No write depends on it.
        self._had_copy: set[str] = set()
        self._replaced: dict[str, Json] = {}
        self._unanswered: dict[str, tuple[Step, Json | None]] = {}
        self._changed_at: dict[str, float] = {}
        self._deleting_since: dict[str, float] = {}

    async def run(self) -> None:
        with (
            self._catalog.changed.connected(self._changed_in_super),
            self._view.changed.connected(self._changed_in_tenant),
            self._view.status_changed.connected(self._review_all),
            self._context.changed.connected(self._review_all),
        ):
            self._review_all()
            while True:
                names = await self.queue.take()
                began = time.monotonic()
                # A default steps down before its successor's turn.
                for index, name in enumerate(sorted(names, key=lambda name: name not in self._view.defaults)):
                    while not self._view.informer.is_current:
                        await self._readable.wait()
                    await self._visit(name, began)
                    if index % 50 == 49:
                        await asyncio.sleep(0)
                self._journal.record.summary_changed()

    def _review_all(self) -> None:
        names = self._view.informer.items.keys() | self._catalog.published.keys() | self._had_copy
        if self._policy != self._context.policy:
            self._policy = self._context.policy
            for name in names:
                self._contest.forget(name)
        self.queue.hurry(sorted(names))
        self._readable.ring()

    def _changed_in_super(self, name: str) -> None:
        self._context.shared.rush.extend()
        if self._view.informer.is_current:
            self._changed_at.setdefault(name, time.monotonic())
        self._contest.forget(name)
        self.queue.hurry([name])

    def _changed_in_tenant(self, name: str, old: Entry | None) -> None:
        self.queue.add(name)
        if (old is not None and old.found.is_default) != (name in self._view.defaults):
            for affected in (*self._offered_defaults, *self._default_copies()):
                self.queue.add(affected)

    def _default_copies(self) -> set[str]:
        return self._view.defaults.keys() & self._had_copy

    def _offer(self) -> Offer:
        offer = self._context.offer(self._catalog)
        if offer.defaults != self._offered_defaults:
            affected = {*offer.defaults, *self._offered_defaults, *self._default_copies()}
            self._offered_defaults = offer.defaults
            for name in affected:
                self._contest.forget(name)
            self.queue.hurry(affected)
        return offer

    async def _visit(self, name: str, began: float) -> None:
        part = f"{self._kind.name}/{name}"
        try:
            wait = await self._reconcile(name, began)
        except KubeError as error:
            await self._failed(name, error)
            return
        self._context.health.note(part, None)
        if wait is None:
            self.queue.succeeded(name)
            self._changed_at.pop(name, None)
        else:
            self.queue.retry(name, wait)

    async def _reconcile(self, name: str, began: float) -> float | None:
        """Take the next step. Returns None, or how long at least to wait before trying it again."""
        entry, obj = self._view.informer.items.get(name), None
        standing = self._offer().standing(entry.found) if entry else None
        if standing not in (Standing.LEFT_ALONE, Standing.TO_COLLECT):
            obj = await self._view.load(name)
        offer, lingers, step = self._offer(), 0.0, None
        if standing not in (Standing.LEFT_ALONE, Standing.TO_COLLECT):
            lingers = self._catalog.lingers_for(name) if obj else 0.0
            step = decide(
                offer, name, obj, self._view.peers, lingering=lingers > 0, replaced=self._replaced.get(name)
            )
        if standing is Standing.COPY:
            self._had_copy.add(name)
            if lingers:
                self.queue.add_after(name, lingers)
        elif standing is not Standing.ADOPTABLE and (entry or name not in offer.objects):
            self._had_copy.discard(name)
            self._replaced.pop(name, None)

        if step is None and name in self._unanswered:  # it took effect after all
            self._announce(offer, name, *self._unanswered.pop(name), obj)
        if step is None or step.action in (Action.TELL, Action.COLLECT):
            self._keep_telling(offer, name, step if step and step.action is Action.TELL else None, obj)
            return None
        if wait := self._contest.wait_for(name):
            return wait
        return await self._write(offer, name, step, obj, began)

    async def _write(
        self, offer: Offer, name: str, step: Step, obj: Json | None, began: float
    ) -> float | None:
        context, informer = self._context, self._view.informer
        writer = CopyWriter(context.client, self._kind, informer.path, context.registration.about["uid"])
        if name in self._had_copy and step.reason in ("Published", "Adopted"):
            step = step._replace(reason="Restored")
        result = None
        if step.action is Action.CREATE and step.body:
            self._unanswered[name] = (step, obj)
            result = await writer.create(step.body)
        elif step.action is Action.UPDATE and step.body and obj:
            try:
                if not await writer.would_change(obj, step.body):
                    self._keep_telling(offer, name, None, obj)
                    return None
                self._unanswered[name] = (step, obj)
                result = await writer.update(step.body)
            except ApiError as error:
                if not (error.status == 422 and "immutable" in error.message and self._kind.deletable):
                    raise
                self._unanswered.pop(name, None)
                step = Step(Action.REPLACE, "Replaced", copies.unborn(step.body))
        if result:
            informer.learn(result)
        elif obj:
            if step.body:
                await writer.check_create(step.body)
            if not await context.may_delete(self._catalog, offer, name, began):
                return 0.0
            if step.action is Action.REPLACE:
                self._replaced[name] = obj
                return await self._reconcile(name, began) if await self._view.delete(obj) else None
            self._unanswered[name] = (step, obj)
            if not await self._view.delete(obj):
                return None  # announced once its finalizers let it go
        del self._unanswered[name]
        self._announce(offer, name, step, obj, result)
        return None

    def _announce(self, offer: Offer, name: str, step: Step, old: Json | None, new: Json | None) -> None:
        about = self._about(name, new or old)
        self._keep_telling(offer, name, None, new)
        self._replaced.pop(name, None)
        if changed_at := self._changed_at.pop(name, None):
            self._context.shared.rush.extend()
            telemetry.PROPAGATION.labels(self._kind.name).observe(time.monotonic() - changed_at)
        if step.action is Action.WITHDRAW:
            self._had_copy.discard(name)
            if self._kind is STORAGE_CLASS:
                self._context.class_removed.fire(name)
        else:
            self._had_copy.add(name)
        if step.reason:
            self._journal.tell(about, say.written(offer, name, step, old))
        if not changed_at and step.reason != "Published":
            self._contest.count(about)

    def _keep_telling(self, offer: Offer, name: str, step: Step | None, obj: Json | None) -> None:
        if step and step.reason == "RemovalBlocked":
            since = self._deleting_since.setdefault(name, time.monotonic())
            if (wait := since + _FINALIZERS_GET - time.monotonic()) > 0:
                self.queue.add_after(name, wait)
                return
        else:
            self._deleting_since.pop(name, None)
        key = f"{self._kind.name}/{name}"
        if step and obj:
            self._journal.keep(key, self._about(name, obj), say.standing_notice(offer, name, step, obj))
        else:
            self._journal.keep(key, {}, None)

    async def _failed(self, name: str, error: KubeError) -> None:
        context, key = self._context, f"{self._kind.name}/{name}"
        failures = self.queue.retry(name, error.retry_after)
        if not isinstance(error, ApiError) or error.is_unauthorized:
            context.health.note(key, error)
            return
        context.health.note(key, None)
        if error.status < 500:
            self._unanswered.pop(name, None)
        if error.status in (404, 409):
            if failures % 4 == 0:
                self._view.informer.relist()
            try:
                await self._view.refresh(name)
            except KubeError as second:
                context.log.debug("cannot refresh an object", name=name, error=str(second))
        elif failures >= 3 and error.status != 429:
            entry = self._view.informer.items.get(name)
            about = self._kind.reference(name, entry.uid if entry else "")
            self._journal.keep(key, about, say.sync_failed(self._offer(), name, error.message))
            if failures == 3:
                notice = operator.sync_failed(context.registration.id, self._kind.name, name, error.message)
                context.shared.reporter.repeat(context.registration.about, notice)

    def _about(self, name: str, obj: Json | None) -> Json:
        return self._kind.reference(name, str(obj["metadata"].get("uid", "")) if obj else "")
