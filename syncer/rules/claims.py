"""What there is to say about a PersistentVolumeClaim."""

import sys
from datetime import datetime
from typing import NamedTuple, Self

from syncer.rules import objects
from syncer.rules.messages import claims as say
from syncer.rules.messages.text import Notice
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
        )

    @property
    def waits_for_provisioning(self) -> bool:
        return self.pending and not self.has_volume and not self.static


def _shared(text: str | None) -> str | None:
    return text and sys.intern(text[:_LONGEST_NAME])


def _owns(entry: Json, *path: str) -> bool:
    fields = entry.get("fieldsV1")
    for step in path:
        fields = fields.get(step) if isinstance(fields, dict) else None
    return fields is not None


def _was_defaulted(claim: Json) -> bool:
    """Nobody owns a field that admission filled in. If nobody owns the spec at all, that proves nothing."""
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


def problems(claim: Claim, available: AvailableClasses) -> list[Notice]:
    """Why the claim may wait for good. The same at admission, and for as long as it is Pending."""
    if not claim.waits_for_provisioning:
        return []
    found = _mismatch(claim, available)
    if claim.class_name is None:
        if not available.has_default:
            found.append(say.no_default_class(available))
    elif not claim.class_name:
        found.append(say.empty_class_name(available))
    elif available.lacks(claim.class_name):
        found.append(say.class_not_offered(available, claim.class_name))
    return found


def surprises(claim: Claim, available: AvailableClasses) -> list[Notice]:
    """What a new claim's author may not expect, even though the claim works."""
    found = _mismatch(claim, available)
    if claim.defaulted_for and claim.class_name and not claim.static:
        found.append(say.default_class_applied(available, claim.class_name, claim.defaulted_for))
    return found


def _mismatch(claim: Claim, available: AvailableClasses) -> list[Notice]:
    if claim.overruled is None or claim.static:
        return []
    return [say.class_mismatch(available, claim.class_name or "", claim.overruled)]
