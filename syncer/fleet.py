"""Exactly one running worker for each tenant."""

import asyncio
import contextlib
import resource

import structlog

from syncer.rules.shards import Shard
from syncer.rules.signatures import webhook_token
from syncer.runtime import timings
from syncer.runtime.controller import Controller
from syncer.status.writer import StatusWriter
from syncer.supercluster.cluster import Super
from syncer.supercluster.roster import Member
from syncer.tenant.session import Dependencies
from syncer.tenant.worker import Worker

_SPARE_FILES = 256
# Sockets besides one watch for each kind: the watch of claims, two for requests, and one for admission.
_FILES_PER_TENANT = 4
_FILES_FOR_OWN_NODES = 2  # the watches of CSINodes and CSIDrivers
log = structlog.get_logger()


class Fleet:
    def __init__(self, in_super: Super, shared: Dependencies, shard: Shard, namespace: str) -> None:
        self.workers: dict[str, Worker] = {}
        self.by_token: dict[str, Worker] = {}  # by the last part of each tenant's webhook path
        self._super, self._shared, self._shard = in_super, shared, shard
        self._controller = Controller("fleet", self._reconcile, log, on_idle=self._check_file_limit)
        self._controller.watch(in_super.roster.changed, self._changed_members, reset_backoff=True)
        self._statuses = StatusWriter(in_super, shared, shard, namespace)
        self.stored_status = self._statuses.stored
        self._group = asyncio.TaskGroup()
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._members: dict[str, Member] = {}  # of all shards, as last seen
        self._files_warned_at = 0

    async def run(self) -> None:
        await self._super.first_answers()
        async with self._group:
            self._group.create_task(self._statuses.run())
            await self._controller.run(*self._changed_members())

    async def drain(self) -> None:
        """Give Events, records and statuses that are still on their way a moment to arrive."""
        await asyncio.gather(self._statuses.stop(), self._drain_tenants())

    async def _drain_tenants(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timings.DRAIN_TIMEOUT):
                while any(
                    each.session and not each.session.events.is_flushed for each in self.workers.values()
                ):
                    await asyncio.sleep(0.02)

    def _changed_members(self) -> list[str]:
        before, self._members = self._members, self._super.roster.members
        ids = [*(before.keys() - self._members.keys()), *self._members]
        return [id_ for id_ in ids if before.get(id_) != self._members.get(id_)]

    async def _reconcile(self, id_: str) -> None:
        member, worker = self._members.get(id_), self.workers.get(id_)
        if not self._shard.serves(id_) or (worker and member and worker.update(member)):
            return
        if worker:
            del self.by_token[webhook_token(worker.member.registration.about["uid"])], self.workers[id_]
            self._tasks[id_].cancel()
            await asyncio.wait([self._tasks.pop(id_)])
        is_same = worker and member and worker.member.registration.about == member.registration.about
        if not is_same:
            self._statuses.forget(id_)
        if member:
            new = Worker(self._shared, member)
            if worker and is_same:
                new.operator_events.was_unhealthy = worker.operator_events.was_unhealthy
            self.workers[id_] = self.by_token[webhook_token(member.registration.about["uid"])] = new
            self._tasks[id_] = self._group.create_task(self._run_worker(new), name=id_)
        if member and not worker:
            log.info("the tenant joined", tenant=id_, policy=member.policy.name if member.policy else None)
        elif worker and not member:
            log.info("the tenant left", tenant=id_)

    async def _run_worker(self, worker: Worker) -> None:
        with self._statuses.following(worker):
            await worker.run()

    def _check_file_limit(self, is_idle: bool) -> None:
        limit, count = resource.getrlimit(resource.RLIMIT_NOFILE)[0], len(self.workers)
        policies = (worker.member.policy for worker in self.workers.values())
        needed = _SPARE_FILES + count * (_FILES_PER_TENANT + len(self._super.catalogs))
        needed += _FILES_FOR_OWN_NODES * sum(policy.traits.own_nodes for policy in policies if policy)
        if is_idle and 0 < limit < needed and needed > 1.1 * self._files_warned_at:
            self._files_warned_at = needed
            what = f"the open-file limit (ulimit -n) is {limit}, and must be at least {needed}"
            log.error(what, limit=limit, needed=needed, tenants=count)
