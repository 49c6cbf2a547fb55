"""What a claim is told beside its diagnosis: that it got an unexpected or retiring class, or was refused."""

from collections.abc import Iterator

from syncer.rules.available import AvailableClasses
from syncer.rules.claims import messages as say
from syncer.rules.claims.claim import BETA_CLASS, Claim
from syncer.rules.claims.facts import Diagnosis, Facts
from syncer.rules.classes import retirement as deprecations
from syncer.rules.enforcement import ATTRIBUTES_CLASS, Requested
from syncer.rules.text import Notice, contact, listed, quoted, warning

DEPRECATED = "ClassDeprecated"
# The reason that each notice's Event is named after. So ClassWithdrawn rewrites ClassDeprecated.
EVENT_OF = {
    "ClassMismatch": "ClassMismatch",
    "DefaultClassApplied": "DefaultClassApplied",
    DEPRECATED: DEPRECATED,
    "ClassWithdrawn": DEPRECATED,
}


def may_surprise(claim: Claim) -> bool:
    return bool(claim.defaulted_for) or claim.overruled is not None


def surprises(facts: Facts) -> Iterator[Notice]:
    """For a new claim."""
    return filter(None, (mismatch(facts), _default_applied(facts)))


def mismatch(facts: Facts) -> Notice | None:
    claim = facts.claim
    if claim.overruled is None or claim.static or not facts.traits.passes_on.class_annotation:
        return None
    text = (
        f"{say.subject(facts)} names two classes, and gets {quoted(facts.name)}: the annotation "
        f"{BETA_CLASS} counts, whatever spec.storageClassName says. "
        f"For {quoted(claim.overruled)}, make a new claim without the annotation."
    )
    return Notice("Warning", "ClassMismatch", text)


def _default_applied(facts: Facts) -> Notice | None:
    claim = facts.claim
    if not claim.defaulted_for or claim.static or facts.available.is_unsupported(facts.name):
        return None
    text = (
        f"This claim, created by {quoted(claim.defaulted_for)}, named no StorageClass and got the default, "
        f"{quoted(facts.name)}."
    )
    if others := say.alternatives(facts):
        text += f" If you asked for another, check that it is passed on. Other classes: {listed(others)}."
    return Notice("Normal", "DefaultClassApplied", text)


def retirement_of(available: AvailableClasses, name: str) -> str | None:
    """What every claim of this class is to know, if the class is deprecated or retiring."""
    if available.is_retiring(name):
        state = "is retiring: it is no longer offered"
    elif (date := available.retires_on(name)) is not None:
        state = f"is deprecated, and retires on {deprecations.moment(date)}"
    else:
        return None
    return f"StorageClass {quoted(name)} {state}. {deprecations.advice(available, name)}"


def deprecation(facts: Facts) -> Notice | None:
    if (retirement := retirement_of(facts.available, facts.name)) is None:
        return None
    text = f"{say.subject(facts)}'s {retirement}"
    if not deprecations.successor(facts.available.offer, facts.name):
        text += f" {say.choices(facts, say.alternatives(facts))}"
    return Notice("Warning", DEPRECATED, text + contact(facts.available), "retiring")


def waits_on_retiring_class(facts: Facts) -> Diagnosis | None:
    """Such a claim may never get a volume. So it is told in its diagnosis, which a cause can then replace."""
    notice = deprecation(facts) if facts.claim.pending and facts.available.is_retiring(facts.name) else None
    return notice and Diagnosis(notice.reason, None, notice.message)


def about_retirement(facts: Facts, *, was_removed: bool = False) -> Notice | None:
    if was_removed:
        return _withdrawn(facts) if facts.claim.has_volume or not facts.claim.pending else None
    return None if waits_on_retiring_class(facts) else deprecation(facts)


def _withdrawn(facts: Facts) -> Notice:
    text = (
        f"This claim's StorageClass {quoted(facts.name)} was removed from this cluster. The data is safe and "
        "the volume keeps working, but it cannot be resized. To grow it, copy the data to a claim of another "
        f"class. {say.choices(facts, say.alternatives(facts))}{contact(facts.available)}"
    )
    return Notice("Warning", "ClassWithdrawn", text, "retiring")


def refusal_notice(available: AvailableClasses, claim: Claim, what: Requested | None) -> Notice:
    """`what` is None if the claim was refused under another tenant's policy."""
    if what is None:
        why = "it has the labels or annotations by which a platform marks another cluster's claims"
        change = "Remove them"
    elif what.kind == ATTRIBUTES_CLASS:
        return _attributes_notice(available, "This claim cannot have", what)
    elif what.name in (claim.class_name, claim.overruled):
        why, change = f"StorageClass {quoted(what.name)} is not offered to this cluster", "Name another class"
    else:
        why = "its class does not reach the super cluster, whose default is not offered to this cluster"
        change = "Name a class in spec.storageClassName"
    text = (
        f"This claim gets no storage, whatever its status says, since {why}. "
        f"{say.remedy(claim.maker, change)} It is refused by the super cluster."
    )
    return warning("ClassNotOffered", available, text, "refused in super")


def pod_refusal_notice(available: AvailableClasses, what: Requested) -> Notice:
    opening = f"This pod cannot start, since its ephemeral volume {quoted(what.volume)}"
    if what.kind == ATTRIBUTES_CLASS:
        return _attributes_notice(available, f"{opening} names", what)
    which = (
        "gets a default class that" if what.is_default else f"names StorageClass {quoted(what.name)}, which"
    )
    text = (
        f"{opening} {which} is not offered to this cluster. Name an offered class in its "
        f"volumeClaimTemplate, and recreate the pod. It is refused by the super cluster."
    )
    return warning("ClassNotOffered", available, text, "refused in super")


def _attributes_notice(available: AvailableClasses, opening: str, what: Requested) -> Notice:
    text = (
        f"{opening} {what.kind} {quoted(what.name)}, which is not offered to this cluster. Name one from "
        "`kubectl get volumeattributesclasses`, or none. It is refused by the super cluster."
    )
    return Notice("Warning", "ClassNotOffered", text + contact(available), "attributes refused in super")
