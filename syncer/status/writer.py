"""Keeps a TenantStatus in super for each tenant of this shard.

The leader writes all of it. A standby adds only the refusals that it has answered.
"""

import asyncio
import contextlib
import time
from collections.abc import Iterable, Iterator

import structlog

from syncer.kube.errors import ApiError
from syncer.kube.events import Event, precise_timestamp
from syncer.moments import timestamp
from syncer.rules.shards import Shard
from syncer.rules.status import counts, health, size
from syncer.rules.status.conditions import PENDING, READY, UNHEALTHY, WORK_UNDER_WAY, Condition, Type
from syncer.rules.status.counts import Refusals
from syncer.rules.status.model import TenantStatus, condition, object_name
from syncer.rules.text import plain
from syncer.runtime import timings
from syncer.runtime.controller import Controller, RequeueAfter, Result
from syncer.runtime.ratelimit import TokenBucket
from syncer.runtime.retry import Retryable
from syncer.runtime.scheduler import Priority
from syncer.status.heartbeat import Heartbeat, lease_name
from syncer.status.history import History
from syncer.status.store import Origin, Statuses, Stored
from syncer.supercluster.catalog import Catalog
from syncer.supercluster.cluster import Super
from syncer.tenant.session import Dependencies
from syncer.tenant.worker import Worker

# For each 1,000 tenants, over all shards. With one standby's share and the bursts, it stays under 50.
_WRITES_PER_SECOND, _BURST = 40, 3
_STANDBY_COST = 10  # a standby writes a tenth as often as the leader
_CANNOT_WRITE = "cannot write a TenantStatus"
log = structlog.get_logger()


