"""The storage limits of super's ResourceQuotas, and whether claims fit them."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from syncer.rules import objects, quantities
from syncer.rules.objects import Json
from syncer.rules.offer import Offer

_OF_CLASS = ".storageclass.storage.k8s.io/"
_COUNTS_CLAIMS = {
    "requests.storage": False,
    "persistentvolumeclaims": True,
    "count/persistentvolumeclaims": True,
}
_LONGEST_NAMESPACE, _KEPT_BEFORE_HASH = 63, 57


class ClaimNamespaces(NamedTuple):
    """Where in super a tenant's claims live."""

    name: str
    is_prefix: bool = False  # each tenant namespace becomes <name>-<namespace>, as in VirtualCluster

    def of(self, namespace: str) -> str:
        """The namespace in super for the claims of this namespace of the tenant."""
        joined = f"{self.name}-{namespace}" if self.is_prefix else self.name
        if len(joined) <= _LONGEST_NAMESPACE:
            return joined
        return f"{joined[:_KEPT_BEFORE_HASH]}-{hashlib.sha256(joined.encode()).hexdigest()[:5]}"

    def may_include(self, in_super: str) -> bool:
        if self.is_prefix:
            return in_super.startswith(f"{self.name}-"[:_KEPT_BEFORE_HASH])
        return in_super == self.name


class Limit(NamedTuple):
    """One line of a quota. The quota's name is left out, since it may name a private class."""

    class_name: str  # empty if it covers every class
    counts_claims: bool  # otherwise bytes
    used: int
    hard: int

    @property
    def left(self) -> int:
        return max(self.hard - self.used, 0)


class Request(NamedTuple):
    class_name: str | None
    claims: int
    bytes: int


class Shortfall(NamedTuple):
    limit: Limit
    asked: int


def limits_of(quota: Json) -> tuple[Limit, ...]:
    """From its status, which is what the apiserver enforces. A scoped quota may not apply, so has none."""
    if objects.dig(quota, "spec.scopes") or objects.dig(quota, "spec.scopeSelector.matchExpressions"):
        return ()
    used, found = objects.dig(quota, "status.used") or {}, []
    limits = objects.dig(quota, "status.hard") or objects.dig(quota, "spec.hard") or {}
    for key, hard in sorted(limits.items()):
        class_name, _, resource = key.rpartition(_OF_CLASS)
        if resource in _COUNTS_CLAIMS:
            figures = quantities.parse(used.get(key)), quantities.parse(hard)
            found.append(Limit(class_name, _COUNTS_CLAIMS[resource], *figures))
    return tuple(found)


def visible(limits: Iterable[Limit], offer: Offer) -> list[Limit]:
    """The limits that apply to this tenant, without those that would reveal a class it is not offered."""
    # If the platform renames classes, no limit on a class applies to this tenant's claims.
    names = offer.objects if offer.policy.traits.passes_on.class_name else ()
    return [each for each in limits if not each.class_name or each.class_name in names]


def shortfall(limits: Iterable[Limit], offer: Offer, requests: Sequence[Request]) -> Shortfall | None:
    """The tightest limit that these requests, taken together, do not fit."""
    found = []
    for limit in visible(limits, offer):
        covered = (each for each in requests if limit.class_name in ("", each.class_name))
        asked = sum(each.claims if limit.counts_claims else each.bytes for each in covered)
        if asked > limit.left:
            found.append(Shortfall(limit, asked))
    return min(found, key=lambda each: (each.limit.counts_claims, each.limit.left, each), default=None)


def left(limits: Iterable[Limit], class_name: str, *, counts_claims: bool) -> int | None:
    """What new claims of a class can still have. None if nothing limits it."""
    covering = (each for each in limits if each.class_name in ("", class_name))
    return min((each.left for each in covering if each.counts_claims == counts_claims), default=None)
