"""What a tenant reads about a class that is deprecated or retiring."""

from datetime import UTC, datetime

from syncer.rules import objects
from syncer.rules.available import AvailableClasses
from syncer.rules.claims.messages import for_claim
from syncer.rules.offer import Offer
from syncer.rules.text import Notice, closing, quoted


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ").removesuffix("T00:00:00Z")


def named_successor(offer: Offer, name: str) -> str:
    item = offer.published.get(name) or offer.retired.get(name)
    return objects.annotations(item.source).get(objects.SUCCESSOR, "").strip() if item else ""


def successor(offer: Offer, name: str) -> str | None:
    """A successor is mentioned only where it is offered."""
    named = named_successor(offer, name)
    return named if named != name and named in offer.objects else None


def instead(offer: Offer, name: str) -> str:
    return quoted(named) if (named := successor(offer, name)) else "another class"


def _volumes_stay(available: AvailableClasses, name: str) -> str:
    copy = available.present.get(name)
    resized = ", and can still be resized" if copy and copy.expandable else ""
    return f"Existing volumes keep working{resized}."


def deprecated(available: AvailableClasses, name: str, retire_on: float) -> Notice:
    other = instead(available.offer, name)
    text = (
        f"StorageClass {quoted(name)} is deprecated, and retires on {moment(retire_on)}. Use {other} "
        f"for new claims. {_volumes_stay(available, name)}"
    )
    return Notice("Warning", "Deprecated", f"{text} {closing(available)}", f"{retire_on} {other}")


def retiring(available: AvailableClasses, name: str) -> Notice:
    other = instead(available.offer, name)
    text = (
        f"StorageClass {quoted(name)} is retiring: it is no longer offered. Use {other} for "
        f"new claims. {_volumes_stay(available, name)} The class goes with its last claim."
    )
    return Notice("Warning", "Retiring", f"{text} {closing(available)}")


def claim_deprecated(available: AvailableClasses, name: str, retire_on: float) -> str:
    text = (
        f"This claim's StorageClass {quoted(name)} is deprecated, and retires on {moment(retire_on)}. "
        f"Use {instead(available.offer, name)} for new claims. {_volumes_stay(available, name)}"
    )
    return for_claim(text, available)


def claim_retiring(available: AvailableClasses, name: str) -> str:
    text = (
        f"This claim's StorageClass {quoted(name)} is retiring: it is no longer offered. "
        f"Use {instead(available.offer, name)} for new claims. {_volumes_stay(available, name)}"
    )
    return for_claim(text, available)
