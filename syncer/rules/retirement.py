"""What becomes of a copy that is no longer offered."""

from enum import Enum, auto

from syncer.rules.offer import Observed, Offer


class Fate(Enum):
    STAYS = auto()  # as it is, for now
    RETIRES = auto()  # it stays for the claims that use it, and is not the default
    GOES = auto()


def fate(offer: Offer, found: Observed, *, lingering: bool, in_use: bool | None) -> Fate:
    """`lingering`: `withdrawDelay` has not passed. `in_use` is None until the tenant's claims are read."""
    is_past_its_date = found.name in offer.retired
    if offer.holds(found.name) or is_held(offer, found):
        return Fate.STAYS
    if lingering and not is_past_its_date:
        return Fate.RETIRES if found.retiring else Fate.STAYS
    if not stays_while_used(offer, found.name):
        return Fate.GOES
    if in_use is None:
        return Fate.RETIRES if found.retiring else Fate.STAYS
    return Fate.RETIRES if in_use else Fate.GOES


def stays_while_used(offer: Offer, name: str) -> bool:
    return name not in offer.objects and (name in offer.retired or _is_protected(offer))


def is_held(offer: Offer, found: Observed) -> bool:
    """Whether this copy stays because the tenant would otherwise have no class, which is probably a slip."""
    return (
        _is_protected(offer) and not offer.objects and not found.retiring and found.name not in offer.retired
    )


def _is_protected(offer: Offer) -> bool:
    return offer.kind.named_by_claims and offer.policy.withdrawal == "safe"
