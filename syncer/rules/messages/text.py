"""The parts that messages share."""

from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

from syncer.rules.objects import PUBLIC
from syncer.rules.offer import AvailableClasses, Offer

SUPER = "the super cluster (the cluster that hosts this one)"
HOW_TO_PUBLISH = f"An administrator can publish a class in the super cluster with the label {PUBLIC}=true."
_LISTED = 12


class Notice(NamedTuple):
    type: str
    reason: str
    message: str
    topic: str = ""  # with the reason, it identifies the Event; the wording may change under one topic


def plain(text: str, limit: int = 253) -> str:
    """Somebody else's text, short, and without characters that would steer a terminal."""
    clipped = text if len(text) <= limit else text[:limit] + "..."
    if clipped.isprintable():
        return clipped
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in clipped)


def quoted(text: str) -> str:
    return f'"{plain(text)}"'


def listed(names: Collection[str], most: int = _LISTED) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(plain(name) for name in islice(names, most)) + more


def choices(offer: Offer | AvailableClasses) -> str:
    if isinstance(offer, AvailableClasses):
        return f"Classes you can use: {listed(offer.usable) or 'none yet'}."
    what = "Classes" if offer.kind.named_by_claims else f"{offer.kind.name} objects"
    return f"{what} you can use: {listed(offer.objects) or 'none yet'}."


def closing(offer: Offer | AvailableClasses) -> str:
    contact = (offer.offer if isinstance(offer, AvailableClasses) else offer).policy.contact
    return choices(offer) + (f" Contact: {plain(contact)}" if contact else "")


def warning(reason: str, offer: Offer | AvailableClasses, text: str, topic: str = "") -> Notice:
    return Notice("Warning", reason, f"{text} {closing(offer)}", topic)
