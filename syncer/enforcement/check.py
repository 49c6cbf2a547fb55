"""Judges a new claim in super. It rests on super alone, so a tenant gains nothing by cutting us off."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import structlog

from syncer import telemetry
from syncer.kube.client import Json
from syncer.rules import enforcement
from syncer.rules.admission import CLAIM
from syncer.rules.offer import Offer
from syncer.rules.policy import Policy
from syncer.rules.shards import Shard
from syncer.runtime import timings
from syncer.runtime.ratelimit import TokenBucket
from syncer.supercluster.catalog import Catalog
from syncer.supercluster.platforms import PLATFORMS
from syncer.supercluster.platforms.base import ClaimOrigin, Registration
from syncer.supercluster.roster import Member, Roster
from syncer.tenant.claims.refusals import Refusal
from syncer.tenant.worker import Worker

_LONGEST_NAME = 253
log = structlog.get_logger()


class _Owner(NamedTuple):
    registration: Registration
    origin: ClaimOrigin
    policy: Policy | None  # None unless it is to be enforced


class ClaimCheck:
    def __init__(self, roster: Roster, catalog: Catalog, workers: Mapping[str, Worker], shard: Shard) -> None:
        self._roster, self._catalog, self._workers, self._shard = roster, catalog, workers, shard
        self._indexed: Mapping[str, Member] = {}
        self._by_scope: dict[str | None, list[Member]] = {}
        self._log_allowance = TokenBucket(burst=100, per_second=2)

    async def refuses(self, claim: Json, *, is_dry_run: bool) -> bool:
        """A platform overwrites its own marks and passes on the others'. So the true owner is always among
        the tenants that the claim reads as, and the claim must pass for each. A forger hurts only itself.
        """
        arrived, catalog = time.monotonic(), self._catalog
        origins = [origin for platform in PLATFORMS.values() if (origin := platform.origin_of(claim))]
        owners = [owner for origin in origins for owner in self._owners(origin)]
        policies = {owner.policy for owner in owners if owner.policy}
        if not policies or not catalog.is_ready:
            return False
        names = enforcement.requested(claim, catalog.informer.items.values())
        refused = _judge(names, owners, map(catalog.offer, policies))
        if refused:  # the class may have been published a moment ago
            refused = _judge(names, owners, await self._live_offers(policies, arrived))
        if not is_dry_run:
            telemetry.ADMISSIONS.labels(CLAIM, "denied" if refused else "allowed").inc()
            for owner in owners if refused else ():
                self._report(owner, refused.get(owner.registration.id), len(origins) == len(owners) == 1)
        return bool(refused)

    def _owners(self, origin: ClaimOrigin) -> Iterable[_Owner]:
        if self._indexed is not self._roster.members:
            self._indexed, self._by_scope = self._roster.members, defaultdict(list)
            for member in self._indexed.values():
                self._by_scope[member.registration.claim_scope].append(member)
        for registration, policy, is_current in self._by_scope.get(origin.claim_scope, ()):
            is_enforced = is_current and enforcement.applies(policy) and self._shard.serves(registration.id)
            yield _Owner(registration, origin, policy if is_enforced else None)

    async def _live_offers(self, policies: Iterable[Policy], since: float) -> list[Offer]:
        try:
            async with asyncio.timeout(timings.LIVE_READ_PATIENCE):
                offers = [await self._catalog.live_offer(policy, since) for policy in policies]
        except TimeoutError:
            if self._log_allowance.try_take():
                log.warning("admitted a claim in super unchecked: super is too slow to confirm a refusal")
            return []
        return [offer for offer in offers if offer]

    def _report(self, owner: _Owner, name: str | None, is_certain: bool) -> None:
        id_, name = owner.registration.id, name and name[:_LONGEST_NAME]
        if name and self._log_allowance.try_take():
            details = {"claim": owner.origin.key, "class": name, "may_be_forged": not is_certain}
            log.info("refused a claim in super", tenant=id_, **details)
        if worker := self._workers.get(id_):
            if name and is_certain:
                worker.status.refused.fire(name)
            if worker.session and worker.session.refusals:
                worker.session.refusals.add(Refusal(owner.origin, name, is_certain))


def _judge(names: list[str], owners: Iterable[_Owner], offers: Iterable[Offer]) -> dict[str, str]:
    """By tenant, the class that it may not have."""
    by_policy = {offer.policy: offer for offer in offers}
    return {
        registration.id: name
        for registration, _, policy in owners
        if policy in by_policy
        and (name := enforcement.refused(names, by_policy[policy], registration.is_own_class))
    }
