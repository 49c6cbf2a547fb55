"""The parts that messages share."""

from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

from syncer.rules.available import AvailableClasses
from syncer.rules.objects import PUBLIC

SUPER = "the super cluster (the cluster that hosts this one)"
# It must not reveal whether a class exists in super. "There" is the super cluster, named just before.
HOW_TO_PUBLISH = f"Offering a class takes the label {PUBLIC}=true there, and a policy that selects it."
_LISTED = 12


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


def contact(available: AvailableClasses) -> str:
    """The sentence " Contact: ...", or "" if the policy has no contact."""
    whom = available.offer.policy.contact
    return f" Contact: {plain(whom)}" if whom else ""


def closing(available: AvailableClasses, *, but: str = "") -> str:
    """How a message to a tenant ends: what it can use instead, and whom to ask."""
    offer = available.offer
    names = available.usable if offer.policy.traits.own_nodes else available.offered
    shown = listed([name for name in names if name != but]) or "none yet"
    what = "Classes" if offer.kind.is_storage_class else f"{offer.kind.name} objects"
    return f"{what} you can use: {shown}.{contact(available)}"


def warning(reason: str, available: AvailableClasses, text: str, topic: str = "", *, but: str = "") -> Notice:
    return Notice("Warning", reason, f"{text} {closing(available, but=but)}", topic)
