"""The wiring of enforcement, and each tenant's ClaimsEnforced condition."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

import structlog
from aiohttp import web

from syncer.enforcement.check import ClaimCheck
from syncer.enforcement.configuration import ClaimsConfiguration
from syncer.enforcement.endpoint import ClaimsEndpoint
from syncer.rules import enforcement
from syncer.rules.shards import Shard
from syncer.rules.status.conditions import Condition, Type
from syncer.runtime import timings
from syncer.runtime.controller import Controller, RequeueAfter, Result
from syncer.runtime.leadership import Leadership
from syncer.supercluster.cluster import Super
from syncer.supercluster.roster import Member
from syncer.tenant.webhook import WebhookAddress
from syncer.tenant.worker import Worker

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
_SUBJECT = "enforcement"
log = structlog.get_logger()


class Enforcement:
    def __init__(
        self,
        in_super: Super,
        namespace: str,
        shard: Shard,
        address: WebhookAddress | None,
        workers: Mapping[str, Worker],
    ) -> None:
        self._roster, self._workers = in_super.roster, workers
        self._endpoint: ClaimsEndpoint | None = None
        self._why_off: Condition | None = None
        if not in_super.classes:
            self._why_off, address = enforcement.NO_CLASSES, None
        elif not address:
            self._why_off = enforcement.NO_ADMISSION
        else:
            check = ClaimCheck(self._roster, in_super.classes, workers, shard)
            self._endpoint = ClaimsEndpoint(check, lambda: self._configuration.token, namespace, shard.number)
        self._configuration: ClaimsConfiguration = ClaimsConfiguration(
            in_super.client, namespace, shard.number, address, self._is_wanted, self._roster.changed
        )

    def ahead_of(self, other: Handler) -> Handler:
        """A handler that answers super, and leaves every other path to `other`."""

        def handle(request: web.BaseRequest) -> Awaitable[web.StreamResponse]:
            if self._endpoint and self._endpoint.serves(request.path):
                return self._endpoint.handle(request)
            return other(request)

        return handle

    async def run(self, leadership: Leadership) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._configuration.follow())
            await leadership.during(self._lead)

    def _is_wanted(self) -> bool:
        return enforcement.is_wanted(self._roster.settings)

    async def _lead(self) -> None:
        controller = Controller("enforcement", self._reconcile, log)
        controller.watch(self._roster.changed, _SUBJECT)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._configuration.keep())
                await controller.run(_SUBJECT)
        finally:
            for worker in self._workers.values():
                worker.status.set_condition(Type.CLAIMS_ENFORCED, _SUBJECT, None)

    async def _reconcile(self, _: str) -> Result:
        """Repeats while enforcement is in use, to reach workers that start after the roster has changed."""
        conditions = {worker: self._condition(worker.member) for worker in self._workers.values()}
        for worker, condition in conditions.items():
            worker.status.set_condition(Type.CLAIMS_ENFORCED, _SUBJECT, condition)
        is_in_use = self._is_wanted() or any(conditions.values())
        return RequeueAfter(timings.ENFORCEMENT_STATUS) if is_in_use else None

    def _condition(self, member: Member) -> Condition | None:
        if not enforcement.applies(member.policy):
            return None
        return enforcement.condition(
            self._why_off or self._configuration.condition,
            has_counterparts=member.registration.claim_scope is not None,
            why_unrecognised=member.registration.why_claims_unrecognised,
            policy_is_current=member.is_current,
        )
