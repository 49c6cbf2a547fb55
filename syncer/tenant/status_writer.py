"""Keeps a TenantStatus in super for each tenant of this shard.

The leader writes all of it. A standby adds only the refusals that it has answered.
"""

import asyncio
import contextlib
import time
from collections.abc import Iterable, Iterator

import structlog

from syncer.kube.client import Json
from syncer.kube.errors import ApiError, KubeError
from syncer.kube.events import Event, timestamp
from syncer.rules import tenant_status as build
from syncer.rules.messages import operator
from syncer.rules.messages.text import plain
from syncer.rules.shards import Shard
from syncer.runtime import timings
from syncer.runtime.controller import Controller, Failure, RequeueAfter, Result
from syncer.runtime.ratelimit import TokenBucket
from syncer.runtime.scheduler import Priority
from syncer.source.catalog import Catalog
from syncer.source.heartbeat import Heartbeat
from syncer.source.statuses import Statuses, Stored
from syncer.source.supercluster import Super
from syncer.tenant.session import Dependencies
from syncer.tenant.status_draft import StatusDraft, now
from syncer.tenant.worker import Worker

# For each 1,000 tenants, over all shards. With one standby's share and the bursts, it stays under 50.
_WRITES_PER_SECOND, _BURST = 40, 3
_STANDBY_COST = 10
_LOGGED_AFTER = 5  # failures in a row
log = structlog.get_logger()


def _why_unreadable(catalogs: Iterable[Catalog]) -> str | None:
    """A refusal only: while super is down no status can be written, and afterwards it is no news."""
    for catalog in catalogs:
        if isinstance(error := catalog.informer.error, ApiError) and error.status == 403:
            return f"The daemon may not read super's {catalog.kind.plural}: {plain(str(error), 600)}"
    return None


