"""When to make a platform try a claim again: once, each time that what kept it out of super ends.

Platforms retry a refused request late or never, but at once if the tenant's claim gets a new annotation.
"""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple, Self

from syncer.rules import quantities
from syncer.rules.available import AvailableClasses
from syncer.rules.claims import quotas
from syncer.rules.claims.claim import Claim
from syncer.rules.claims.quotas import Limit, Request, SizeRange
from syncer.rules.text import Notice

RETRIED = "Retried"


class Hold(Enum):
    """What can keep a claim or a resize out of super. The value is the message for when it ends."""

    NOT_OFFERED = "Its StorageClass is now offered"
    ENFORCEMENT = "The super cluster no longer refuses its StorageClass"
    NOT_EXPANDABLE = "Its StorageClass now allows expansion"
    SIZE = "Its size is now allowed"
    QUOTA = "It now fits the storage quota"


Holds = frozenset[Hold]
_BY_REASON = {
    "QuotaExceeded": Hold.QUOTA,  # also for a LimitRange
    "ClassNotOffered": Hold.NOT_OFFERED,
    "ClassNotSupported": Hold.NOT_OFFERED,
}


class Obstacles(NamedTuple):
    """What stands in the way of one request at present."""

    holds: Holds
    unseen: Holds = frozenset()  # those that cannot be checked
    quota_terms: int = 0  # a hash of the quotas without their usage
    is_limited: bool = False  # a quota or a LimitRange applies to it, whether or not it fits

    @classmethod
    def of(
        cls,
        request: Request,
        size: int,
        available: AvailableClasses,
        limits: Sequence[Limit] | None,
        sizes: SizeRange | None,
    ) -> Self:
        """`limits` and `sizes` are None if they cannot be read."""
        offer, name, is_new = available.offer, request.class_name, bool(request.claims)
        offered = offer.objects.get(name or "")
        lacks_default = name is None and available.super_enforces_offer and not offer.defaults
        found = {
            Hold.NOT_OFFERED: name and not offered and not offer.cannot_copy(name),
            Hold.ENFORCEMENT: is_new and (available.is_refused_by_super(name) if name else lacks_default),
            Hold.NOT_EXPANDABLE: not is_new and offered and not offered.spec.get("allowVolumeExpansion"),
            Hold.SIZE: sizes and not sizes.allows(size),
            Hold.QUOTA: limits and quotas.shortfall(limits, offer, [request]),
        }
        terms = tuple(sorted(limit._replace(used=0) for limit in limits or () if limit.covers(request)))
        return cls(
            frozenset(hold for hold, applies in found.items() if applies),
            frozenset(
                hold for hold, figures in ((Hold.SIZE, sizes), (Hold.QUOTA, limits)) if figures is None
            ),
            hash(terms),
            is_limited=bool(terms) or sizes not in (None, quotas.ANY_SIZE),
        )


def is_blocking(holds: Holds) -> bool:
    """A class that is not offered may exist in super all the same, so that alone does not block."""
    return bool(holds - {Hold.NOT_OFFERED})


class HoldHistory(NamedTuple):
    """What has held up one request since it was last retried."""

    held_by: Holds = frozenset()
    quota_terms: int | None = None  # as they were when a quota last held it

    def after(self, now: Obstacles) -> Self:
        # A class's quota is hidden once the class is not offered, and must not seem to have been lifted.
        earlier = frozenset() if Hold.NOT_OFFERED in now.holds - self.held_by else self.held_by
        terms = now.quota_terms if Hold.QUOTA in now.holds else self.quota_terms
        return type(self)(earlier | now.holds, terms)

    def ended(self, now: Obstacles) -> Holds:
        """The holds that are over, if the request can now succeed. One that cannot be checked lasts."""
        lasting = now.holds | (self.held_by & now.unseen)
        return frozenset() if is_blocking(lasting) else self.held_by - lasting

    def only_usage_fell(self, now: Obstacles) -> bool:
        """Usage can rise and fall without end, unlike an operator's changes, so its retries back off."""
        return self.ended(now) == {Hold.QUOTA} and self.quota_terms == now.quota_terms


def recalled(now: Obstacles, reason: str, told_at: float, retried_at: float) -> HoldHistory:
    """What held the claim up under an earlier leader, from the reason and time of its Event."""
    hold = _BY_REASON.get(reason)
    return HoldHistory(now.holds | {hold} if hold and told_at > retried_at else now.holds)


def may_have_been_refused(claim: Claim, history: HoldHistory, now: Obstacles) -> bool:
    """For an overdue request: a limit that it now fits may have refused it while no daemon looked.

    Only a resize can stay stuck after that. Every platform tries a new claim again by itself.
    """
    return not claim.pending and now.is_limited and not is_blocking(history.held_by)


def notice(claim: Claim, ended: Holds) -> Notice:
    """`ended` is empty if no refusal was seen."""
    what = "This claim" if claim.pending else f"This claim's resize to {quantities.render(claim.size)}"
    asked = "so the platform has been asked to try it again."
    if why := next((hold.value for hold in Hold if hold in ended), None):
        return Notice("Normal", RETRIED, f"{what} was held up. {why}, {asked} You need do nothing.")
    return Notice(
        "Normal", RETRIED, f"{what} fits your limits, and had not reached the super cluster, {asked}"
    )
