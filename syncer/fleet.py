"""Exactly one running worker for each tenant."""

import asyncio
import contextlib
import itertools
import resource
from collections import Counter
from collections.abc import Iterator

import structlog
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from syncer.kube.pacing import Wakeup, reconnect_delay
from syncer.rules.shards import Shard
from syncer.rules.signatures import webhook_token
from syncer.source.roster import Member
from syncer.tenant.context import Shared
from syncer.tenant.health import STATES
from syncer.tenant.worker import Worker

_SPARE_FILES = 256
# Beside a watch for each kind: one of claims, the connection for requests, a spare, and admission.
_FILES_PER_TENANT = 4
log = structlog.get_logger()


class Fleet(Collector):
    def __init__(self, shared: Shared, shard: Shard) -> None:
        self.by_token: dict[str, Worker] = {}
        self._shared, self._shard = shared, shard
        self._workers: dict[str, Worker] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._served: dict[str, bool] = {}
        self._files_warned_at = 0

    async def run(self) -> None:
        in_super, changed = self._shared.super, Wakeup()
        await in_super.identify()
        await in_super.first_answers()
        with in_super.roster.changed.connected(changed.ring):
            async with asyncio.TaskGroup() as tasks:
                while True:
                    self._follow(in_super.roster.members, tasks)
                    await changed.wait()

    async def drain(self, seconds: float) -> None:
        """Give Events and records that are still on their way a moment to arrive."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while any(
                    each.session and not each.session.journal.is_flushed for each in self._workers.values()
                ):
                    await asyncio.sleep(0.02)

    def _follow(self, members: dict[str, Member], tasks: asyncio.TaskGroup) -> None:
        self._served = {
            id_: self._served[id_] if id_ in self._served else self._shard.serves(id_) for id_ in members
        }
        for id_ in self._workers.keys() - members.keys():
            log.info("the tenant left", tenant=id_)
            self._retire(id_)
        for id_, member in members.items():
            worker = self._workers.get(id_)
            if not self._served[id_] or (worker and (worker.member == member or worker.adapt(member))):
                continue
            if worker is None:
                log.info(
                    "the tenant joined", tenant=id_, policy=member.policy.name if member.policy else None
                )
            predecessor = self._retire(id_) if worker else None
            self._enlist(member)
            self._tasks[id_] = tasks.create_task(self._supervise(id_, predecessor), name=id_)
        self._shared.fleet_size = len(self._workers)
        self._check_file_limit()

    def _enlist(self, member: Member) -> None:
        worker = self._workers[member.registration.id] = Worker(self._shared, member)
        self.by_token[webhook_token(member.registration.about["uid"])] = worker

    def _retire(self, id_: str) -> asyncio.Task[None]:
        del self.by_token[webhook_token(self._workers.pop(id_).member.registration.about["uid"])]
        task = self._tasks.pop(id_)
        task.cancel()
        return task

    async def _supervise(self, id_: str, predecessor: asyncio.Task[None] | None) -> None:
        if predecessor:
            await asyncio.wait([predecessor])
            del predecessor
        for crashes in itertools.count(1):
            try:
                await self._workers[id_].run()
            except Exception:  # a defect that one tenant brings out must not stop the others
                log.exception("the tenant's worker failed, and starts again", tenant=id_)
            if (task := asyncio.current_task()) is not self._tasks.get(id_) or (task and task.cancelling()):
                return
            self._enlist(self._workers[id_].member)
            await asyncio.sleep(reconnect_delay(crashes))

    def _check_file_limit(self) -> None:
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        count = len(self._workers)
        needed = _SPARE_FILES + count * (_FILES_PER_TENANT + len(self._shared.super.catalogs))
        if 0 < limit < needed and needed > 1.1 * self._files_warned_at:
            self._files_warned_at = needed
            what = f"the open-file limit (ulimit -n) is {limit}, and must be at least {needed}"
            log.error(what, limit=limit, needed=needed, tenants=count)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Read off the workers at each scrape, so that a tenant that leaves takes its series with it."""
        workers = self._workers if self._shared.leadership else {}
        states = {id_: worker.state for id_, worker in workers.items()}
        counts = Counter(states.values())
        tenants = GaugeMetricFamily("syncer_tenants", "Tenants in each state.", labels=["state"])
        for state in STATES:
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
            if worker.session and (reachable := worker.session.webhook_reachable) is not None:
                reached.add_metric([id_], reachable)
        yield from (tenants, synced, paused, reached)
