"""The audit of `claims: enforce`: which of a tenant's volumes in super it was never offered."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from syncer.rules import enforcement
from syncer.rules.enforcement import Requested
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.offer import Offer
from syncer.rules.status.conditions import Condition
from syncer.rules.text import listed, plain, quoted

_MOST_REMEMBERED = 2000
ONLY_OFFERED = Condition("AsExpected", status=True)


def _entry(kind: str, name: str) -> str:
    """As `everOffered` of a TenantStatus stores it."""
    return name if kind == STORAGE_CLASS.name else f"{kind}/{name}"


def offered_names(offers: Iterable[Offer]) -> list[str]:
    """A class whose `retire-on` has passed was offered until then. One that cannot be copied is admitted."""
    return [
        _entry(offer.kind.name, name)
        for offer in offers
        for name in (
            *offer.objects,
            *filter(offer.cannot_copy, offer.uncopyable),
            *(name for name, item in offer.retired.items() if offer.policy.offers(item.source)),
        )
    ]


def remember(earlier: Iterable[str], offered: Iterable[str]) -> tuple[str, ...]:
    """In the order in which they were first offered. Past the limit, the oldest are forgotten."""
    return tuple(dict.fromkeys((*earlier, *offered)))[-_MOST_REMEMBERED:]


def never_offered(
    used: Iterable[Requested],
    offers: Mapping[str, Offer],
    is_own_class: Callable[[str], bool],
    ever_offered: Collection[str],
) -> list[Requested]:
    return sorted(
        each
        for each in used
        if enforcement.refused([each], offers, is_own_class)
        and _entry(each.kind, each.name) not in ever_offered
    )


def unoffered_volume(tenant: str, claims: Mapping[Requested, Sequence[str]]) -> Condition:
    """`claims` are the keys in super, by class. The first sentence identifies the Event."""
    classes = listed([f"{each.kind} {quoted(each.name)}" for each in claims], 3)
    keys = sorted({key for each in claims.values() for key in each})
    text = (
        f"Tenant {tenant} has storage in super on {classes}, which it was never offered. "
        f"Claims: {listed(keys, 3)}. Offer it the class by an exception, or have it move the data and "
        "delete the claims. The daemon deletes nothing."
    )
    return Condition("UnofferedVolume", text)


def unreadable(what: str, error: object) -> Condition:
    text = f"The daemon cannot read {what} in super: {plain(str(error), 600)}"
    return Condition("ClaimsUnreadable", text, status=None)