class StatusWriter:
    """Keys are the objects' names. Conditions have their own queue, so no backlog of counts delays them."""

    def __init__(self, in_super: Super, shared: Dependencies, shard: Shard, namespace: str) -> None:
        self._roster, self._shard, self._catalogs = in_super.roster, shard, in_super.catalogs
        self._super_error: str | None = None
        self._count: int | None = None  # of this shard's tenants, until the roster changes
        self._leadership, self._reporter = shared.leadership, shared.reporter
        self._drafts: dict[str, StatusDraft] = {}
        # Conditions take no slot: each would wait behind the work of a whole busy fleet.
        self._conditions = Controller("status", self._reconcile_conditions, log, on_result=self._on_result)
        self._counts = Controller(
            "status-counts",
            self._reconcile,
            log,
            scheduler=shared.scheduler,
            priority=Priority.LOW,
            on_result=self._on_result,
        )
        self._poller = Controller("status-poll", self._poll, log)
        self._statuses = Statuses(in_super.watches, namespace, self._queue, self._queue_all)
        self._heartbeat = Heartbeat(
            in_super.client,
            namespace,
            shard,
            lambda: self._leadership.is_leader and self._statuses.is_working,
            self._count_tenants,
        )
        self._lock, self._pace = asyncio.Lock(), TokenBucket(_BURST, _WRITES_PER_SECOND)
        self._leader_since = 0.0
        self._roster_was_complete = self._failure_is_logged = False

    async def run(self) -> None:
        with (
            self._leadership.changed.connected(self._leadership_changed),
            self._roster.changed.connected(self._roster_changed),
        ):
            self._leadership_changed()
            self._poller.queue.add("")
            async with asyncio.TaskGroup() as tasks:
                for controller in (self._conditions, self._counts, self._poller, self._heartbeat.controller):
                    tasks.create_task(controller.run())

    async def stop(self) -> None:
        """Give unwritten history a moment to arrive, and say that nobody keeps the statuses now."""

        async def flush() -> None:
            with contextlib.suppress(TimeoutError, KubeError):
                async with asyncio.timeout(timings.DRAIN_TIMEOUT):
                    for name in [name for name, draft in self._drafts.items() if draft.history]:
                        await self._reconcile(name)

        await asyncio.gather(flush(), self._heartbeat.release())

    @contextlib.contextmanager
    def following(self, worker: Worker) -> Iterator[None]:
        name = build.object_name(worker.member.registration.id)
        draft = self._drafts.setdefault(name, StatusDraft(worker))
        draft.worker = worker
        draft.start_over()

        def happened(what: Event | str) -> None:
            if self._statuses.is_off:
                draft.history = None
                return
            if isinstance(what, str):
                draft.add_refusal(what)
            else:
                draft.add_decision(what)
            self._counts.queue.add_after(name, timings.STATUS_COUNTS_DELAY)

        self._queue(name)
        try:
            with (
                worker.status.changed.connected(lambda *_: self._queue(name)),
                worker.status.decided.connected(happened),
                worker.status.refused.connected(happened),
            ):
                yield
        finally:
            self._queue(name)

    def forget(self, tenant: str) -> None:
        self._drafts.pop(build.object_name(tenant), None)

    def _queue(self, name: str) -> None:
        if not self._statuses.is_off:
            self._conditions.queue.add_after(name, timings.STATUS_DELAY)

    def _queue_all(self) -> None:
        self._heartbeat.renew_now()
        for name in {*self._drafts, *self._statuses.names()}:
            self._queue(name)

    def _leadership_changed(self) -> None:
        self._leader_since = time.monotonic()
        for draft in self._drafts.values():
            draft.start_over()
        self._queue_all()

    def _count_tenants(self) -> int | None:
        if self._count is None and self._roster.is_complete:
            self._count = sum(map(self._shard.serves, self._roster.members))
        return self._count

    def _roster_changed(self) -> None:
        self._count = None
        self._heartbeat.renew_soon()
        if self._roster.is_complete != self._roster_was_complete:
            self._roster_was_complete = self._roster.is_complete
            self._queue_all()

    async def _poll(self, _: str) -> Result:
        if self._leadership.is_leader and self._statuses.is_readable:
            if (error := _why_unreadable(self._catalogs)) != self._super_error:
                self._super_error = error
                self._queue_all()
            for name, draft in self._drafts.items():
                before, draft.seen = draft.seen, draft.fingerprints()
                if before[0] != draft.seen[0]:
                    self._queue(name)
                elif before != draft.seen:
                    self._counts.queue.add_after(name, timings.STATUS_COUNTS_DELAY)
        return RequeueAfter(timings.STATUS_POLL)

    async def _reconcile_conditions(self, name: str) -> Result:
        """Writes at once if the state or a condition has changed, and leaves the rest to the other queue."""
        draft, stored = self._draft(name), self._statuses.get(name)
        if draft and stored and self._leadership.is_leader:
            before = stored.status
            if (wait := self._seconds_to_wait(draft, before)) > 0:
                return RequeueAfter(wait)
            if draft.with_conditions(before, self._super_error) == before:
                self._counts.queue.add_after(name, timings.STATUS_COUNTS_DELAY)
                return None
        return await self._reconcile(name)

    async def _reconcile(self, name: str) -> Result:
        async with self._lock:  # both queues may hold this name
            if not self._statuses.is_readable:  # the next list queues every name
                return None
            draft, stored = self._draft(name), self._statuses.get(name)
            if draft:
                return await self._update(name, draft, stored)
            if stored and self._leadership.is_leader:
                await self._handle_leftover(name, stored)
            return None

    def _draft(self, name: str) -> StatusDraft | None:
        """None once the tenant has left."""
        draft = self._drafts.get(name)
        return draft if draft and draft.worker.member.registration.id in self._roster.members else None

    def _seconds_to_wait(self, draft: StatusDraft, stored: Json) -> float:
        start_takes = len(self._roster.members) / self._shard.of * timings.STATUS_START_PER_TENANT
        if self._super_error:  # no work is under way
            return 0.0
        return draft.seconds_to_wait(stored, self._leader_since + start_takes)

    async def _update(self, name: str, draft: StatusDraft, stored: Stored | None) -> Result:
        before = status = stored.status if stored else {}
        is_leader = self._leadership.is_leader
        if is_leader and (wait := self._seconds_to_wait(draft, before)) > 0:
            return RequeueAfter(wait)
        if not is_leader and not (before and draft.history):
            return None
        history = unwritten = draft.history
        draft.history = None
        if history:
            status = build.with_refusals(build.with_decisions(status, history.decisions), history.refusals)
        if is_leader:
            status = draft.with_classes(draft.with_conditions(status, self._super_error))
        try:
            if status != before:
                await self._take_turn()
                changed = {key: value for key, value in status.items() if value != before.get(key)}
                await self._statuses.write(name, stored, changed)
                self._failure_is_logged = False
            unwritten = None
        finally:
            if unwritten:
                draft.put_back(unwritten)
        if history:
            draft.keep_unlisted(history.refusals, status)
        if build.has_recovered(before, status["state"]):
            self._end_earlier_outage(draft.worker, before)
        return None

    def _end_earlier_outage(self, worker: Worker, stored: Json) -> None:
        """TenantRecovered, where it was an earlier leader that said TenantUnhealthy."""
        lasted = build.outage_began(stored) < timestamp(time.time() - timings.BRIEF_OUTAGE)
        if worker.status.was_unhealthy is None and (lasted or stored["state"] != "unreachable"):
            registration = worker.member.registration
            self._reporter.emit(registration.about, operator.tenant_recovered(registration.id))

    async def _handle_leftover(self, name: str, stored: Stored) -> None:
        tenant = stored.tenant
        if (
            build.object_name(tenant) != name
            or not self._shard.serves(tenant)
            or tenant in self._roster.members
        ):
            return
        if self._roster.is_complete:
            await self._take_turn()
            await self._statuses.delete(name, stored)
        elif (status := build.with_unknown_registration(stored.status, now())) != stored.status:
            await self._take_turn()
            await self._statuses.write(name, stored, status)

    async def _take_turn(self) -> None:
        thousands = max(len(self._roster.members) / 1000, 1)
        cost = max(self._shard.of / thousands, 1)
        await self._pace.take(cost if self._leadership.is_leader else cost * _STANDBY_COST)

    def _on_result(self, name: str, failure: Failure | None) -> None:
        is_news = self._statuses.is_working and not self._failure_is_logged
        if failure and failure.in_a_row == _LOGGED_AFTER and is_news:
            self._failure_is_logged = True
            log.warning("cannot write a TenantStatus", name=name, error=str(failure.error))
