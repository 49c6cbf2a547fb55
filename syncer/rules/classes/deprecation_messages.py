"""What a tenant reads about a class that is deprecated or retiring."""

from datetime import UTC, datetime

from syncer.rules import objects
from syncer.rules.available import AvailableClasses
from syncer.rules.offer import Offer
from syncer.rules.text import Notice, quoted, warning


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


def advice(available: AvailableClasses, name: str) -> str:
    resized = ", and can still be resized" if available.can_resize(name) else ""
    if available.is_stranded(name):
        resized = ", but cannot be resized"
    return f"Use {instead(available.offer, name)} for new claims. Existing volumes keep working{resized}."


def _is_deprecated(name: str, retire_on: float) -> str:
    return f"StorageClass {quoted(name)} is deprecated, and retires on {moment(retire_on)}."


def _is_retiring(name: str) -> str:
    return f"StorageClass {quoted(name)} is retiring: it is no longer offered."


def deprecated(available: AvailableClasses, name: str, retire_on: float) -> Notice:
    text = f"{_is_deprecated(name, retire_on)} {advice(available, name)}"
    return warning("Deprecated", available, text, f"{retire_on} {instead(available.offer, name)}")


def retiring(available: AvailableClasses, name: str) -> Notice:
    text = f"{_is_retiring(name)} {advice(available, name)} The class goes with its last claim."
    return warning("Retiring", available, text, "stranded" if available.is_stranded(name) else "")
