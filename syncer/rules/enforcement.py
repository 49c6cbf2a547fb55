"""`claims: enforce`: what super refuses a tenant, whether that works, and what got in all the same."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Self

from syncer.rules import objects
from syncer.rules.claims.claim import POD, class_of
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.objects import Json
from syncer.rules.offer import Offer
from syncer.rules.policy import Policy
from syncer.rules.status.conditions import Condition
from syncer.rules.text import listed, plain, quoted
from syncer.settings import Settings

ATTRIBUTES_CLASS = "VolumeAttributesClass"
NO_ADMISSION = Condition("NoAdmission", "the daemon runs without --webhook-url")
NO_CLASSES = Condition("NoStorageClasses", "StorageClass is not among the settings' kinds")
_NO_COUNTERPARTS = Condition("NoCounterparts", "its source does not copy its claims into super")
_POLICY_UNKNOWN = Condition("PolicyUnknown", "what decides its policy cannot be read")
_PAUSED = Condition("Paused", "its policy has paused: true")
ONLY_OFFERED = Condition("AsExpected", status=True)
_MOST_REMEMBERED = 2000
UNREADABLE = "This object is too large or too deeply nested for its StorageClass to be checked."


class Requested(NamedTuple):
    """A class that a claim or a pod in super asks for."""

    kind: str
    name: str
    volume: str = ""  # the name of the pod's ephemeral volume
    is_default: bool = False  # nobody named it, so it may be a private name that the tenant must not learn


class OwningPod(NamedTuple):
    """The pod in super for whose ephemeral volume Kubernetes made a claim."""

    namespace: str
    name: str
    uid: str

    @classmethod
    def of(cls, claim: Json) -> Self | None:
        """No platform passes on a tenant's owner references, so this one cannot be forged."""
        for owner in claim["metadata"].get("ownerReferences") or ():
            if owner["kind"] == POD and owner.get("controller"):
                return cls(claim["metadata"]["namespace"], owner["name"], owner["uid"])
        return None


def is_wanted(settings: Settings) -> bool:
    return any(policy.claims == "enforce" for policy in settings.policies)


def is_asked_for(policy: Policy | None) -> bool:
    return policy is not None and policy.rules.claims == "enforce"


def applies(policy: Policy | None) -> bool:
    """Only a paused tenant is exempt. One that is asleep may wake before we learn of it."""
    return is_asked_for(policy) and not (policy and policy.rules.paused)


def requested_by_claim(claim: Json, super_classes: Iterable[Json]) -> list[Requested]:
    """The classes that a new claim in super has, or will come to have.

    The beta annotation overrules the field and is immutable, except that an empty one can be removed.
    The field then counts, or else super's default.
    """
    field, found = claim["spec"].get("storageClassName"), []
    if name := class_of(claim) or field:
        found.append(Requested(STORAGE_CLASS.name, name))
    elif field is None and (default := _default(super_classes)):
        found.append(Requested(STORAGE_CLASS.name, default, is_default=True))
    if attributes := claim["spec"].get("volumeAttributesClassName"):
        found.append(Requested(ATTRIBUTES_CLASS, attributes))
    return found


def _default(super_classes: Iterable[Json]) -> str | None:
    """As in Kubernetes: the newest counts, and of two equally new the first by name."""
    marked = sorted(filter(STORAGE_CLASS.is_default, super_classes), key=objects.name_of)
    newest = max(marked, key=lambda each: each["metadata"].get("creationTimestamp", ""), default=None)
    return objects.name_of(newest) if newest else None


def requested_by_pod(pod: Json, super_classes: Iterable[Json]) -> list[Requested]:
    """Super's own controller makes a claim from the template of each ephemeral volume."""
    defaults = list(filter(STORAGE_CLASS.is_default, super_classes))
    return [
        each._replace(volume=volume["name"])
        for volume in pod["spec"].get("volumes") or ()
        if (template := objects.dig(volume, "ephemeral.volumeClaimTemplate"))
        for each in requested_by_claim({"metadata": {}, **template}, defaults)
    ]


