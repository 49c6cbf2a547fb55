"""What a tenant reads about a class that is deprecated or retiring."""

from datetime import UTC, datetime

from syncer.rules import objects
from syncer.rules.messages.text import Notice, closing, quoted
from syncer.rules.offer import Offer


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ").removesuffix("T00:00:00Z")


def instead(offer: Offer, name: str) -> str:
    """A successor is named only where it is offered."""
    item = offer.published.get(name) or offer.retired.get(name)
    successor = objects.annotations(item.source).get(objects.SUCCESSOR, "").strip() if item else ""
    return quoted(successor) if successor != name and successor in offer.objects else "another class"


def deprecated(offer: Offer, name: str, retire_on: float) -> Notice:
    successor = instead(offer, name)
    text = (
        f"StorageClass {quoted(name)} is deprecated, and retires on {moment(retire_on)}. Use {successor} "
        "for new claims. Existing volumes keep working, and can still be resized after that date."
    )
    return Notice("Warning", "Deprecated", f"{text} {closing(offer)}", f"{retire_on} {successor}")


def retiring(offer: Offer, name: str) -> Notice:
    text = (
        f"StorageClass {quoted(name)} is retiring: it is no longer offered. Use {instead(offer, name)} for "
        "new claims. It stays for the claims that use it, which can still be resized, and goes with the last."
    )
    return Notice("Warning", "Retiring", f"{text} {closing(offer)}")
