"""What there is to say about a PersistentVolumeClaim."""

from collections.abc import Callable
from datetime import datetime
from functools import lru_cache, partial
from typing import NamedTuple, Self

from syncer.rules import objects, quantities
from syncer.rules.messages import claims as say
from syncer.rules.objects import Json
from syncer.rules.offer import AvailableClasses

BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
_LONGEST_NAME = 254  # one more than any class has: the annotation is not validated, and may be huge


def class_of(claim: Json) -> str | None:
    """As Kubernetes finds it. None asks for the default, and "" for no class at all."""
    name: str | None = objects.annotations(claim).get(BETA_CLASS, claim["spec"].get("storageClassName"))
    return name


class Claim(NamedTuple):
    uid: str
    created: float
    class_name: str | None
    overruled: str | None  # spec.storageClassName, when the annotation says otherwise
    pending: bool
    has_volume: bool
    static: bool  # its author named or selected the volume
    defaulted_for: str | None  # who created it, when admission filled in the default class
    size: int = 0  # the bytes that it asks for

    @classmethod
    def of(cls, claim: Json) -> Self | None:
        """None for a claim that is being deleted."""
        if objects.is_deleting(claim):
            return None
        metadata, spec = claim["metadata"], claim["spec"]
        name, field = class_of(claim), spec.get("storageClassName")
        bound_for_it = "pv.kubernetes.io/bound-by-controller" in objects.annotations(claim)
        created = metadata.get("creationTimestamp")
        return cls(
            metadata.get("uid", "")[:64],
            datetime.fromisoformat(created).timestamp() if created else 0.0,
            _shared(name),
            _shared(field) if field != name else None,
            (claim.get("status") or {}).get("phase", "Pending") == "Pending",
            bool(spec.get("volumeName")),
            spec.get("selector") is not None or (bool(spec.get("volumeName")) and not bound_for_it),
            _shared(_creator(metadata)) if name and _was_defaulted(claim) else None,
            quantities.parse(objects.dig(spec, "resources.requests.storage")),
        )

    @property
    def waits_for_provisioning(self) -> bool:
        return self.pending and not self.has_volume and not self.static


def _shared(text: str | None) -> str | None:
    return None if text is None else _one_copy(text[:_LONGEST_NAME])


@lru_cache(maxsize=1024)
def _one_copy(text: str) -> str:
    """Thousands of claims name the same few classes. `sys.intern` never frees its strings in Python 3.12."""
    return text


def _owns(entry: Json, *path: str) -> bool:
    fields = entry.get("fieldsV1")
    for step in path:
        fields = fields.get(step) if isinstance(fields, dict) else None
    return fields is not None


def _was_defaulted(claim: Json) -> bool:
    """A field that admission filled in has no entry in managedFields. A restored claim has none."""
    entries = claim["metadata"].get("managedFields") or []
    return (
        BETA_CLASS not in objects.annotations(claim)
        and any(_owns(entry, "f:spec", "f:accessModes") for entry in entries)
        and not any(_owns(entry, "f:spec", "f:storageClassName") for entry in entries)
    )


def _creator(metadata: Json) -> str:
    entry = next(entry for entry in metadata["managedFields"] if _owns(entry, "f:spec", "f:accessModes"))
    owners = [f" for {owner['kind']} {owner['name']}" for owner in metadata.get("ownerReferences") or []]
    return str(entry.get("manager", "its creator")) + "".join(owners[:1])


class Finding(NamedTuple):
    """Something to tell a claim. Most are already Events, so the message is built only to be sent."""

    type: str
    reason: str
    message: Callable[[], str]
    topic: str = ""  # with the reason, it identifies the Event


def problems(claim: Claim, available: AvailableClasses) -> list[Finding]:
    """Why the claim may wait for good. The same at admission, and for as long as it is Pending."""
    if not claim.waits_for_provisioning:
        return []
    found = _mismatch(claim, available)
    if claim.class_name is None:
        if not available.has_default:
            found.append(Finding("Warning", "NoDefaultClass", partial(say.no_default_class, available)))
    elif not claim.class_name:
        found.append(Finding("Normal", "EmptyClassName", partial(say.empty_class_name, available)))
    elif available.lacks(claim.class_name):
        found.append(not_offered(claim.class_name, available))
    return found


def may_surprise(claim: Claim) -> bool:
    return bool(claim.defaulted_for) or claim.overruled is not None


def surprises(claim: Claim, available: AvailableClasses) -> list[Finding]:
    """What a new claim's author may not expect, even though the claim works."""
    found = _mismatch(claim, available)
    if claim.defaulted_for and claim.class_name and not claim.static:
        message = partial(say.default_class_applied, available, claim.class_name, claim.defaulted_for)
        found.append(Finding("Normal", "DefaultClassApplied", message))
    return found


def not_offered(name: str, available: AvailableClasses) -> Finding:
    return Finding("Warning", "ClassNotOffered", partial(say.class_not_offered, available, name), name)


def withdrawn(name: str, available: AvailableClasses) -> Finding:
    return Finding("Warning", "ClassWithdrawn", partial(say.class_withdrawn, available, name), name)


def _mismatch(claim: Claim, available: AvailableClasses) -> list[Finding]:
    if claim.overruled is None or claim.static:
        return []
    message = partial(say.class_mismatch, available, claim.class_name or "", claim.overruled)
    return [Finding("Warning", "ClassMismatch", message)]
