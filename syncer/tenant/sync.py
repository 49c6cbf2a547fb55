"""Keeps the copies of one kind in one tenant."""

import asyncio
import contextlib
import time
from collections.abc import Collection

from syncer.kube.client import Json
from syncer.kube.errors import ApiError, KubeError
from syncer.kube.pacing import Wakeup
from syncer.kube.queue import WorkQueue
from syncer.kube.throttle import Urgency
from syncer.rules import copies
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.offer import Offer, Ownership
from syncer.rules.plan import Action, Step, decide
from syncer.source.catalog import Catalog
from syncer.tenant.contest import Contest
from syncer.tenant.context import Context
from syncer.tenant.journal import Journal
from syncer.tenant.narrator import Narrator
from syncer.tenant.view import Entry, View
from syncer.tenant.writer import CopyWriter

_NOT_OURS = (Ownership.ALLOWED, Ownership.TO_REMOVE)
# Failures in a row. A server error gets longer, since most pass by themselves.
_REFUSAL_REPORTED_AFTER, _ERROR_REPORTED_AFTER = 3, 6


class Sync:
    def __init__(self, context: Context, journal: Journal, catalog: Catalog, view: View) -> None:
        self.queue = WorkQueue()
        self._context, self._journal, self._catalog, self._view = context, journal, catalog, view
        self._kind, self._contest = catalog.kind, Contest(context, journal, catalog)
        self._narrator = Narrator(context, journal, self._kind, self._contest)
        self._readable = Wakeup()
        self._policy = context.policy
        self._offered_defaults: frozenset[str] = frozenset()
        self._maybe_default: set[str] = set()  # we tried to make these the default, and got no clear answer
        self._replaced: dict[str, Json] = {}  # deleted copies, whose successors inherit the tenant's labels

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
                await self._context.shared.throttle.let_pass(Urgency.PLANNING_COPIES)
                names.sort(key=lambda name: name not in self._view.defaults)  # a default steps down first
                for index, name in enumerate(names):
                    while not self._view.informer.is_current:
                        await self._readable.wait()
                    await self._visit(name, began)
                    if index % 50 == 49:
                        await asyncio.sleep(0)
                self._journal.record.summary_changed()

    def _start_afresh(self, names: Collection[str]) -> None:
        """What is wanted of these has changed, so their next write is no repeat, and is not held back."""
        for name in names:
            self._contest.forget(name)
        self.queue.hurry(names)

    def _review_all(self) -> None:
        names = sorted({*self._view.informer.items, *self._catalog.published, *self._narrator.had_copy})
        if self._policy != self._context.policy:
            self._policy = self._context.policy
            self._start_afresh(names)
        self.queue.hurry(names)
        self._readable.ring()

    def _changed_in_super(self, name: str) -> None:
        self._context.shared.rush.extend()
        if self._view.informer.is_current:
            self._narrator.changed_at.setdefault(name, time.monotonic())
        self._start_afresh([name])

    def _changed_in_tenant(self, name: str, old: Entry | None) -> None:
        self.queue.add(name)
        before, after = old.found if old and old.found.is_default else None, self._view.defaults.get(name)
        if (before is None) == (after is None) or not (default := before or after):
            return
        affected = self._possible_defaults() - {name}
        is_tenants_choice = self._policy.rules.tenant_chooses_default and default.default_choice != name
        if is_tenants_choice or self._context.offer(self._catalog).is_tenant_made(default):
            self._start_afresh(affected)
        else:
            for other in affected:
                self.queue.add(other)

    def _possible_defaults(self) -> set[str]:
        return {*self._offered_defaults, *(self._view.defaults.keys() & self._narrator.had_copy)}

    def _offer(self) -> Offer:
        offer = self._context.offer(self._catalog)
        if offer.defaults != self._offered_defaults:
            self._start_afresh(self._possible_defaults() | offer.defaults)
            self._offered_defaults = offer.defaults
        return offer

    async def _visit(self, name: str, began: float) -> None:
        try:
            wait = await self._reconcile(name, began)
        except KubeError as error:
            await self._failed(name, error)
            return
        self._context.health.note(f"{self._kind.name}/{name}", None)
        if wait is None:
            self.queue.succeeded(name)
            self._narrator.changed_at.pop(name, None)
        else:
            self.queue.retry(name, wait)

    async def _reconcile(self, name: str, began: float) -> float | None:
        """Take the next step. Returns None, or how long at least to wait before trying it again."""
        for doubtful in list(self._maybe_default):
            await self._view.refresh(doubtful)
            self._maybe_default.discard(doubtful)
        narrator, entry = self._narrator, self._view.informer.items.get(name)
        standing = self._offer().ownership(entry.found) if entry else None
        obj = None if standing in _NOT_OURS else await self._view.load(name)
        offer = self._offer()
        narrator.review_attempt(offer, name, entry is not None, obj)
        if standing is Ownership.COPY:
            narrator.had_copy.add(name)
        elif standing is not Ownership.ADOPTABLE and (entry or name not in offer.objects):
            narrator.had_copy.discard(name)

        step = None
        if standing not in _NOT_OURS:
            if lingers := self._catalog.lingers_for(name) if standing is Ownership.COPY else 0.0:
                self.queue.add_after(name, lingers)
            replaced = self._replaced.get(name)
            step = decide(offer, name, obj, self._view.peers, lingering=lingers > 0, replaced=replaced)
        if step and step.action not in (Action.REPORT, Action.REMOVE):
            return self._contest.wait_for(name) or await self._write(offer, name, step, obj, began)
        if step is None or step.reason != "RemovalBlocked":
            narrator.abandon_attempt(name)
            self._replaced.pop(name, None)
        if due := narrator.keep_telling(
            offer, name, step if step and step.action is Action.REPORT else None, obj
        ):
            self.queue.add_after(name, due)
        return None

    async def _write(
        self, offer: Offer, name: str, step: Step, obj: Json | None, began: float
    ) -> float | None:
        context, narrator, informer = self._context, self._narrator, self._view.informer
        writer = CopyWriter(context.client, self._kind, informer.path, context.registration.about["uid"])
        narrator.attempting(name, step, obj)
        if step.body and self._kind.is_default(step.body):
            self._maybe_default.add(name)
        if obj is None:
            result = await writer.create(step.body or {})
        elif step.body is None or step.action is Action.REPLACE:
            return await self._delete(writer, offer, step, obj, began)
        else:
            try:
                if not await writer.would_change(obj, step.body):
                    narrator.abandon_attempt(name)
                    narrator.keep_telling(offer, name, None, None)
                    return None
                result = await writer.update(step.body)
            except ApiError as error:
                if error.status != 422 or "immutable" not in error.message or not self._kind.deletable:
                    raise
                replacement = Step(Action.REPLACE, "Replaced", copies.for_create(step.body))
                return await self._delete(writer, offer, replacement, obj, began)
        informer.learn(result)
        self._maybe_default.discard(name)
        self._replaced.pop(name, None)
        as_sent = not copies.changes(self._kind, result, step.body or {})
        if obj and not as_sent and self._kind is STORAGE_CLASS:
            narrator.was_rewritten(name, result)
            return 0.0
        narrator.succeeded(offer, name, result)
        if as_sent and name not in self._possible_defaults() and self._still_wanted(offer, name, result):
            self.queue.withdraw(name)  # all that queued it is our own write
        return None

    def _still_wanted(self, offer: Offer, name: str, written: Json) -> bool:
        entry, now = self._view.informer.items.get(name), self._offer()
        return (
            entry is not None
            and entry.version == written["metadata"]["resourceVersion"]
            and now.policy == offer.policy
            and name not in now.defaults
            and now.objects.get(name, False) is offer.objects.get(name)
        )

    async def _delete(
        self, writer: CopyWriter, offer: Offer, step: Step, obj: Json, began: float
    ) -> float | None:
        """Withdraw a copy or, if the step has a body, replace it."""
        name = obj["metadata"]["name"]
        if step.body:
            self._narrator.abandon_attempt(name)  # it is the create that gets announced
            await writer.check_create(step.body)
        if not await self._context.may_delete(self._catalog, offer, name, began):
            return 0.0
        if step.body:
            self._replaced[name] = obj
        if not await self._view.delete(obj):
            return None
        if not step.body:
            self._narrator.succeeded(offer, name, None)
        self.queue.add(name)
        # The create follows at once, unless somebody else has taken the name: then it has to queue.
        return None if name in self._view.informer.items else await self._reconcile(name, began)

    async def _failed(self, name: str, error: KubeError) -> None:
        failures = self.queue.retry(name, error.retry_after)
        answered = isinstance(error, ApiError) and not error.is_unauthorized
        self._context.health.note(f"{self._kind.name}/{name}", None if answered else error)
        threshold = _REFUSAL_REPORTED_AFTER if error.status < 500 else _ERROR_REPORTED_AFTER
        if error.status in (404, 409):  # the cache is behind
            if failures % 4 == 0:
                self._view.informer.relist()
            with contextlib.suppress(KubeError):
                await self._view.refresh(name)
        elif answered and failures >= threshold and error.status != 429:
            entry = self._view.informer.items.get(name)
            uid, is_first = entry.uid if entry else "", failures == threshold
            self._narrator.was_refused(self._offer(), name, uid, str(error), is_first)
