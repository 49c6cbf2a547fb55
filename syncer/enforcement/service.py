"""The wiring of enforcement, and each tenant's ClaimsEnforced condition."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

import structlog
from aiohttp import web

from syncer.enforcement.check import ClaimCheck
from syncer.enforcement.configuration import ClaimsConfiguration
from syncer.enforcement.endpoint import ClaimsEndpoint
from syncer.enforcement.owners import Owners
from syncer.enforcement.removal import StaleShards
from syncer.rules import enforcement
from syncer.rules.claims_webhook import token_in
from syncer.rules.shards import Shard
from syncer.rules.status.conditions import Condition, Type
from syncer.runtime import timings
from syncer.runtime.controller import Controller, RequeueAfter, Result
from syncer.runtime.leadership import Leadership
from syncer.supercluster.cluster import Super
from syncer.supercluster.platforms.base import is_forbidden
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
        self._roster, self._workers, self._address = in_super.roster, workers, address
        self._client, self._namespace, self._shard = in_super.client, namespace, shard
        self._owners = Owners(in_super, shard)
        self._check = ClaimCheck(self._roster, self._owners, workers)
        self._endpoint = ClaimsEndpoint(self._check, namespace, shard.number)
        self._why_off: Condition | None = None
        self._has_been_ready = self._knows_tenants = False
        self._roster.changed.connect(self._roster_changed)
        if not in_super.classes:
            self._why_off, address = enforcement.NO_CLASSES, None
        elif not address:
            self._why_off = enforcement.NO_ADMISSION
        self._configuration = ClaimsConfiguration(
            in_super.client, namespace, shard.number, address, self._is_wanted, self._roster.changed
        )

    def can_judge(self) -> bool:
        """For the readiness probe. Once true it stays so: what was last read is better than no answer."""
        self._has_been_ready = self._has_been_ready or not self._is_answering() or self._knows_enough()
        return self._has_been_ready

    async def until_no_longer_called(self, hurry: asyncio.Event) -> None:
        """At shutdown. It returns at once unless super has a webhook that calls us."""
        if self._is_wanted() and self._configuration.token and not hurry.is_set():
            log.info("answering super until it stops calling; a second signal ends that")
            await self._endpoint.until_no_longer_called(hurry)

    def ahead_of(self, other: Handler) -> Handler:
        """A handler that answers super, and leaves every other path to `other`."""

        def handle(request: web.BaseRequest) -> Awaitable[web.StreamResponse]:
            if self._configuration.has_path(request.path):
                return self._endpoint.handle(request)
            if self._is_answering() and not self._configuration.token and token_in(request.path):
                self._check.note_unjudged(None, "the webhook configuration has not been read")
            return other(request)

        return handle

    async def run(self, leadership: Leadership) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._configuration.follow())
            await leadership.during(self._lead)

    def _is_wanted(self) -> bool:
        return enforcement.is_wanted(self._roster.settings)

    def _is_answering(self) -> bool:
        return self._why_off is None and self._is_wanted()

    def _roster_changed(self) -> None:
        """Checked here, when `members` has caught up with the sources. Only those with counterparts count."""
        platforms = (each for each in self._roster.platforms if each.has_counterparts)
        self._knows_tenants = not any(each.unread(required_only=True) for each in platforms)

    def _knows_enough(self) -> bool:
        """Waiting does not cure a 403. What it hides is counted as unjudged."""
        members, catalogs = self._roster.members.values(), self._owners.catalogs.values()
        return (
            bool(self._address and self._address.ca_bundle is not None)
            and self._configuration.has_been_read
            and all(each.has_been_read or is_forbidden(each.informer) for each in catalogs)
            and self._knows_tenants
            and all(each.policy for each in members if each.registration.claim_scope)
        )

    async def _lead(self) -> None:
        controller = Controller("enforcement", self._reconcile, log)
        controller.watch(self._roster.changed, _SUBJECT)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._configuration.keep())
                if self._shard.number == 0:
                    tasks.create_task(StaleShards(self._client, self._namespace, self._shard.of).run())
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
        if not self._is_wanted():
            return None
        return enforcement.condition(
            self._why_off or self._configuration.condition,
            member.policy,
            has_counterparts=member.registration.claim_scope is not None,
            why_out_of_reach=member.registration.why_out_of_reach,
        )