def as_ephemeral_volume(requested: Iterable[Requested], claim: Json, pod: Json) -> list[Requested]:
    """The claim has been given its default by now. Only its pod shows whether the tenant named a class."""
    volume = objects.name_of(claim).removeprefix(f"{objects.name_of(pod)}-")
    named = {(each.kind, each.name) for each in requested_by_pod(pod, ())}
    return [
        each._replace(volume=volume, is_default=(each.kind, each.name) not in named) for each in requested
    ]


def requested_by_update(old: Json, new: Json) -> list[Requested]:
    """Only what the claim gains: a default that appeared later, or another VolumeAttributesClass.

    It may go back to the one that its volume has, which is how a modification is cancelled.
    """
    found = []
    if (name := class_of(new)) and name != class_of(old):
        found.append(Requested(STORAGE_CLASS.name, name))
    had = (
        old["spec"].get("volumeAttributesClassName"),
        objects.dig(old, "status.currentVolumeAttributesClassName"),
    )
    if (name := new["spec"].get("volumeAttributesClassName")) and name not in had:
        found.append(Requested(ATTRIBUTES_CLASS, name))
    return found


def why_no_class_decides(kind: str, obj: Json, super_classes: Collection[Json]) -> str | None:
    """How a new claim or pod may get storage that is not of a class it asks for.

    An operator may have meant it for the tenant, so it is reported and not refused. A driver that no class
    has, such as one that mounts secrets, is not storage.
    """
    if kind != POD:
        return _why_static(obj)
    for volume in obj["spec"].get("volumes") or ():
        driver = objects.dig(volume, "csi.driver")
        if driver and any(each.get("provisioner") == driver for each in super_classes):
            return f"it has an inline volume of the storage driver {driver}"
        template = objects.dig(volume, "ephemeral.volumeClaimTemplate")
        if template and (why := _why_static({"metadata": {}, **template})):
            return why
    return None


def _why_static(claim: Json) -> str | None:
    """Kubernetes does not compare the classes of a named volume and a claim that says it is bound already."""
    if name := claim["spec"].get("volumeName"):
        return f"it names the volume {name}"
    if class_of(claim) == "" and claim["spec"].get("selector") is not None:
        return "it selects a volume that has no class"
    return None


def refused(
    requested: Iterable[Requested], offers: Mapping[str, Offer], is_own_class: Callable[[str], bool]
) -> Requested | None:
    """The first of these that the tenant may not have. `offers` is by kind; other kinds are not judged.

    Unlike the tenant's webhook, this ignores everything that the tenant controls. A class that it made
    under a private name would get the private class, and so would a claim that names or selects a volume.
    """
    for each in requested:
        offer = offers.get(each.kind)
        if offer is None or each.name in offer.objects or offer.cannot_copy(each.name):
            continue
        if not (offer.kind.is_storage_class and is_own_class(each.name)):
            return each
    return None


def condition(
    webhook: Condition, policy: Policy | None, *, has_counterparts: bool, why_out_of_reach: str | None
) -> Condition | None:
    """ClaimsEnforced, while some policy asks for it. `webhook` is the state of the webhook in super."""
    if policy is None:
        return _POLICY_UNKNOWN if has_counterparts else None
    if not is_asked_for(policy):
        return None
    if policy.rules.paused:
        return _PAUSED
    if not has_counterparts:
        return _NO_COUNTERPARTS
    return Condition("OutOfReach", why_out_of_reach) if why_out_of_reach else webhook


def refusal(what: Requested) -> str:
    """Platforms relay this to whoever wrote the object, whose labels may be forged.

    So it says nothing of any tenant, and names no class: the one that super filled in may be private.
    """
    kind = (
        "StorageClass, or super's default if it names none," if what.kind == STORAGE_CLASS.name else what.kind
    )
    whose, where = ("An ephemeral volume's", "pod") if what.volume else ("This claim's", "claim")
    return f"{whose} {kind} is not offered to its cluster. See the {where}'s Events in that cluster."


def offered_names(offers: Iterable[Offer]) -> list[str]:
    """For the audit. It includes classes past their `retire-on`, and those admitted but not copyable."""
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
    """All the names ever offered, oldest first. Past the limit, the oldest are forgotten."""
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
        if refused([each], offers, is_own_class) and _entry(each.kind, each.name) not in ever_offered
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


def _entry(kind: str, name: str) -> str:
    """As `everOffered` of a TenantStatus stores it."""
    return name if kind == STORAGE_CLASS.name else f"{kind}/{name}"
