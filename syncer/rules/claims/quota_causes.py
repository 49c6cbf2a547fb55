"""A claim or a resize that a limit in super keeps out."""

from collections.abc import Callable
from math import ceil, floor

from syncer.rules import quantities
from syncer.rules.claims import messages as say
from syncer.rules.claims import quotas
from syncer.rules.claims.claim import TEMPLATE
from syncer.rules.claims.facts import Diagnosis, Facts
from syncer.rules.claims.quotas import Shortfall
from syncer.rules.text import quoted

_REASON = "QuotaExceeded"
# Seconds. A quota's usage rises just before its claim appears, so for a moment the claim seems not to fit.
_PATIENCE = 5.0


def exceeds_quota(facts: Facts) -> Diagnosis | None:
    if (request := facts.request_not_in_super) is None:
        return None
    found = quotas.shortfall(facts.limits, facts.available.offer, [request])
    cause = size_is_out_of_range(facts) or (found and does_not_fit(facts, found))
    return cause and cause._replace(patience=min(_PATIENCE, facts.stall_after))


def size_is_out_of_range(facts: Facts) -> Diagnosis | None:
    size, sizes = facts.claim.size, facts.sizes
    if sizes.allows(size):
        return None
    # The claim's own size is left out: 1G would read as 953.7Mi, which its author would not recognise.
    if sizes.most is not None and size > sizes.most:
        fault, limit = "too large", f"at most {quantities.render(sizes.most, floor)}"
    else:
        fault, limit = "too small", f"at least {quantities.render(sizes.least, ceil)}"
    subject = say.subject(facts) if facts.claim.pending else "This claim's resize"
    cause = f"{subject} is {fault}: a LimitRange in the super cluster requires {limit} for a claim."
    if not facts.claim.pending:
        return Diagnosis(_REASON, "operator", f"{cause} Ask {say.whom(facts)} to change that limit.")
    return Diagnosis(_REASON, "tenant", f"{cause} {say.remedy(facts.claim.maker, f'Ask for {limit}')}")


def does_not_fit(facts: Facts, found: Shortfall) -> Diagnosis:
    """The operator is named as the actor only if the tenant can do nothing about it."""
    limit, is_new, maker = found.limit, facts.claim.pending, facts.claim.maker
    cause = f"{_subject(facts)} does not fit {_quota(facts, found)}."
    for_more = f"{say.whom(facts)} to raise the quota."
    if found.can_be_freed:
        excess = _figure(found, found.asked - limit.left, ceil)
        room = f"{excess} of your claims" if limit.counts_claims else f"claims of {excess} or more"
        text = f"{cause} Delete {room} whose data you no longer need, or ask {for_more}"
        return Diagnosis(_REASON, "tenant", text)
    if is_new and limit.left and not limit.counts_claims:
        most = _figure(found, limit.left, floor) + (" in all" if maker.kind == TEMPLATE else "")
        advice = say.remedy(maker, f"Ask for at most {most}")
        return Diagnosis(_REASON, "tenant", f"{cause} {advice} Or ask {for_more}")
    offer, size = facts.available.offer, facts.claim.size
    names = [name for name in say.alternatives(facts) if quotas.has_room(facts.limits, offer, name, size)]
    if is_new and names and not limit.scopes:
        text = f"{cause} {say.remedy(maker, 'Name another class')} {say.choices(facts, names)}"
        return Diagnosis(_REASON, "tenant", f"{text} Or ask {for_more}")
    return Diagnosis(_REASON, "operator", f"{cause} Ask {for_more}")


def _subject(facts: Facts) -> str:
    if facts.claim.maker.kind == TEMPLATE:
        return "A full set of new claims for this StatefulSet"
    return "This claim" if facts.claim.pending else "This claim's resize"


def _quota(facts: Facts, found: Shortfall) -> str:
    limit = found.limit
    what = "your quota on the number of claims" if limit.counts_claims else "your storage quota"
    of_class = f" of class {quoted(limit.class_name)}" if limit.class_name else ""
    if limit.scopes:  # they may name private VolumeAttributesClasses, so only the claim's own is shown
        own = facts.claim.attributes_class
        of_class += f" for VolumeAttributesClass {quoted(own)}" if own else " with no VolumeAttributesClass"
    # What is needed is rounded up and the limit down, so that the figures never seem to fit.
    asked, used = _figure(found, found.asked, ceil), _figure(found, limit.used, ceil)
    hard = _figure(found, limit.hard, floor)
    asked += " asked" if facts.claim.pending else f" more to reach {quantities.render(facts.claim.size)}"
    return f"{what}{of_class} in the super cluster: {asked}, {used} used, {hard} allowed"


def _figure(found: Shortfall, figure: int, rounded: Callable[[float], int]) -> str:
    return str(figure) if found.limit.counts_claims else quantities.render(figure, rounded)
