"""The parts that messages share."""

from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

from syncer.rules.available import AvailableClasses
from syncer.rules.objects import PUBLIC
from syncer.rules.offer import Offer

SUPER = "the super cluster (the cluster that hosts this one)"
# It must not reveal whether a class exists in super. "There" is the super cluster, named just before.
HOW_TO_PUBLISH = f"Offering a class takes the label {PUBLIC}=true there, and a policy that selects it."
_LISTED = 12

# With AvailableClasses, a message's list leaves out the names that the tenant's own objects block.
Choices = Offer | AvailableClasses


class Notice(NamedTuple):
    type: str
    reason: str
    message: str
    topic: str = ""  # with the reason, it identifies the Event; the wording may change under one topic


def plain(text: str, limit: int = 253) -> str:
    """Untrusted text, truncated, and without characters that control a terminal."""
    clipped = text if len(text) <= limit else text[:limit] + "..."
    if clipped.isprintable():
        return clipped
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in clipped)


def quoted(text: str) -> str:
    return f'"{plain(text)}"'


def listed(names: Collection[str], most: int = _LISTED) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(plain(name) for name in islice(names, most)) + more


def offer_of(offer: Choices) -> Offer:
    return offer.offer if isinstance(offer, AvailableClasses) else offer


def choices(offer: Choices, *, with_own: bool = False, but: str = "") -> str:
    """`with_own` adds the classes of its own that the tenant may keep."""
    kind = offer_of(offer).kind
    names: Collection[str] = offer_of(offer).objects
    if isinstance(offer, AvailableClasses):
        names = offer.usable if with_own else offer.offered
    if but:
        names = [name for name in names if name != but]
    what = "Classes" if kind.is_storage_class else f"{kind.name} objects"
    return f"{what} you can use: {listed(names) or 'none yet'}."


def contact(offer: Choices) -> str:
    """The sentence " Contact: ...", or "" if the policy has no contact."""
    whom = offer_of(offer).policy.contact
    return f" Contact: {plain(whom)}" if whom else ""


def closing(offer: Choices, *, with_own: bool = False, but: str = "") -> str:
    return choices(offer, with_own=with_own, but=but) + contact(offer)


def warning(reason: str, offer: Choices, text: str, topic: str = "", *, but: str = "") -> Notice:
    return Notice("Warning", reason, f"{text} {closing(offer, but=but)}", topic)
