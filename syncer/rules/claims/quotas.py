"""The storage limits of super's ResourceQuotas and LimitRanges, and whether claims fit them."""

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
_ATTRIBUTES_CLASS = "VolumeAttributesClass"  # the only scope that matches claims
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


class Scope(NamedTuple):
    """A quota's condition on a claim's VolumeAttributesClass."""

    operator: str
    names: tuple[str, ...] = ()

    def matches(self, attributes_class: str) -> bool:
        is_named = attributes_class in self.names if self.names else bool(attributes_class)
        return is_named == (self.operator in ("In", "Exists"))


class Limit(NamedTuple):
    """One line of a quota. The quota's name is left out, since it may name a private class."""

    class_name: str  # empty if it covers every class
    counts_claims: bool  # otherwise bytes
    used: int
    hard: int
    scopes: tuple[Scope, ...] = ()  # they may name private VolumeAttributesClasses, so are never shown

    @property
    def left(self) -> int:
        return max(self.hard - self.used, 0)

    def covers(self, request: "Request") -> bool:
        in_scope = all(scope.matches(request.attributes_class) for scope in self.scopes)
        return in_scope and self.class_name in ("", request.class_name)


class Request(NamedTuple):
    class_name: str | None
    claims: int
    bytes: int
    attributes_class: str = ""
    kept: int = 0  # the bytes that a growing claim has already


class Shortfall(NamedTuple):
    limit: Limit
    asked: int
    kept: int = 0  # the part of the usage that is the growing claim's own

    @property
    def can_be_freed(self) -> bool:
        """Whether deleting other claims could make room. Under a limit of 0, it never can."""
        return self.kept + self.asked <= self.limit.hard


class SizeRange(NamedTuple):
    """The bytes that LimitRanges let one claim ask for, when it is made and when it is resized."""

    least: int = 0
    most: int | None = None

    def allows(self, size: int) -> bool:
        return self.least <= size and (self.most is None or size <= self.most)


ANY_SIZE = SizeRange()


def size_range_of(limit_range: Json) -> SizeRange:
    items = objects.dig(limit_range, "spec.limits") or ()
    return narrowest(_size_range(each) for each in items if each.get("type") == "PersistentVolumeClaim")


def _size_range(item: Json) -> SizeRange:
    least, most = objects.dig(item, "min.storage"), objects.dig(item, "max.storage")
    return SizeRange(quantities.parse(least), None if most is None else quantities.parse(most))


def narrowest(ranges: Iterable[SizeRange]) -> SizeRange:
    found = [ANY_SIZE, *ranges]
    most = min((each.most for each in found if each.most is not None), default=None)
    return SizeRange(max(each.least for each in found), most)


def limits_of(quota: Json) -> tuple[Limit, ...]:
    """From its status, which is what the apiserver enforces."""
    conditions = [
        *({"scopeName": name, "operator": "Exists"} for name in objects.dig(quota, "spec.scopes") or ()),
        *(objects.dig(quota, "spec.scopeSelector.matchExpressions") or ()),
    ]
    if any(each["scopeName"] != _ATTRIBUTES_CLASS for each in conditions):
        return ()
    scopes = tuple(Scope(each["operator"], tuple(each.get("values") or ())) for each in conditions)
    used, found = objects.dig(quota, "status.used") or {}, []
    limits = objects.dig(quota, "status.hard") or objects.dig(quota, "spec.hard") or {}
    for key, hard in sorted(limits.items()):
        class_name, _, resource = key.rpartition(_OF_CLASS)
        if resource in _COUNTS_CLAIMS:
            figures = quantities.parse(used.get(key)), quantities.parse(hard)
            found.append(Limit(class_name, _COUNTS_CLAIMS[resource], *figures, scopes))
    return tuple(found)


def visible(limits: Iterable[Limit], offer: Offer) -> list[Limit]:
    """The limits to list for this tenant. A scoped one holds only for some claims, and is left out."""
    return [each for each in _applying(limits, offer) if not each.scopes]


def _applying(limits: Iterable[Limit], offer: Offer) -> list[Limit]:
    """Without those that would reveal a class that the tenant is not offered."""
    # If the platform renames classes, no limit on a class applies to this tenant's claims.
    names = offer.objects if offer.policy.traits.passes_on.class_name else ()
    return [each for each in limits if not each.class_name or each.class_name in names]


def shortfall(limits: Iterable[Limit], offer: Offer, requests: Sequence[Request]) -> Shortfall | None:
    """A limit that these requests together do not fit: one that they never can, or else the tightest."""
    found = []
    for limit in _applying(limits, offer):
        covered = list(filter(limit.covers, requests))
        asked = sum(each.claims if limit.counts_claims else each.bytes for each in covered)
        if asked > limit.left:
            found.append(Shortfall(limit, asked, sum(each.kept for each in covered)))
    return min(found, key=_precedence, default=None)


def _precedence(found: Shortfall) -> tuple[object, ...]:
    limit = found.limit
    return limit.hard > 0, found.can_be_freed, limit.counts_claims, limit.left, found


def has_room(limits: Iterable[Limit], offer: Offer, class_name: str, size: int = 1) -> bool:
    """Whether a new claim of this class and size fits, so that the class is worth suggesting."""
    return shortfall(limits, offer, [Request(class_name, 1, size)]) is None


def left(limits: Iterable[Limit], class_name: str, *, counts_claims: bool) -> int | None:
    """What new claims of a class can still have. None if nothing limits it."""
    covering = (each for each in limits if each.covers(Request(class_name, 1, 0)))
    return min((each.left for each in covering if each.counts_claims == counts_claims), default=None)
