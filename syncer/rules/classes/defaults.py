"""Which copy is the default. A copy is made the default only while no other object is, to avoid two."""

from collections.abc import Callable, Collection
from itertools import islice
from typing import NamedTuple

from syncer.rules.offer import Observed, Offer

_MOST_RIVALS = 20  # a tenant can mark thousands of classes as the default, and any one of them is enough


class Peers(NamedTuple):
    """The tenant's other objects of the same kind."""

    get: Callable[[str], Observed | None]
    defaults: Collection[Observed]


class Verdict(NamedTuple):
    is_default: bool
    choice: str | None = None  # for the DEFAULT_CHOICE annotation
    yields_to: str | None = None  # a tenant-made default


def settle(
    offer: Offer, name: str, scope: str, found: Observed | None, peers: Peers, *, creating: bool = False
) -> Verdict:
    """When `creating`, `found` is the copy that is being replaced, if any."""
    is_default, choice = (found.is_default, found.default_choice) if found else (False, None)
    others = (peer for peer in peers.defaults if peer.default_scope == scope and peer.name != name)
    rivals = sorted(islice(others, _MOST_RIVALS))
    if own := [rival.name for rival in rivals if offer.is_tenant_made(rival)]:
        return Verdict(False, yields_to=own[0])
    chooses = offer.policy.rules.tenant_chooses_default
    made_so_by_us = choice == name

    if name not in offer.defaults:
        if chooses and creating:  # a recreated copy is the default again if the tenant had chosen it
            noted = any((peer := peers.get(each)) and peer.default_choice == name for each in offer.defaults)
            return Verdict(not rivals and (noted or (is_default and not made_so_by_us)))
        if chooses and not made_so_by_us:
            return Verdict(is_default)
        # It stays the default while super lacks it for a moment, or its successor cannot be copied.
        stays = (
            made_so_by_us
            and not offer.defaults
            and (name not in offer.objects or offer.default_is_unavailable)
        )
        return Verdict(is_default, choice) if stays else Verdict(False)
    is_default = is_default and not (creating and rivals)
    if not chooses:
        return Verdict(True, name) if is_default or not rivals else Verdict(False)

    chosen = [rival.name for rival in rivals if rival.default_choice != rival.name]
    if chosen and (made_so_by_us or not is_default):
        return Verdict(False, chosen[0])
    if rivals:
        return Verdict(is_default, choice if is_default else None)
    if not is_default and choice is not None and (choice in offer.objects or peers.get(choice)):
        return Verdict(False, choice)  # the tenant has unset one default, and may be about to set another
    return Verdict(True, name)
