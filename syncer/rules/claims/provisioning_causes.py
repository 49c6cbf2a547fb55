"""Why a claim whose spec is in order has no volume. `diagnosis.py` has the order of these rules."""

import re

from syncer.rules.claims import messages as say
from syncer.rules.claims import spec_causes
from syncer.rules.claims.counterparts import PROVISIONING, Phase
from syncer.rules.claims.facts import Answer, Diagnosis, Facts, Quiet
from syncer.rules.status.stuck import Actor
from syncer.rules.text import quoted

_REASON = "ProvisioningStalled"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_REFUSES = re.compile(r"InvalidArgument|not support|unsupported", re.IGNORECASE)
_ACCESS_MODE = re.compile(r"MULTI_NODE|(Write|Only)Many|access.?mode|volume ?capabilit", re.IGNORECASE)
_SOURCE_IS_MISSING = re.compile(r'(persistentvolumeclaims?|volumesnapshots\S{0,32}) "[^"]{1,253}" not found')
_SOURCE_IS_LARGER = re.compile(r"in size to the specified PVC data source|is less than the size \d+ for the")


def _stalled(facts: Facts, actor: Actor, text: str) -> Diagnosis:
    return Diagnosis(_REASON, actor, text, facts.stall_after)


def waits_for_pod_on_supers_default(facts: Facts) -> Answer:
    has_default = facts.gets_supers_default and facts.phase is Phase.PENDING
    return Quiet.EXPECTED if has_default and facts.waits_for_pod else None


def class_is_unsupported(facts: Facts) -> Answer:
    """If the tenant's own class hides an offered one, super still provisions by the offered one."""
    if facts.is_offered and facts.phase is Phase.PENDING:
        return None
    return spec_causes.class_is_unsupported(facts)


def class_is_withdrawn(facts: Facts) -> Answer:
    if facts.claim.static or not facts.available.is_withdrawn(facts.name):
        return None
    if facts.phase is Phase.PENDING and facts.waits_for_pod:
        return Quiet.EXPECTED
    return spec_causes.not_offered(facts)._replace(patience=facts.stall_after)


def class_is_refused_by_super(facts: Facts) -> Answer:
    if facts.phase is Phase.MISSING and facts.name and facts.available.is_refused_by_super(facts.name):
        return spec_causes.not_offered(facts)._replace(patience=facts.stall_after)
    return None


def name_is_taken(facts: Facts) -> Answer:
    if not facts.counterpart.name_is_taken:
        return None
    text = (
        "The claim of this name in the super cluster is being deleted, and no new one can be made there "
        f"until it has gone. Ask {say.whom(facts)} what holds it."
    )
    return _stalled(facts, "operator", text)


def existing_volume_failed(facts: Facts) -> Answer:
    """Kubernetes warns of a named volume that does not match or is taken."""
    may_relay = facts.counterpart.names_volume or (facts.is_offered and not facts.has_other_class)
    return volume_failed(facts) if facts.claim.static and may_relay else None


def named_volume_is_missing(facts: Facts) -> Answer:
    claim = facts.claim
    if not (claim.static and facts.phase is Phase.PENDING and facts.counterpart.names_volume):
        return None
    named = f"the volume {quoted(claim.volume)}" if claim.volume else "a volume"
    if facts.traits.own_volumes_work:
        text = (
            f"This claim names {named}, and is not bound to it {say.waited(facts)}. Create that "
            "PersistentVolume in this cluster, with the claim's class, size and access modes."
        )
    else:
        advice = say.remedy(claim.maker, "For a new volume, drop spec.volumeName and name a class")
        text = (
            f"This claim names {named}, which the super cluster has not bound to it. A volume made here "
            f"cannot be used. {advice}"
        )
    return _stalled(facts, "tenant", text)


def waits_for_existing_volume(facts: Facts) -> Answer:
    should_be_in_super = facts.is_offered and facts.phase is Phase.MISSING
    is_static = facts.claim.static or (facts.provisioner == _NO_PROVISIONER and not facts.is_offered)
    return Quiet.EXPECTED if is_static and not should_be_in_super else None


def default_came_late(facts: Facts) -> Answer:
    if facts.class_name is not None:
        return None
    again = "have it created again" if facts.claim.maker.kind else "create it again"
    text = f"This claim names no StorageClass, and has not been given the default. Delete it, and {again}."
    return Diagnosis("NoDefaultClass", "tenant", text, facts.stall_after)


def super_cannot_be_seen(facts: Facts) -> Answer:
    return Quiet.UNKNOWN if facts.phase is None else None


def own_class_waits(facts: Facts) -> Answer:
    """The tenant made its class. Super's reports are withheld: they could reveal a private namesake."""
    if facts.is_offered or facts.available.offer.cannot_copy(facts.name) or facts.traits.own_classes_work:
        return None
    if facts._replace(class_in_super=None).waits_for_pod:
        return Quiet.EXPECTED
    cause = (
        f"This claim's class {quoted(facts.name)} was made here, and the super cluster, which provisions "
        f"your volumes, has given it none {say.waited(facts)}."
    )
    return say.use_another_class(facts, _REASON, cause)._replace(patience=facts.stall_after)


