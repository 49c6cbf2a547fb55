"""`claims: enforce`: which counterparts super refuses, and whether that is working for a tenant."""

from collections.abc import Callable, Iterable

from syncer.rules import objects
from syncer.rules.available import AvailableClasses
from syncer.rules.claims.findings import BETA_CLASS, Claim, class_of
from syncer.rules.claims.messages import remedy
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.objects import Json
from syncer.rules.offer import Offer
from syncer.rules.policy import Policy
from syncer.rules.status.conditions import Condition
from syncer.rules.text import SUPER, Notice, quoted, warning
from syncer.settings import Settings

NO_ADMISSION = Condition("NoAdmission", "the daemon runs without --webhook-url")
NO_CLASSES = Condition("NoStorageClasses", "StorageClass is not among the settings' kinds")
_NO_COUNTERPARTS = Condition("NoCounterparts", "its source does not copy its claims into super")
_POLICY_UNKNOWN = Condition("PolicyUnknown", "what decides its policy cannot be read at present")

# Platforms relay this to whoever wrote the claim, whose labels may be forged. So it says nothing of any
# tenant, and names no class: the one that super filled in may be private.
REFUSAL = (
    "This claim's StorageClass, or super's default if it names none, is not offered to its cluster. "
    "See the claim's Events in that cluster."
)
UNREADABLE = "This claim is too large or too deeply nested for its StorageClass to be checked."


def is_wanted(settings: Settings) -> bool:
    return any(policy.claims == "enforce" for policy in settings.policies)


def applies(policy: Policy | None) -> bool:
    """A tenant that is only asleep is not exempt: it may wake before we learn of it."""
    return policy is not None and policy.rules.claims == "enforce" and not policy.rules.paused


def requested(counterpart: Json, super_classes: Iterable[Json]) -> list[str]:
    """The classes that a new claim in super has, or can come to have through its author's updates.

    Admission has filled in super's default by now. The beta annotation overrules the field and is
    immutable, except that an empty one can be removed. The field then counts, or else the default.
    """
    name, field = class_of(counterpart), counterpart["spec"].get("storageClassName")
    if name or field:
        return [name or field]
    if field is None and BETA_CLASS in objects.annotations(counterpart):
        return [objects.name_of(each) for each in super_classes if STORAGE_CLASS.is_default(each)]
    return []


def refused(names: Iterable[str], offer: Offer, is_own_class: Callable[[str], bool]) -> str | None:
    """The first of these classes that the tenant may not have.

    Unlike the tenant's webhook, this ignores everything that the tenant controls. A class that it made
    under a private name would get the private class, and so would a claim that names or selects a volume.
    """
    allowed = (offer.objects.__contains__, offer.cannot_copy, is_own_class)
    return next((name for name in names if not any(test(name) for test in allowed)), None)


def condition(
    webhook: Condition, *, has_counterparts: bool, why_unrecognised: str | None, policy_is_current: bool
) -> Condition:
    """For a tenant to which enforcement applies. `webhook` is the state of the webhook in super."""
    if not has_counterparts:
        return _NO_COUNTERPARTS
    if why_unrecognised:
        return _NO_COUNTERPARTS._replace(message=why_unrecognised)
    return _POLICY_UNKNOWN if webhook.status and not policy_is_current else webhook


def refusal_notice(available: AvailableClasses, claim: Claim, name: str | None) -> Notice:
    """`name` is the class that super saw, or None if it was refused under another tenant's policy."""
    if name is None:
        why = "it has the labels or annotations by which a platform marks another cluster's claims"
        change = "Remove them"
    elif name in (claim.class_name, claim.overruled):
        why, change = f"StorageClass {quoted(name)} is not offered to this cluster", "Name another class"
    else:
        why = "its class does not reach the super cluster, whose default is not offered to this cluster"
        change = "Name a class in spec.storageClassName"
    text = (
        f"This claim gets no storage, whatever its status says, since {why}. {remedy(claim.maker, change)} "
        f"It is refused by {SUPER}."
    )
    return warning("ClassNotOffered", available, text, "refused in super")
