"""Whose a claim or a pod in super is, and what that tenant is offered."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from syncer.kube.client import Json, core
from syncer.rules import enforcement
from syncer.rules.enforcement import ATTRIBUTES_CLASS, OwningPod, Requested
from syncer.rules.offer import Offer
from syncer.rules.policy import Policy
from syncer.rules.shards import Shard
from syncer.supercluster.cluster import Super
from syncer.supercluster.platforms import PLATFORMS
from syncer.supercluster.platforms.base import ClaimOrigin
from syncer.supercluster.roster import Member


def origins_of(obj: Json) -> list[ClaimOrigin]:
    """A platform overwrites its own marks and passes on the others', so all but one of these are forged."""
    return [origin for platform in PLATFORMS.values() if (origin := platform.origin_of(obj))]


class Owners:
    """Answers from the caches, also while super cannot be read."""

    def __init__(self, in_super: Super, shard: Shard) -> None:
        self.catalogs = {
            each.kind.name: each
            for each in in_super.catalogs
            if each.kind.is_storage_class or each.kind.name == ATTRIBUTES_CLASS
        }
        self._client, self._roster, self._shard = in_super.client, in_super.roster, shard
        self._indexed: Mapping[str, Member] = {}
        self._by_scope: dict[str | None, list[Member]] = {}

    def of(self, origin: ClaimOrigin) -> list[Member]:
        """The tenants that it names, whichever shard serves them."""
        if self._indexed is not self._roster.members:
            self._indexed, self._by_scope = self._roster.members, defaultdict(list)
            for member in self._indexed.values():
                self._by_scope[member.registration.claim_scope].append(member)
        return self._by_scope.get(origin.claim_scope, [])

    def may_be_out_of_reach(self, origin: ClaimOrigin) -> bool:
        """It names a tenant that puts its claims in other namespaces, as that tenant's status says."""
        return any(
            _without_namespace(each.claim_scope) == _without_namespace(origin.claim_scope)
            for each, _, _ in self._roster.members.values()
            if each.why_out_of_reach and each.claim_scope and not each.claim_namespaces
        )

    def is_served(self, member: Member) -> bool:
        return self._shard.serves(member.registration.id)

    def offers(self, policy: Policy) -> dict[str, Offer]:
        """By kind, for the kinds that have been read."""
        return {kind: catalog.offer(policy) for kind, catalog in self.catalogs.items() if catalog.is_ready}

    def suspects(
        self, pod: OwningPod, claim_scopes: Collection[str], requested: Collection[Requested]
    ) -> list[Member]:
        """The tenants that may own this pod's claim, and may not have what it asks for.

        `claim_scopes` are from the claim's own marks. If there is no suspect, the pod need not be read.
        """
        return [
            member
            for member in self._roster.members.values()
            if member.registration.claim_scope in claim_scopes or _may_own(member, pod)
            if (policy := member.policy) and enforcement.is_asked_for(policy) and self.is_served(member)
            if enforcement.refused(requested, self.offers(policy), member.registration.is_own_class)
        ]

    async def read(self, pod: OwningPod) -> Json | None:
        """None if it has gone. Its claim's own marks are then all that shows whose that is."""
        found = await self._client.get(core("pods", pod.namespace), pod.name)
        return found if found and found["metadata"]["uid"] == pod.uid else None


def _without_namespace(claim_scope: str) -> tuple[str, str]:
    return claim_scope.partition(" ")[0], claim_scope.rpartition("/")[2]


def _may_own(member: Member, pod: OwningPod) -> bool:
    where, policy = member.registration.claim_namespaces, member.policy
    return bool(
        policy and policy.traits.passes_on.ephemeral_volumes and where and where.may_include(pod.namespace)
    )
