"""What a tenant reads about a claim's class or quota: what is wrong, what to do, and then why.

Super may still bind a claim that looks hopeless from the tenant, so no message says that it will fail.
"""

from collections.abc import Callable
from enum import StrEnum
from math import ceil, floor

from syncer.rules import quantities
from syncer.rules.available import AvailableClasses
from syncer.rules.claims.quotas import Shortfall
from syncer.rules.text import SUPER, choices, closing, contact, listed, plain, quoted
from syncer.spelling import closest

# A plain delete would stop the set's other pods, and with `whenDeleted: Delete` delete their claims too.
_STATEFUL_SET = "the StatefulSet (with --cascade=orphan)"
_SAVED = "`kubectl -n kube-system get configmaps -l class-syncer/removed`"


class Maker(StrEnum):
    """What made a claim, and so where it must be fixed. Any other maker is the kind of the claim's owner."""

    PERSON = ""
    STATEFUL_SET = "StatefulSet"
    POD = "Pod"
    HELM = "Helm release"
    TEMPLATE = "claim template"  # not a claim yet: a template in a StatefulSet that is being created


def for_claim(text: str, available: AvailableClasses) -> str:
    return f"{text} {closing(available, with_own=True)}"


def remedy(maker: str, change: str) -> str:
    """How to make a change that a claim does not allow in place. `change` begins with a verb."""
    match maker:
        case Maker.PERSON:
            return f"{change}, and create the claim again."
        case Maker.TEMPLATE:
            return f"{change} in volumeClaimTemplates, and recreate any Pending claims and {_STATEFUL_SET}."
        case Maker.STATEFUL_SET:
            return (
                f"{change} in its StatefulSet's volumeClaimTemplates; delete the set (--cascade=orphan), "
                "this claim and its pod; apply again."
            )
        case Maker.POD:
            return f"{change} in its pod's ephemeral volumeClaimTemplate, and recreate the pod."
        case Maker.HELM:
            return f"{change} in the Helm release's values, delete this claim, and upgrade the release."
    return f"{change} in the {plain(maker)} that owns this claim, then delete the claim."


def subject(maker: str) -> str:
    return "This template" if maker == Maker.TEMPLATE else "This claim"


def of_template(name: str, message: str) -> str:
    return f"volumeClaimTemplates {quoted(name)}: {message}"


def more_templates(count: int) -> str:
    return f"volumeClaimTemplates has more problems than are shown here: {count} more."


def _meant(available: AvailableClasses, name: str) -> str | None:
    """The class that was probably meant. Only a name that the tenant lacks can be a typo."""
    return closest(name.lower().strip(), available.usable) if available.lacks(name) else None


def _not_offered(available: AvailableClasses, name: str, maker: str) -> str:
    hint = f" Did you mean {quoted(near)}?" if (near := _meant(available, name)) else ""
    if available.lacks(name):
        state = "this cluster does not have"
    else:
        state = "is no longer offered here" if available.is_withdrawn(name) else "is not offered here"
    return f"{subject(maker)} asks for StorageClass {quoted(name)}, which {state}.{hint}"


def class_not_offered(available: AvailableClasses, name: str, maker: str) -> str:
    unless = "" if available.super_enforces_offer else " unless a matching volume exists"
    text = (
        f"{_not_offered(available, name, maker)} {remedy(maker, 'Name another class')} "
        f"A claim's class cannot be edited, and it may stay Pending{unless}."
    )
    is_collected = available.offer.policy.mode == "enforce" and available.lacks(name)
    if is_collected and maker == Maker.PERSON and not _meant(available, name):
        text += f" If you had made that class, it was removed: see {_SAVED}."
    return for_claim(text, available)


def refuse_claim(available: AvailableClasses, name: str, maker: str) -> str:
    or_volume = "" if available.super_enforces_offer else ", or name or select a volume"
    by_maker: dict[str, str] = {
        Maker.PERSON: f"Use another class{or_volume}.",
        Maker.STATEFUL_SET: f"Use another class in volumeClaimTemplates, and recreate {_STATEFUL_SET}.",
        Maker.POD: "Use another class in its pod's ephemeral volumeClaimTemplate.",
        Maker.HELM: "Use another class in the Helm release's values.",
    }
    advice = by_maker.get(maker, f"Use another class in the {plain(maker)} that owns this claim.")
    return for_claim(f"{_not_offered(available, name, maker)} {advice}", available)