def bound_only_in_super(facts: Facts) -> Answer:
    if not facts.is_bound_in_super:
        return None
    text = (
        f"This claim has its volume in the super cluster, and is still Pending here {say.waited(facts)}. "
        f"Keep the claim, and tell {say.whom(facts)}."
    )
    return _stalled(facts, "operator", text)


def class_is_not_in_super(facts: Facts) -> Answer:
    """A claim can be given its class after it is made, and a platform may not pass that on."""
    if not facts.counterpart.is_classless:
        return None
    advice = say.remedy(facts.claim.maker, f"Name {quoted(facts.name)} in spec.storageClassName")
    text = (
        f"This claim has no class in the super cluster {say.waited(facts)}, so it gets no volume. "
        f"The class must be in the claim's spec when it is created. {advice}"
    )
    return _stalled(facts, "tenant", text)


def waits_for_first_pod(facts: Facts) -> Answer:
    return Quiet.EXPECTED if facts.waits_for_pod else None


def not_in_super(facts: Facts) -> Answer:
    if facts.phase is not Phase.MISSING:
        return None
    # The replica that refused the counterpart may know more, and says so in an Event of its own.
    may_be_refused = facts.available.super_enforces_offer
    nothing = "Unless it has a ClassNotOffered Event, nothing" if may_be_refused else "Nothing"
    text = (
        f"This claim has not reached the super cluster, which provisions your volumes, {say.waited(facts)}."
        f" {nothing} is wrong with it that we can see. Tell {say.whom(facts)}."
    )
    return _stalled(facts, "operator", text)


def has_other_class(facts: Facts) -> Answer:
    if not facts.has_other_class:
        return None
    if facts.gets_supers_default and (dropped := spec_causes.annotation_is_dropped(facts)):
        return dropped._replace(actor="tenant", patience=facts.stall_after)
    given = facts.counterpart.class_name or ""
    other = f"the class {quoted(given)}" if given in facts.available.offer.objects else "another class"
    text = (
        f"This claim asks for {quoted(facts.name)}, which was changed to {other} in the super cluster, and "
        f"it has no volume there {say.waited(facts)}. Nothing is wrong with it that we can see. "
        f"Tell {say.whom(facts)}."
    )
    return _stalled(facts, "operator", text)


def volume_failed(facts: Facts) -> Answer:
    if (failure := facts.failure) is None:
        return None
    cause = f"This claim's volume failed in the super cluster: {say.excerpt(facts, failure)}."
    if change := _change_that_cures(facts, failure.message):
        return Diagnosis(_REASON, "tenant", f"{cause} {say.remedy(facts.claim.maker, change)}")
    return Diagnosis(_REASON, "operator", f"{cause} Show this to {say.whom(facts)}.")


def _change_that_cures(facts: Facts, failure: str) -> str | None:
    """For a failure in which the provisioner refuses what the claim asks for, so that no retry can help."""
    if "Selector is not supported" in failure:
        return "Remove spec.selector"
    if "code = OutOfRange" in failure:
        return "Ask for a size that the class allows"
    if facts.claim.source and _SOURCE_IS_MISSING.search(failure):
        return "Name a data source that exists"
    if facts.claim.source and _SOURCE_IS_LARGER.search(failure):
        return "Ask for at least the size of its source"
    if f'volumeattributesclasses.storage.k8s.io "{facts.claim.attributes_class}" not found' in failure:
        return "Name a VolumeAttributesClass that exists"
    if facts.claim.is_multi_node and _REFUSES.search(failure) and _ACCESS_MODE.search(failure):
        other = ", or name a class that supports yours" if say.alternatives(facts) else ""
        return f"Ask for the access mode ReadWriteOnce{other}"
    return None


def provisioner_is_slow(facts: Facts) -> Answer:
    if facts.last_reason != PROVISIONING:
        return None
    text = (
        f"Provisioning of this claim's volume has begun, and is slow: {quoted(facts.provisioner)} in the "
        f"super cluster has not finished {say.waited(facts)}, and reports no error. "
        f"If it lasts, tell {say.whom(facts)}."
    )
    return _stalled(facts, "operator", text)


def provisioner_is_silent(facts: Facts) -> Answer:
    text = (
        f"This claim is still waiting for the provisioner {quoted(facts.provisioner)} of class "
        f"{quoted(facts.name)}, which has reported no work on it in the super cluster {say.waited(facts)}. "
        f"Ask {say.whom(facts)} whether that provisioner is running."
    )
    return _stalled(facts, "operator", text)._replace(silent_provisioner=facts.provisioner)
