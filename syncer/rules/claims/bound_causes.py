"""What can be wrong with a claim that has its volume. `diagnosis.py` has the order of these rules.

None advises lowering the request, which most apiservers refuse.
"""

from syncer.rules import quantities
from syncer.rules.claims import messages as say
from syncer.rules.claims.counterparts import NEEDS_POD, Phase
from syncer.rules.claims.facts import Answer, Diagnosis, Facts, Quiet
from syncer.rules.status.stuck import Actor
from syncer.rules.text import quoted

_STILL_WORKS = "The volume works at its old size."


def _resize(facts: Facts, actor: Actor | None, text: str, patience: float) -> Diagnosis:
    message = f"This claim's resize to {quantities.render(facts.claim.size)} {text}"
    return Diagnosis("ResizeStalled", actor, message, patience, "Warning" if actor else "Normal")


def _exceeds_counterpart(facts: Facts) -> bool:
    return facts.counterpart.size < facts.claim.size


def lost_in_super(facts: Facts) -> Answer:
    if facts.phase is not Phase.LOST:
        return None
    text = (
        "This claim has lost its volume in the super cluster: the PersistentVolume there is gone, or belongs "
        f"to another claim. Keep the claim, and ask {say.whom(facts)} whether its data can be recovered."
    )
    return Diagnosis("ClaimLost", "operator", text)


def lost_only_here(facts: Facts) -> Answer:
    if not facts.claim.is_lost:
        return None
    if not facts.is_bound_in_super:
        return Quiet.UNKNOWN
    text = (
        "This claim shows as Lost here, but its volume is still bound in the super cluster, so the data is "
        f"safe. Keep the claim, since deleting it can delete the volume, and tell {say.whom(facts)}."
    )
    return Diagnosis("ClaimLost", "operator", text)


def resize_failed(facts: Facts) -> Answer:
    if not facts.name or (failure := facts.failure) is None:
        return None
    text = f"failed in the super cluster: {say.excerpt(facts, failure)}. {_STILL_WORKS}"
    return _resize(facts, "operator", f"{text} Show this to {say.whom(facts)}.", 0)


def is_not_resizing(facts: Facts) -> Answer:
    """A claim in k3k has no capacity, so only its counterpart shows that it has grown."""
    has_outgrown = facts.is_bound_in_super and _exceeds_counterpart(facts) and not facts.claim.capacity
    return None if facts.name and (facts.claim.is_resizing or has_outgrown) else Quiet.EXPECTED


def resize_is_not_passed_on(facts: Facts) -> Answer:
    if facts.traits.passes_on.resize or not _exceeds_counterpart(facts):
        return None
    text = (
        f"will not happen: this cluster passes no resize on to the super cluster. {_STILL_WORKS} "
        "For more room, copy the data to a new, larger claim."
    )
    return _resize(facts, "tenant", text, 0)


def class_is_stranded(facts: Facts) -> Answer:
    if not facts.available.is_stranded(facts.name) or not _exceeds_counterpart(facts):
        return None
    text = (
        f"is not possible: its StorageClass {quoted(facts.name)} was withdrawn in the super cluster. "
        f"{_STILL_WORKS} Ask {say.whom(facts)} to offer the class again."
    )
    return _resize(facts, "operator", text, 0)


def volume_cannot_be_seen(facts: Facts) -> Answer:
    return Quiet.UNKNOWN if facts.phase in (None, Phase.MISSING) else None


def resize_not_in_super(facts: Facts) -> Answer:
    if not _exceeds_counterpart(facts):
        return None
    text = (
        f"has not reached the super cluster, which resizes your volumes, {say.waited(facts)}. "
        f"Nothing is wrong with it that we can see. Tell {say.whom(facts)}."
    )
    return _resize(facts, "operator", text, facts.stall_after)


def volume_has_grown(facts: Facts) -> Answer:
    """Not every platform copies the new capacity back to the tenant's claim."""
    return Quiet.EXPECTED if facts.phase is Phase.BOUND else None


def resize_needs_pod(facts: Facts) -> Answer:
    if facts.last_reason != NEEDS_POD:
        return None
    text = (
        "waits for a pod: the volume has grown, and its file system follows when it is mounted. "
        "Start a pod that uses the claim, or restart the one that does."
    )
    return _resize(facts, None, text, facts.stall_after)


def resizer_is_slow(facts: Facts) -> Answer:
    text = (
        f"has not finished in the super cluster {say.waited(facts)}, and no error is reported. "
        f"{_STILL_WORKS} Ask {say.whom(facts)} whether the driver's resizer is running."
    )
    return _resize(facts, "operator", text, facts.stall_after)
