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
    text = text[: limit + 1]
    if not text.isprintable():
        text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return text if len(text) <= limit else text[:limit] + "..."


def quoted(text: str) -> str:
    return f'"{plain(text)}"'


def listed(names: Collection[str], most: int = _LISTED) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(plain(name) for name in islice(names, most)) + more


def offer_of(offer: Choices) -> Offer:
    return offer.offer if isinstance(offer, AvailableClasses) else offer


def choices(offer: Choices, *, but: str = "") -> str:
    kind = offer_of(offer).kind
    names: Collection[str] = offer_of(offer).objects
    if isinstance(offer, AvailableClasses):
        names = offer.usable if offer.offer.policy.traits.own_nodes else offer.offered
    if but:
        names = [name for name in names if name != but]
    what = "Classes" if kind.is_storage_class else f"{kind.name} objects"
    return f"{what} you can use: {listed(names) or 'none yet'}."


def contact(offer: Choices) -> str:
    """The sentence " Contact: ...", or "" if the policy has no contact."""
    whom = offer_of(offer).policy.contact
    return f" Contact: {plain(whom)}" if whom else ""


def closing(offer: Choices, *, but: str = "") -> str:
    return choices(offer, but=but) + contact(offer)


def warning(reason: str, offer: Choices, text: str, topic: str = "", *, but: str = "") -> Notice:
    return Notice("Warning", reason, f"{text} {closing(offer, but=but)}", topic)
