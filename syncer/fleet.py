"""Exactly one running worker for each tenant."""

import asyncio
import contextlib
import resource
from collections import Counter
from collections.abc import Iterator

import structlog
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from syncer.rules import status
from syncer.rules.shards import Shard
from syncer.rules.signatures import webhook_token
from syncer.runtime import timings
from syncer.runtime.controller import Controller
from syncer.source.roster import Member
from syncer.source.supercluster import Super
from syncer.tenant.session import Dependencies
from syncer.tenant.worker import Worker

_SPARE_FILES = 256
# Beside a watch for each kind: one of claims, the connection for requests, a spare, and admission.
_FILES_PER_TENANT = 4
log = structlog.get_logger()


class Fleet(Collector):
    def __init__(self, in_super: Super, shared: Dependencies, shard: Shard) -> None:
        self.workers: dict[str, Worker] = {}
        self.by_token: dict[str, Worker] = {}  # by the last part of each tenant's webhook path
        self._super, self._shared, self._shard = in_super, shared, shard
        self._controller = Controller("fleet", self._reconcile, log, on_idle=self._check_file_limit)
        self._group = asyncio.TaskGroup()
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._members: dict[str, Member] = {}  # of all shards, as last seen
        self._files_warned_at = 0

    async def run(self) -> None:
        await self._super.first_answers()
        with self._super.roster.changed.connected(self._roster_changed):
            self._roster_changed()
            async with self._group:
                await self._controller.run()

    async def drain(self) -> None:
        """Give Events and records that are still on their way a moment to arrive."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timings.DRAIN_TIMEOUT):
                while any(
                    each.session and not each.session.events.is_flushed for each in self.workers.values()
                ):
                    await asyncio.sleep(0.02)

    def has_copies(self, name: str) -> bool:
        """Whether a tenant may have a copy of this class. One whose classes are unknown may."""
        if (
            not self._super.roster.settled.is_set()
            or self._members is not self._super.roster.members
            or not self._controller.is_idle
        ):
            return True
        found = ((worker.has_class(name), worker) for worker in self.workers.values())
        return any(worker.state != "invalid" if has_it is None else has_it for has_it, worker in found)

    def _roster_changed(self) -> None:
        before, self._members = self._members, self._super.roster.members
        for id_ in [*(before.keys() - self._members.keys()), *self._members]:
            if before.get(id_) != self._members.get(id_):
                self._controller.queue.add_now(id_)

    async def _reconcile(self, id_: str) -> None:
        member, worker = self._members.get(id_), self.workers.get(id_)
        if not self._shard.serves(id_) or (worker and member and worker.update(member)):
            return
        if worker:
            del self.by_token[webhook_token(worker.member.registration.about["uid"])], self.workers[id_]
            self._tasks[id_].cancel()
            await asyncio.wait([self._tasks.pop(id_)])
        if member:
            self.workers[id_] = self.by_token[webhook_token(member.registration.about["uid"])] = Worker(
                self._shared, member
            )
            self._tasks[id_] = self._group.create_task(self.workers[id_].run(), name=id_)
        if member and not worker:
            log.info("the tenant joined", tenant=id_, policy=member.policy.name if member.policy else None)
        elif worker and not member:
            log.info("the tenant left", tenant=id_)

    def _check_file_limit(self, is_idle: bool) -> None:
        limit, count = resource.getrlimit(resource.RLIMIT_NOFILE)[0], len(self.workers)
        needed = _SPARE_FILES + count * (_FILES_PER_TENANT + len(self._super.catalogs))
        if is_idle and 0 < limit < needed and needed > 1.1 * self._files_warned_at:
            self._files_warned_at = needed
            what = f"the open-file limit (ulimit -n) is {limit}, and must be at least {needed}"
            log.error(what, limit=limit, needed=needed, tenants=count)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Read off the workers at each scrape, so that a tenant that leaves takes its series with it."""
        workers = self.workers if self._shared.leadership.is_leader else {}
        states = {id_: worker.state for id_, worker in workers.items()}
        counts = Counter(states.values())
        tenants = GaugeMetricFamily("syncer_tenants", "Tenants in each state.", labels=["state"])
        for state in status.STATES:
            tenants.add_metric([state], counts[state])
        synced = GaugeMetricFamily(
            "syncer_tenant_synced", "1 if the tenant matches super.", labels=["tenant"]
        )
        reached = GaugeMetricFamily(
            "syncer_tenant_webhook_reachable", "1 if its apiserver reaches the webhook.", labels=["tenant"]
        )
        paused = GaugeMetricFamily("syncer_tenant_paused", "1 for each paused tenant.", labels=["tenant"])
        for id_, worker in workers.items():
            if states[id_] == "paused":
                paused.add_metric([id_], 1)
            synced.add_metric([id_], states[id_] == "synced")
            if (reachable := status.webhook_reachable(worker.status.conditions)) is not None:
                reached.add_metric([id_], reachable)
        yield from (tenants, synced, paused, reached)
        unoffered = [
            status.first(each.status.conditions, status.Type.CLASSES_OFFERED) for each in workers.values()
        ]
        reasons = Counter(condition.reason for condition in unoffered if condition)
        yield GaugeMetricFamily(
            "syncer_tenants_offered_nothing", "Tenants that are offered no class.", reasons.total()
        )
        yield GaugeMetricFamily(
            "syncer_withdrawals_held", "Tenants in which a withdrawal is held.", reasons["WithdrawalHeld"]
        )
