"""One diagnosis for each claim, from ordered lists of small rules.

To add a cause, write a function of `Facts`, and list it here. The first rule that answers decides, so a rule
may assume that none above it applies.
"""

from collections.abc import Callable, Iterator, Sequence

from syncer.rules.claims import bound_causes as bound
from syncer.rules.claims import notices
from syncer.rules.claims import provisioning_causes as provisioning
from syncer.rules.claims import quota_causes as quota
from syncer.rules.claims import spec_causes as spec
from syncer.rules.claims.claim import Claim
from syncer.rules.claims.counterparts import Counterpart, Phase
from syncer.rules.claims.facts import Diagnosis, Facts, Rule
from syncer.rules.status.stuck import Stuck

RESOLVED = "Resolved"
_WITHOUT_VOLUME: Sequence[Rule] = (
    bound.lost_in_super,
    provisioning.name_is_taken,
    provisioning.waits_for_pod_on_supers_default,
    spec.no_default_class,
    spec.empty_class_name,
    spec.class_is_missing,
    provisioning.class_is_unsupported,
    spec.driver_is_missing,
    provisioning.class_is_withdrawn,
    provisioning.class_is_refused_by_super,
    spec.snapshot_is_not_passed_on,
    quota.exceeds_quota,
    provisioning.existing_volume_failed,
    provisioning.named_volume_is_missing,
    provisioning.waits_for_existing_volume,
    provisioning.default_came_late,
    provisioning.super_cannot_be_seen,
    provisioning.own_class_waits,
    provisioning.bound_only_in_super,
    provisioning.class_is_not_in_super,
    provisioning.waits_for_first_pod,
    provisioning.not_in_super,
    provisioning.has_other_class,
    provisioning.volume_failed,
    spec.needs_populator,
    provisioning.provisioner_is_slow,
    provisioning.provisioner_is_silent,
)
_WITH_VOLUME: Sequence[Rule] = (
    bound.lost_in_super,
    bound.lost_only_here,
    bound.resize_failed,
    bound.is_not_resizing,
    bound.resize_is_not_passed_on,
    bound.class_is_stranded,
    bound.volume_cannot_be_seen,
    quota.exceeds_quota,
    bound.resize_not_in_super,
    bound.volume_has_grown,
    bound.resize_needs_pod,
    bound.resizer_is_slow,
)
_WARNINGS: Sequence[Callable[[Facts], Diagnosis | None]] = (
    spec.no_default_class,
    spec.empty_class_name,
    spec.class_is_missing,
    spec.class_is_unsupported,
    spec.driver_is_missing,
    spec.snapshot_is_not_passed_on,
    spec.annotation_is_dropped,
)


def is_settled(claim: Claim, counterpart: Counterpart | None) -> bool:
    """A quick test that most claims pass, and after which no rule has anything to say."""
    if claim.pending or claim.is_resizing or claim.is_lost:
        return False
    if claim.only_annotated or claim.overruled is not None:
        return False
    if counterpart is None or counterpart.phase is Phase.MISSING:
        return not (counterpart and counterpart.name_is_taken)
    return counterpart.phase is Phase.BOUND and counterpart.size >= claim.size


def cause(facts: Facts) -> Diagnosis | None:
    """What holds the claim up, to be shown once its `patience` has run out."""
    for rule in _WITHOUT_VOLUME if facts.needs_volume else _WITH_VOLUME:
        if answer := rule(facts):
            return answer if isinstance(answer, Diagnosis) else None
    return None


def warnings(facts: Facts) -> Iterator[Diagnosis]:
    """What is wrong with the claim's spec."""
    return (found._replace(actor=None) for rule in _WARNINGS if (found := rule(facts)))


def meanwhile(facts: Facts) -> Diagnosis | None:
    """What the claim's Event says while no cause is due."""
    return next(warnings(facts), None) or notices.waits_on_retiring_class(facts)


def stuck(facts: Facts, found: Diagnosis) -> Stuck | None:
    """For the operator, who may see the class and the provisioner that the claim really has in super."""
    if found.actor is None:
        return None
    name = facts.counterpart.class_name or facts.name
    provisioner = (facts.class_in_super or {}).get("provisioner") or facts.available.provisioner(name)
    return Stuck(name, provisioner, found.reason, found.actor, facts.since, found.message)


def ended(reason: str) -> Diagnosis:
    """What takes the place of a diagnosis that no longer holds."""
    text = f"The earlier {reason} Event about this claim no longer applies."
    if reason == notices.DEPRECATED:  # the class may still be retiring, which a notice then says
        text = "This claim no longer waits for a volume of a retiring class."
    return Diagnosis(RESOLVED, None, text, type="Normal")
