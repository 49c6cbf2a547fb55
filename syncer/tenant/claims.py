"""Explains a tenant's claims, on the claims themselves. It never changes one."""

import asyncio
import contextlib
import time

from syncer.kube.errors import KubeError, OverLimit
from syncer.kube.events import REFRESH_AFTER, Event, EventWriter
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection
from syncer.kube.pacing import TokenBucket
from syncer.kube.queue import WorkQueue
from syncer.rules import claims, objects
from syncer.rules.claims import Claim
from syncer.rules.messages import claims as say
from syncer.rules.messages import operator
from syncer.rules.messages.text import Notice
from syncer.rules.offer import AvailableClasses
from syncer.source.catalog import Catalog
from syncer.source.reporter import note_decision
from syncer.tenant.context import Context
from syncer.tenant.summary import Summary
from syncer.tenant.view import View

MAX_CLAIMS = 50_000
_CLAIMS = Collection("claims", ("/api/v1/persistentvolumeclaims",), limit=MAX_CLAIMS, is_bulky=True)
_SETTLE = 1.0  # for a matching volume to bind, or a class to arrive, before anything is said
_NEW_FOR = 600.0
_SWEEP = ""  # no claim has this key


class ClaimExplainer:
    def __init__(self, context: Context, catalog: Catalog, classes: View, summary: Summary) -> None:
        self._context, self._catalog, self._classes, self._summary = context, catalog, classes, summary
        self._claim_scope = context.registration.claim_scope
        self._queue, self._writer = WorkQueue(), EventWriter(context.client)
        self._pace = TokenBucket(burst=200, per_second=50)
        self.informer = Informer(
            context.client,
            _CLAIMS,
            Claim.of,
            self._claim_changed,
            self._status_changed,
            context.shared.cadence_of_claims,
        )
        self._listed = False  # the claims of the first list come all at once, and are left to one sweep
        self._new: set[str] = set()
        self._pending: set[str] = set()
        self._orphaned: set[str] = set()
        self._said: dict[str, tuple[int, float]] = {}  # a hash of what lasts, and when to say it again

    async def run(self) -> None:
        context = self._context
        with contextlib.ExitStack() as stack:
            stack.callback(context.health.announce, "claims", None)
            stack.enter_context(context.class_removed.connected(self._sweep_soon))
            stack.enter_context(context.changed.connected(self._context_changed))
            stack.enter_context(self._catalog.changed.connected(self._sweep_soon))
            stack.enter_context(self._classes.changed.connected(self._sweep_soon))
            stack.enter_context(self._classes.status_changed.connected(self._sweep_soon))
            if self._claim_scope:
                stack.enter_context(context.shared.counterparts.following(self._claim_scope, self._queue.add))
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.informer.run())
                while True:
                    for index, key in enumerate(await self._queue.take()):
                        if (
                            self.informer.is_current and self._classes.informer.is_current
                        ):  # else a sweep follows
                            await self._visit(key)
                        if index % 200 == 199:
                            await asyncio.sleep(0)

    @property
    def _available(self) -> AvailableClasses:
        return self._classes.available(self._context.offer(self._catalog))

    def _sweep_soon(self, *_: object) -> None:
        if self._pending or self._new or self._claim_scope or self._context.removed_classes:
            self._queue.add_after(_SWEEP, _SETTLE)

    def _context_changed(self) -> None:
        self._sweep_soon()
        if self.informer.error:
            self.informer.relist()

    def _claim_changed(self, key: str, old: Claim | None) -> None:
        claim = self.informer.items.get(key)
        if claim is None or (old and old.uid != claim.uid):
            self._new.discard(key)
            self._orphaned.discard(key)
            self._said.pop(key, None)
            self._queue.forget(key)
        self._pending.discard(key)
        if claim is None:
            return
        if claim.pending:
            self._pending.add(key)
        appeared = old is None or old.uid != claim.uid
        has_surprise = claim.defaulted_for or claim.overruled is not None
        # What is bound at the first list is old news, however young.
        if (
            appeared
            and has_surprise
            and (claim.pending or self._listed)
            and time.time() - claim.created < _NEW_FOR
        ):
            self._new.add(key)
        if self._listed:
            self._queue.add_after(key, _SETTLE)

    def _status_changed(self) -> None:
        error, context = self.informer.error, self._context
        self._listed = self.informer.was_listed
        self._sweep_soon()
        if error is None or isinstance(error, OverLimit) or error.status == 403:
            notice = operator.claims_unexplained(context.registration.id, str(error)) if error else None
            context.health.announce("claims", notice)
            self._summary.limits = (
                [f"claims get no explanations: {error}"] if isinstance(error, OverLimit) else []
            )
            self._summary.changed()

    def _sweep(self) -> None:
        removed = {name for name in self._context.removed_classes if self._available.lacks(name)}
        self._context.removed_classes.clear()
        counterparts = self._context.shared.counterparts
        for key, claim in self.informer.items.items():
            if claim.class_name in removed and (claim.has_volume or not claim.pending):
                self._orphaned.add(key)
            owed = key in self._orphaned or key in self._new
            if (
                owed
                or claim.pending
                or (self._claim_scope and counterparts.is_waiting(self._claim_scope, key))
            ):
                self._queue.add(key)

    async def _visit(self, key: str) -> None:
        if key == _SWEEP:
            self._sweep()
        elif claim := self.informer.items.get(key):
            try:
                await self._explain(key, claim)
                self._queue.succeeded(key)
            except KubeError as error:
                if self._queue.retry(key, error.retry_after) == 3:
                    self._context.log.warning("cannot write an Event", name=key, error=str(error))

    async def _explain(self, key: str, claim: Claim) -> None:
        available = self._available
        if key in self._new:
            await self._say(key, claim, claims.surprises(claim, available))
            self._new.discard(key)
        if key in self._orphaned:
            await self._say(key, claim, [say.class_withdrawn(available, claim.class_name or "")])
            self._orphaned.discard(key)
        lasting = claims.problems(claim, available) + self._stall(key, claim, available)
        if not lasting:
            self._said.pop(key, None)
            return
        gist = hash(tuple((notice.reason, notice.topic) for notice in lasting))
        said, again_at = self._said.get(key, (None, 0.0))
        if said != gist or time.monotonic() >= again_at:
            again_at = time.monotonic() + await self._say(key, claim, lasting)
        if key in self.informer.items:
            self._said[key] = (gist, again_at)
            self._queue.add_after(key, again_at - time.monotonic() + 0.01)

    def _stall(self, key: str, claim: Claim, available: AvailableClasses) -> list[Notice]:
        shared, name = self._context.shared, claim.class_name
        stall = shared.counterparts.stall_of(self._claim_scope, key, claim.uid) if self._claim_scope else None
        if stall is None or not name or (claim.static and claim.pending):
            return []
        if (offered := available.offer.objects.get(name)) is None:
            # k3k shows a claim as Bound while its counterpart waits, which hides it from `problems`.
            return (
                [say.class_not_offered(available, name)]
                if not claim.pending and available.lacks(name)
                else []
            )
        remark = stall.remark
        if remark and remark.is_warning:
            return [say.provisioning_failed(available, offered.name, remark.reason, remark.message)]
        waits_for_consumer = offered.spec.get("volumeBindingMode") == "WaitForFirstConsumer"
        since = stall.consumer_since if waits_for_consumer else stall.created
        if since is None:
            return []
        if (wait := since + shared.settings.stall_after - time.time()) > 0:
            self._queue.add_after(key, wait + 0.01)
            return []
        provisioner = offered.spec["provisioner"]
        return [
            say.provisioner_silent(available, offered.name, provisioner, remark.message if remark else "")
        ]

    async def _say(self, key: str, claim: Claim, notices: list[Notice]) -> float:
        """Returns how long these Events will do."""
        namespace, _, name = key.partition("/")
        about = objects.reference("v1", "PersistentVolumeClaim", name, claim.uid, namespace)
        lasts = REFRESH_AFTER
        for notice in notices:
            await self._pace.take()
            event = Event(about, *notice)
            is_new, refresh_in = await self._writer.keep(event)
            if is_new:
                note_decision(self._context.log, event)
            lasts = min(lasts, refresh_in)
        return lasts
