"""What becomes of a class that is not offered: whether claims keep it, and when its copy retires or goes."""

from enum import Enum, auto
from typing import NamedTuple

from syncer.rules.offer import Observed, Offer, Ownership


class Use(NamedTuple):
    """The claims that name one class in one tenant."""

    claims: int = 0
    bytes: int = 0
    bound: int = 0  # of `claims`


UNUSED = Use()


class Fate(Enum):
    STAYS = auto()  # as it is, for now
    RETIRES = auto()  # it stays for the claims that use it, and is not the default
    GOES = auto()


def is_kept_by_claims(offer: Offer, found: Observed, use: Use | None) -> bool:
    """Whether this class must not be deleted. `use` is None if the claims cannot be read."""
    if not offer.kind.is_storage_class or found.name in offer.objects:  # a copy replaces it at once
        return False
    if offer.ownership(found) is not Ownership.COPY:  # it provisions nothing, so Pending claims lose nothing
        return use is None or use.bound > 0
    is_protected = offer.policy.withdrawal == "safe" or found.name in offer.retired
    return is_protected and (use is None or use.claims > 0)


def depends_on_claims(offer: Offer, found: Observed) -> bool:
    return is_kept_by_claims(offer, found, None)


def fate(offer: Offer, found: Observed, use: Use | None, *, lingering: bool) -> Fate:
    """For a copy. It is `lingering` until `withdrawDelay` has passed and the claims have been listed."""
    if offer.cannot_copy(found.name) or is_kept_by_empty_offer(offer, found):
        return Fate.STAYS
    if lingering:
        return Fate.RETIRES if found.retiring else Fate.STAYS
    return Fate.RETIRES if is_kept_by_claims(offer, found, use) else Fate.GOES


def is_kept_by_empty_offer(offer: Offer, found: Observed) -> bool:
    """Whether this copy stays because the tenant is offered no class at all, probably by mistake."""
    is_safe = offer.kind.is_storage_class and offer.policy.withdrawal == "safe"
    return is_safe and not offer.objects and not found.retiring
