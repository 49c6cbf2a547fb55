"""Troubles that show in a claim's own spec, so that admission can warn of them too.

They are judged from the offer alone, so that a tenant cannot tell a private class from a missing one.
"""

from syncer.rules.claims import messages as say
from syncer.rules.claims.claim import BETA_CLASS
from syncer.rules.claims.facts import Diagnosis, Facts
from syncer.rules.classes import pass_through
from syncer.rules.text import plain, quoted
from syncer.spelling import closest

_SNAPSHOT = "VolumeSnapshot"
_FILLED_BY_PROVISIONER = ("PersistentVolumeClaim", _SNAPSHOT)


def no_default_class(facts: Facts) -> Diagnosis | None:
    if not facts.needs_provisioning or facts.class_name is not None or facts.available.has_default:
        return None
    cause = f"{say.subject(facts)} names no StorageClass, and this cluster has no default."
    return say.use_another_class(facts, "NoDefaultClass", cause, "Set spec.storageClassName")


def empty_class_name(facts: Facts) -> Diagnosis | None:
    if not facts.needs_provisioning or facts.class_name != "":
        return None
    cause = f'{say.subject(facts)} has the class "", so it gets no new volume, and waits for an existing one.'
    return say.use_another_class(facts, "EmptyClassName", cause, "Name a class")._replace(type="Normal")


def class_is_missing(facts: Facts) -> Diagnosis | None:
    is_missing = facts.needs_provisioning and facts.name and facts.available.lacks(facts.name)
    return not_offered(facts) if is_missing else None


def not_offered(facts: Facts, *, exists: bool = True) -> Diagnosis:
    available, name, hint = facts.available, facts.name, ""
    if available.lacks(name):
        state = "this cluster does not have"
        if meant := closest(name.lower().strip(), say.alternatives(facts)):
            hint = f" Did you mean {quoted(meant)}?"
    else:
        state = "is no longer offered here" if available.is_withdrawn(name) else "is not offered here"
    cause = f"{say.subject(facts)} asks for StorageClass {quoted(name)}, which {state}.{hint}"
    return say.use_another_class(facts, "ClassNotOffered", cause, exists=exists)


def class_is_unsupported(facts: Facts) -> Diagnosis | None:
    if not (facts.needs_provisioning and facts.available.is_unsupported(facts.name)):
        return None
    uses = "gets the default" if facts.claim.defaulted_for else "asks for"
    why = "the super cluster provisions your volumes"
    if facts.traits.own_nodes:
        why = "this cluster's policy allows that only if a node runs its CSI driver"
    cause = (
        f"{say.subject(facts)} {uses} StorageClass {quoted(facts.name)}, which was made here and is not "
        f"supported: {why}."
    )
    if facts.traits.own_nodes or not facts.available.is_blocked(facts.name):
        return say.use_another_class(facts, "ClassNotSupported", cause)
    advice = "Delete that class, or have its owner do so, to get the offered one of the same name."
    names = say.alternatives(facts)
    return Diagnosis("ClassNotSupported", "tenant", f"{cause} {advice} {say.choices(facts, names)}")


def driver_is_missing(facts: Facts) -> Diagnosis | None:
    if not (facts.needs_provisioning and facts.available.lacks_driver(facts.name)):
        return None
    offer = facts.available.offer
    text = (
        f"{say.subject(facts)}'s StorageClass {quoted(facts.name)} needs the driver "
        f"{quoted(facts.available.provisioner(facts.name))}, which does not run in this cluster. "
        f"Pass this on to {say.whom(facts)}: {quoted(pass_through.cure(offer.policy, offer.drivers or ()))}"
    )
    if offer.drivers and (names := say.alternatives(facts)):
        text += f" {say.choices(facts, names)}"
    return Diagnosis("DriverMissing", None if facts.waits_for_pod else "operator", text)


def snapshot_is_not_passed_on(facts: Facts) -> Diagnosis | None:
    source = facts.claim.source
    if not (facts.needs_provisioning and source and source.kind == _SNAPSHOT):
        return None
    if facts.traits.passes_on.snapshots:
        return None
    change = "Clone a claim (today's data), or remove spec.dataSource (an empty volume)"
    text = (
        f"{say.subject(facts)} restores from {say.title(source)}, but snapshots are not passed on to the "
        f"super cluster, which provisions your volumes. {say.remedy(facts.claim.maker, change)}"
    )
    return Diagnosis("ProvisioningStalled", "tenant", text)


def needs_populator(facts: Facts) -> Diagnosis | None:
    """The provisioner reports `Provisioning` for such a claim, and then leaves it alone."""
    source = facts.claim.source
    if not (facts.needs_provisioning and source) or source.kind in _FILLED_BY_PROVISIONER:
        return None
    text = (
        f"{say.subject(facts)} gets its volume only when a populator in the super cluster fills it from "
        f"{say.title(source)}. Ask {say.whom(facts)} whether one for {plain(source.kind)} runs there, and "
        "can see that object."
    )
    return Diagnosis("ProvisioningStalled", "operator", text, facts.stall_after)


def annotation_is_dropped(facts: Facts) -> Diagnosis | None:
    """The claim may well get a volume, but not of the class that its annotation names."""
    claim, offer, given = facts.claim, facts.available.offer, facts.counterpart.class_name
    if facts.traits.passes_on.class_annotation or claim.static or not (wanted := claim.class_name):
        return None
    if claim.overruled is not None:
        other = f"{quoted(claim.overruled)} from spec.storageClassName"
    elif not claim.only_annotated or given == wanted:
        return None
    elif given in offer.objects:
        other = f"the super cluster's default, {quoted(facts.name)}"
    elif given is None and wanted in offer.objects and offer.kind.is_default(offer.objects[wanted].source):
        return None
    else:
        other = "the super cluster's default class"
    if facts.needs_volume:
        advice = say.remedy(claim.maker, f"For {quoted(wanted)}, name it in spec.storageClassName")
    else:
        advice = f"Its volume works. For {quoted(wanted)}, set spec.storageClassName in a new claim."
    cause = f"{say.subject(facts)} gets {other}: its annotation {BETA_CLASS} does not count in this cluster."
    return Diagnosis("ClassMismatch", None, f"{cause} {advice}")
