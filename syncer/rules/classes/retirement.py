"""The end of a class: whether claims keep it, when its copy retires or goes, and what the tenant is told."""

from enum import Enum, auto
from typing import NamedTuple

from syncer.moments import timestamp
from syncer.rules import objects
from syncer.rules.available import AvailableClasses
from syncer.rules.offer import Observed, Offer, Ownership
from syncer.rules.text import Notice, quoted, warning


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
    if offer.ownership(found) is not Ownership.COPY:  # it cannot provision, so Pending claims do not count
        return use is None or use.bound > 0
    is_protected = offer.policy.withdrawal == "safe" or found.name in offer.retired
    return is_protected and (use is None or use.claims > 0)


def depends_on_claims(offer: Offer, found: Observed) -> bool:
    """Whether the claims must be read before this class may go."""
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


def moment(seconds: float) -> str:
    """A date, with its time unless that is midnight."""
    return timestamp(seconds).removesuffix("T00:00:00Z")


def named_successor(offer: Offer, name: str) -> str:
    item = offer.published.get(name) or offer.retired.get(name)
    return objects.annotations(item.source).get(objects.SUCCESSOR, "").strip() if item else ""


def successor(offer: Offer, name: str) -> str | None:
    """A successor is mentioned only where it is offered."""
    named = named_successor(offer, name)
    return named if named != name and named in offer.objects else None


def instead(offer: Offer, name: str) -> str:
    return quoted(named) if (named := successor(offer, name)) else "another class"


def advice(available: AvailableClasses, name: str) -> str:
    resized = ", and can still be resized" if available.can_resize(name) else ""
    if available.is_stranded(name):
        resized = ", but cannot be resized"
    return f"Use {instead(available.offer, name)} for new claims. Existing volumes keep working{resized}."


def deprecated(available: AvailableClasses, name: str, retire_on: float) -> Notice:
    state = f"is deprecated, and retires on {moment(retire_on)}"
    text = f"StorageClass {quoted(name)} {state}. {advice(available, name)}"
    return warning("Deprecated", available, text, f"{retire_on} {instead(available.offer, name)}", but=name)


def retiring(available: AvailableClasses, name: str) -> Notice:
    text = (
        f"StorageClass {quoted(name)} is retiring: it is no longer offered. {advice(available, name)} "
        "The class goes with its last claim."
    )
    return warning("Retiring", available, text, "stranded" if available.is_stranded(name) else "")
