"""Judges a claim or a pod in super. It rests on super alone, so a tenant gains nothing by cutting us off.

If super cannot be read, the cache decides: a platform retries a wrong refusal, but a wrong admission stays.
"""

import asyncio
import contextlib
import time
from collections.abc import Collection, Mapping, Set
from typing import NamedTuple

import structlog

from syncer import telemetry
from syncer.enforcement.owners import Owners, origins_of
from syncer.kube.client import Json
from syncer.kube.errors import KubeError
from syncer.rules import enforcement
from syncer.rules.admission import CLAIM
from syncer.rules.claims.claim import POD
from syncer.rules.enforcement import OwningPod, Requested
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.offer import Offer
from syncer.rules.policy import Policy
from syncer.rules.text import plain
from syncer.runtime import timings
from syncer.runtime.ratelimit import TokenBucket
from syncer.supercluster.platforms.base import NAME_CUT, ClaimOrigin
from syncer.supercluster.roster import Member, Roster
from syncer.tenant.claims.refusals import SuperRefusal
from syncer.tenant.worker import Worker

# Calls that may wait for a live read at once. In a burst, the others have no time left for one.
_MOST_WAITING = 4
log = structlog.get_logger()


class Review(NamedTuple):
    kind: str  # of a claim or a pod
    new: Json
    old: Json | None = None  # for an update
    is_dry_run: bool = False