def class_not_supported(available: AvailableClasses, name: str, maker: str, *, is_default: bool) -> str:
    uses = "gets the default" if is_default else "asks for"
    text = f"{subject(maker)} {uses} StorageClass {quoted(name)}, which was made here and is not supported. "
    if available.is_blocked(name):
        text += "Delete that class to get the offered one of the same name."
    else:
        text += remedy(maker, "Name another class")
    return for_claim(f"{text} Volumes are provisioned by {SUPER}, so it may stay Pending.", available)


def no_default_class(available: AvailableClasses, maker: str) -> str:
    text = (
        f"{subject(maker)} names no StorageClass, and this cluster has no default, so it may stay Pending. "
        f"{remedy(maker, 'Set spec.storageClassName')}"
    )
    if maker == Maker.PERSON:
        text += " If an operator or chart made the claim, check that it passes the class on."
    return for_claim(text, available)


def empty_class_name(available: AvailableClasses, maker: str) -> str:
    change = "name a class or leave the field out" if available.has_default else "name a class"
    return (
        f'{subject(maker)}\'s class is "", so it waits for an existing volume with no class. '
        f"{remedy(maker, f'To get a new volume, {change}')} "
        f'"" turns off dynamic provisioning and the default class. {choices(available, with_own=True)}'
    )


def class_mismatch(
    available: AvailableClasses, annotation: str, field: str, maker: str, *, is_bound: bool
) -> str:
    change = "Remove the annotation volume.beta.kubernetes.io/storage-class"
    advice = f"{change} from new claims; this one has its volume." if is_bound else remedy(maker, change)
    text = (
        f"{subject(maker)} names two classes, and gets {quoted(annotation)}, not {quoted(field)}. {advice} "
        "The annotation counts, whatever spec.storageClassName says."
    )
    return for_claim(text, available)


def default_class_applied(available: AvailableClasses, name: str, creator: str) -> str:
    others = [other for other in available.usable if other != name]
    text = (
        f"This claim, created by {quoted(creator)}, named no StorageClass and got the default, "
        f"{quoted(name)}."
    )
    if others:
        text += f" If you asked for another, check that it is passed on. Other classes: {listed(others)}."
    return text


def class_withdrawn(available: AvailableClasses, name: str) -> str:
    text = (
        f"This claim's StorageClass {quoted(name)} was removed from this cluster. The data is safe and the "
        "volume keeps working, but it cannot be resized. To grow it, copy the data to a claim "
        "of another class."
    )
    return for_claim(text, available)


def _does_not_fit(found: Shortfall) -> str:
    limit = found.limit
    what = "the quota on the number of claims" if limit.counts_claims else "the storage quota"
    of_class = f" of class {quoted(limit.class_name)}" if limit.class_name else ""

    def show(figure: int, rounded: Callable[[float], int]) -> str:
        return str(figure) if limit.counts_claims else quantities.render(figure, rounded)

    # What is needed is rounded up and the limit down, so that the figures never seem to fit.
    asked, used, hard = show(found.asked, ceil), show(limit.used, ceil), show(limit.hard, floor)
    return f"does not fit {what}{of_class}: {asked} asked, {used} used, {hard} allowed."


def quota_exceeded(available: AvailableClasses, found: Shortfall, maker: str) -> str:
    limit, is_template = found.limit, maker == Maker.TEMPLATE
    who = "A full set of new claims for this StatefulSet" if is_template else "This claim"
    other_class = " use another class," if limit.class_name else ""
    advice = f"Delete unused claims,{other_class} or ask an administrator to raise the quota."
    text = f"{who} {_does_not_fit(found)} {advice}"
    if limit.left and not limit.counts_claims:
        text += f" {remedy(maker, 'Or ask for less')}"
    return for_claim(f"{text} The quota is in {SUPER}, and claims wait until they fit.", available)


def resize_exceeds_quota(available: AvailableClasses, found: Shortfall) -> str:
    return (
        f"This claim's resize {_does_not_fit(found)} Delete unused claims, or ask an administrator to raise "
        f"the quota, which is in {SUPER}. The volume keeps working at its old size.{contact(available)}"
    )