class StatusWriter:
    """Keys are the objects' names.

    A changed state or condition is written from the urgent queue. All else goes to the routine queue,
    which waits its turn behind the fleet's other work, and whose backlog thus delays no condition.
    """

    def __init__(self, in_super: Super, shared: Dependencies, shard: Shard, namespace: str) -> None:
        self._roster, self._catalogs, self._shard = in_super.roster, in_super.catalogs, shard
        self._leadership, self._duplicates = shared.leadership, shared.duplicates
        self._statuses = Statuses(in_super.watches, namespace)
        self._workers: dict[str, Worker] = {}
        self._histories: dict[str, History] = {}
        self._lock, self._pace = asyncio.Lock(), TokenBucket(_BURST, _WRITES_PER_SECOND)
        self._heartbeat = Heartbeat(
            in_super.client,
            namespace,
            shard,
            lambda: self._leadership.is_leader and self._statuses.is_working,
            lambda: self._tenant_count,
            lambda: shared.warnings.annotation,
        )
        self._tenant_count: int | None = None  # of this shard; None while the roster is incomplete
        self._routine = Controller(
            "status-counts",
            self._reconcile,
            log,
            scheduler=shared.scheduler,
            priority=Priority.LOW,
            failure_message=_CANNOT_WRITE,
        )
        self._urgent = urgent = Controller("status", self._triage, log, failure_message=_CANNOT_WRITE)
        delay = timings.STATUS_DELAY
        urgent.watch(self._statuses.edited, lambda name: [name], after=delay)
        urgent.watch(self._roster.changed, self._roster_changed, after=delay)
        for source in (self._statuses.listed, self._leadership.changed):
            urgent.watch(source, self._all_names, after=delay)
            self._heartbeat.controller.watch(source, lease_name(shard))
        self._heartbeat.controller.watch(shared.warnings.changed, lease_name(shard))
        for catalog in self._catalogs:
            urgent.watch(catalog.status_changed, self._all_names, after=delay)

    async def run(self) -> None:
        with self._statuses.changed.connected(self._note_cluster):
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._urgent.run(*self._roster_changed()))
                tasks.create_task(self._routine.run())
                tasks.create_task(self._heartbeat.controller.run())

    async def stop(self) -> None:
        """Store the unwritten history, and release the Lease that says that the statuses are being kept."""
        await asyncio.gather(self._flush(), self._heartbeat.release())

    @contextlib.contextmanager
    def following(self, worker: Worker) -> Iterator[None]:
        name = object_name(worker.member.registration.id)

        def queue(*_: object) -> None:
            if not self._statuses.is_off:
                self._urgent.queue.add_after(name, timings.STATUS_DELAY)

        def condition_changed(_: Type, __: str, old: Condition | None, new: Condition | None) -> None:
            stored = self._statuses.get(name)
            if (old, new) in ((None, PENDING), (PENDING, None)) and stored and stored.state == "synced":
                self._routine.queue.add_after(name, timings.STATUS_COUNTS_DELAY)  # work began or ended
            else:
                queue()

        def decided(event: Event) -> None:
            decision = health.decision(precise_timestamp(), event.reason, event.about, event.message)
            self._remember(name, History(decisions=[decision]))

        def refused(class_name: str) -> None:
            available = worker.session and worker.session.available
            if class_name and not (available and class_name in available.offer.objects):
                self._remember(
                    name, History(refusals={size.clip(class_name): Refusals(1, precise_timestamp())})
                )

        with (
            worker.changed.connected(queue),
            worker.status.changed.connected(condition_changed),
            worker.status.checked.connected(queue),
            worker.status.decided.connected(decided),
            worker.status.refused.connected(refused),
        ):
            self._workers[name] = worker
            queue()
            try:
                yield
            finally:
                del self._workers[name]
                queue()

    def stored(self, worker: Worker) -> TenantStatus | None:
        """What earlier leaders have stored of this tenant. None until that is known."""
        if not (self._statuses.is_readable or self._statuses.is_off):
            return None
        return _inherited(self._statuses.get(object_name(worker.member.registration.id)), worker)[0]

    def forget(self, tenant: str) -> None:
        """Its registration is gone. A worker that is only replaced leaves its history to the next."""
        self._histories.pop(object_name(tenant), None)

    def _remember(self, name: str, history: History) -> None:
        if not self._statuses.is_off:
            self._histories.setdefault(name, History()).add(history)
            self._routine.queue.add_after(name, timings.STATUS_COUNTS_DELAY)

    def _all_names(self) -> set[str]:
        return set() if self._statuses.is_off else {*self._workers, *self._statuses}

    def _roster_changed(self) -> list[str]:
        """Returns the names of the statuses whose tenants are not on it."""
        members = self._roster.members
        self._tenant_count = sum(map(self._shard.serves, members)) if self._roster.is_complete else None
        self._heartbeat.renew_soon()
        for name in self._statuses:
            self._note_cluster(name, None)
        return list(set(self._statuses) - set(map(object_name, members)))

    def _note_cluster(self, name: str, old: Stored | None) -> None:
        new = self._statuses.get(name)
        if old and not (new and (new.origin, new.tenant) == (old.origin, old.tenant)):
            self._duplicates.set_stored(old.origin.cluster, old.tenant, False)
        if new and new.origin.cluster:
            is_connected = new.state in ("syncing", "synced") and new.tenant in self._roster.members
            self._duplicates.set_stored(new.origin.cluster, new.tenant, is_connected)

    async def _triage(self, name: str) -> Result:
        worker = self._workers.get(name)
        if worker and self._leadership.is_leader:
            before, _ = _inherited(self._statuses.get(name), worker)
            status = health.with_conditions(before, worker.observe(self._super_error()), precise_timestamp())
            ready = condition(status, READY)
            if status == before or (ready and ready["reason"] in WORK_UNDER_WAY):
                self._routine.queue.add_after(name, timings.STATUS_COUNTS_DELAY)
                return None
        return await self._reconcile(name)

    async def _reconcile(self, name: str) -> Result:
        if not self._statuses.is_readable:  # the next list queues every name
            return None
        worker, is_leader = self._workers.get(name), self._leadership.is_leader
        if worker and is_leader and not self._super_error() and (wait := worker.until_work_is_slow()) > 0:
            return RequeueAfter(wait)  # quick work must not turn Ready off and on again
        async with self._lock:  # both queues may hold this name
            stored, worker = self._statuses.get(name), self._workers.get(name)
            if worker and (self._leadership.is_leader or (stored and name in self._histories)):
                has_written = await self._update(name, worker)
            else:
                has_written = await self._handle_leftover(name, stored) if stored and is_leader else False
        if has_written:
            share = max(self._shard.of / max(len(self._roster.members) / 1000, 1), 1)
            await self._pace.take(share if is_leader else share * _STANDBY_COST)
        return None

    async def _update(self, name: str, worker: Worker) -> bool:
        """True if it made a write."""
        stored = self._statuses.get(name)
        before, origin = _inherited(stored, worker)
        history = unwritten = self._histories.pop(name, None)
        try:
            status = before
            if history:
                status = counts.with_refusals(
                    health.with_decisions(status, history.decisions), history.refusals
                )
            if self._leadership.is_leader:
                status = self._with_observed(status, worker)
                if _outage_was_announced(before):
                    worker.operator_events.inherit_outage()
            elif stored and stored.origin.registration not in ("", origin.registration):
                return False  # the leader has yet to take it over from an earlier registration
            has_written = await self._statuses.write(name, stored, origin, size.fitted(status))
            unwritten = history and history.left_out_of(status)
            return has_written
        finally:
            if unwritten and worker.member.registration.id in self._roster.members:
                unwritten.add(self._histories.get(name, History()))
                self._histories[name] = unwritten

    def _with_observed(self, stored: TenantStatus, worker: Worker) -> TenantStatus:
        seen, now = worker.observe(self._super_error()), precise_timestamp()
        status = counts.with_classes(health.with_conditions(stored, seen, now), seen)
        return counts.with_demand(status, seen, now, since=timestamp(time.time() - timings.DEMAND_MEMORY))

    async def _handle_leftover(self, name: str, stored: Stored) -> bool:
        """True if it made a write."""
        tenant = stored.tenant
        is_ours = object_name(tenant) == name and self._shard.serves(tenant)
        if not is_ours or tenant in self._roster.members:
            return False
        if self._roster.is_complete:
            await self._statuses.delete(name, stored)
            return True
        status = health.with_unknown_registration(stored.parse(), precise_timestamp())
        return await self._statuses.write(name, stored, stored.origin, size.fitted(status))

    async def _flush(self) -> None:
        """At full speed. It gives up when super stops answering, or when time is up."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timings.STATUS_FLUSH):
                await asyncio.wait_for(self._lock.acquire(), timings.RELEASE_TIMEOUT)  # and never released
                for name in [*self._histories] * 2:  # a second try, for a conflict with the next leader
                    if self._statuses.is_readable and name in self._histories and name in self._workers:
                        with contextlib.suppress(Retryable):
                            update = self._update(name, self._workers[name])
                            await asyncio.wait_for(update, timings.RELEASE_TIMEOUT)
        if lost := sum(bool(each.decisions) for each in self._histories.values()):
            log.warning("stopping before the latest decisions are in TenantStatus", tenants=lost)

    def _super_error(self) -> str | None:
        return super_error(self._catalogs)


def super_error(catalogs: Iterable[Catalog]) -> str | None:
    """An outage of super does not count: no status can be written then, and afterwards it is over."""
    for catalog in catalogs:
        error, plural = catalog.informer.error, catalog.kind.plural
        if isinstance(error, ApiError) and error.status == 403:
            return f"The daemon may not read super's {plural}: {plain(str(error), 600)}"
        if error and not catalog.has_been_read:
            return f"The daemon has not been able to read super's {plural}: {plain(str(error), 600)}"
    return None


def _inherited(stored: Stored | None, worker: Worker) -> tuple[TenantStatus, Origin]:
    """The status to build on, and its origin. A new registration inherits only from its own cluster."""
    registration = worker.member.registration
    origin = Origin(registration.about["uid"], worker.cluster)
    if stored and stored.tenant == registration.id:
        is_same_cluster = origin.cluster and origin.cluster == stored.origin.cluster
        if is_same_cluster or stored.origin.registration in ("", origin.registration):
            return stored.parse(), origin._replace(cluster=origin.cluster or stored.origin.cluster)
    return TenantStatus(tenant=registration.id, state="syncing"), origin


def _outage_was_announced(stored: TenantStatus) -> bool:
    """Whether it shows an outage that got a TenantUnhealthy Event. A brief one gets none."""
    if stored["state"] != "unreachable":
        return stored["state"] in UNHEALTHY
    connected = condition(stored, Type.CONNECTED)
    return not connected or connected["lastTransitionTime"] < timestamp(time.time() - timings.BRIEF_OUTAGE)