class ClaimCheck:
    def __init__(self, roster: Roster, owners: Owners, workers: Mapping[str, Worker]) -> None:
        self._roster, self._owners, self._workers = roster, owners, workers
        self._waiting = asyncio.Semaphore(_MOST_WAITING)
        # Two limits on log lines, so that a flood of refusals cannot hide an admission.
        self._refusal_lines = TokenBucket(burst=100, per_second=2)
        self._unjudged_lines = TokenBucket(burst=1000, per_second=10)
        for kind in (CLAIM, POD):  # increase() would miss the first count of a new series
            telemetry.ADMISSIONS.labels(kind, "unjudged")

    async def refusal(self, review: Review) -> str | None:
        arrived, requested = time.monotonic(), self._requested(review)
        pod = OwningPod.of(review.new) if review.kind == CLAIM else None
        if pod is None:
            return await self._judge(review, review.new, requested, arrived)
        suspects = self._owners.suspects(pod, (), requested)
        if not (suspects or origins_of(review.new)):
            return None
        try:
            async with asyncio.timeout(timings.LIVE_READ_PATIENCE):
                found = await self._owners.read(pod)
        except (KubeError, TimeoutError) as error:  # it may be super's own pod, which must not be held up
            refusal = await self._judge(review, review.new, requested, arrived)
            if suspects and not refusal:
                self.note_unjudged(review, f"its pod cannot be read: {str(error) or 'no answer'}")
            return refusal
        if found:
            requested = enforcement.as_ephemeral_volume(requested, review.new, found)
        return await self._judge(review, found or review.new, requested, arrived)

    def note_unjudged(self, review: Review | None, why: str) -> None:
        """For everything that may be a tenant's and is admitted without a verdict."""
        if review and review.is_dry_run:
            return
        kind, metadata = (review.kind, review.new["metadata"]) if review else (CLAIM, {})
        telemetry.ADMISSIONS.labels(kind, "unjudged").inc()
        if self._unjudged_lines.try_take():
            about = {key: metadata[key] for key in ("namespace", "name") if key in metadata}
            log.warning("admitted in super unjudged", kind=kind, **about, why=plain(why, 600))

    def _requested(self, review: Review) -> list[Requested]:
        if review.old:
            return enforcement.requested_by_update(review.old, review.new)
        read = enforcement.requested_by_pod if review.kind == POD else enforcement.requested_by_claim
        return read(review.new, self._super_classes())

    def _super_classes(self) -> Collection[Json]:
        return self._owners.catalogs[STORAGE_CLASS.name].informer.items.values()

    async def _judge(
        self, review: Review, marked: Json, requested: list[Requested], arrived: float
    ) -> str | None:
        """It must pass for every tenant that the marks of `marked` name, so a forger hurts only itself."""
        origins = origins_of(marked)
        owners = [(origin, member) for origin in origins for member in self._owners.of(origin)]
        served = [member for _, member in owners if self._owners.is_served(member)]
        policies = {each.policy for each in served if each.policy and enforcement.applies(each.policy)}
        refused = _refused(requested, served, {each: self._owners.offers(each) for each in policies})
        kinds = {each.kind for each in requested}
        catalogs = [catalog for kind, catalog in self._owners.catalogs.items() if kind in kinds]
        # The class may have been published a moment ago, or withdrawn while the watch was down.
        is_doubtful = refused or not all(each.informer.is_current for each in catalogs)
        if policies and is_doubtful and not self._waiting.locked():
            refused = _refused(requested, served, await self._fresh_offers(policies, kinds, arrived))
        if refused:
            if not review.is_dry_run:
                telemetry.ADMISSIONS.labels(review.kind, "denied").inc()
                for origin, member in owners:
                    self._report(origin, member, refused, is_certain=len(origins) == len(owners) == 1)
            return enforcement.refusal(next(iter(refused.values())))
        why = self._why_unjudged(marked, origins, served, kinds if policies else set()) if requested else None
        if policies and not review.old:
            why = why or enforcement.why_no_class_decides(review.kind, review.new, self._super_classes())
        if why:
            self.note_unjudged(review, why)
        elif policies and not review.is_dry_run:
            telemetry.ADMISSIONS.labels(review.kind, "allowed").inc()
        return None

    async def _fresh_offers(
        self, policies: Set[Policy], kinds: Set[str], since: float
    ) -> dict[Policy, dict[str, Offer]]:
        """Where the read fails or is late, the last known offer stands."""
        fresh: dict[Policy, dict[str, Offer]] = {policy: {} for policy in policies}
        with contextlib.suppress(TimeoutError):
            async with self._waiting, asyncio.timeout(timings.REFUSAL_PATIENCE):
                for kind in kinds & self._owners.catalogs.keys():
                    for policy in policies:
                        if offer := await self._owners.catalogs[kind].live_offer(policy, since):
                            fresh[policy][kind] = offer
        return {policy: self._owners.offers(policy) | offers for policy, offers in fresh.items()}

    def _why_unjudged(
        self, marked: Json, origins: list[ClaimOrigin], served: list[Member], kinds: Set[str]
    ) -> str | None:
        if not enforcement.is_wanted(self._roster.settings):
            return None
        if origins and not any(map(self._owners.of, origins)):
            if not self._roster.is_complete:
                return "its tenant is not known, and the tenants cannot be read"
            of_a_source = any(platform.origin_of(marked) for platform in self._roster.platforms)
            if of_a_source and not any(map(self._owners.may_be_out_of_reach, origins)):
                return f"its marks name {origins[0].claim_scope}, which is no registered tenant"
        if unknown := [each.registration.id for each in served if each.policy is None]:
            return f"the policy of tenant {unknown[0]} is not known"
        for kind in sorted(kinds):
            if kind not in self._owners.catalogs:
                return f"it names a {kind}, which is not among the settings' kinds"
            if not self._owners.catalogs[kind].is_ready:
                return f"super's {kind} objects have not been read"
        return None

    def _report(
        self, origin: ClaimOrigin, member: Member, refused: Mapping[str, Requested], *, is_certain: bool
    ) -> None:
        id_ = member.registration.id
        if what := refused.get(id_):
            what = what._replace(name=what.name[: NAME_CUT - 1])
        if what and self._refusal_lines.try_take():
            about = {"pod": origin.key, "volume": what.volume} if what.volume else {"claim": origin.key}
            details = {**about, "kind": what.kind, "class": what.name, "may_be_forged": not is_certain}
            log.info("refused a claim in super", tenant=id_, **details)
        if worker := self._workers.get(id_):
            is_pod = any(each.volume for each in refused.values())
            if worker.session and worker.session.refusals and (is_certain or not is_pod):
                worker.session.refusals.add(SuperRefusal(origin, what, is_certain))
            elif what and is_certain and what.kind == STORAGE_CLASS.name:  # the tenant is not connected
                worker.status.refused.fire(what.name)


def _refused(
    requested: list[Requested], members: list[Member], offers: Mapping[Policy, Mapping[str, Offer]]
) -> dict[str, Requested]:
    """By tenant, the class that it may not have."""
    return {
        registration.id: what
        for registration, policy, _ in members
        if policy and policy in offers
        if (what := enforcement.refused(requested, offers[policy], registration.is_own_class))
    }
