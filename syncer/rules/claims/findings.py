"""A summary of a PersistentVolumeClaim, and what can be said of it without seeing super's claims."""

from collections.abc import Callable
from datetime import datetime
from functools import lru_cache, partial
from typing import NamedTuple, Self

from syncer.rules import objects, quantities
from syncer.rules.available import AvailableClasses
from syncer.rules.claims import messages as say
from syncer.rules.claims.messages import Maker
from syncer.rules.classes import deprecation_messages
from syncer.rules.objects import Json
from syncer.rules.text import Notice

BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
# The programs in which the StatefulSet controller runs. It puts no owner on its claims by default.
_CONTROLLER_MANAGERS = ("kube-controller-manager", "k3s")
_LONGEST_NAME = 254  # one more than any class has: the annotation is not validated, and may be huge


def class_of(claim: Json) -> str | None:
    """The class that Kubernetes uses. None asks for the default, and "" for no class at all."""
    name: str | None = objects.annotations(claim).get(BETA_CLASS, claim["spec"].get("storageClassName"))
    return name


def classes_named_by(claim: Json) -> set[str | None]:
    """In the annotation or the field. Platforms and drivers differ in which they read."""
    return {class_of(claim), claim["spec"].get("storageClassName")}


class Claim(NamedTuple):
    uid: str
    created: float
    class_name: str | None
    overruled: str | None  # spec.storageClassName, if the beta annotation overrides it
    pending: bool
    has_volume: bool
    static: bool  # its author named or selected the volume
    defaulted_for: str | None  # who created it, when admission filled in the default class
    size: int = 0  # the bytes that it asks for
    capacity: int = 0  # the bytes that it has
    maker: str = Maker.PERSON
    has_pod: bool = False  # a scheduler has chosen a node for it
    volume: str = ""  # the volume that its author named; kept only while it is Pending
    is_deleting: bool = False

    @classmethod
    def of(cls, claim: Json) -> Self | None:
        """None for a Pending claim that is being deleted. A bound one serves its pods until it has gone."""
        metadata, spec = claim["metadata"], claim["spec"]
        name, field = class_of(claim), spec.get("storageClassName")
        marks, status = objects.annotations(claim), claim.get("status") or {}
        named = "" if "pv.kubernetes.io/bound-by-controller" in marks else spec.get("volumeName") or ""
        created, pending = metadata.get("creationTimestamp"), status.get("phase", "Pending") == "Pending"
        if pending and objects.is_deleting(claim):
            return None
        asked, has = objects.dig(spec, "resources.requests.storage"), objects.dig(status, "capacity.storage")
        size = quantities.parse(asked)
        return cls(
            metadata.get("uid", "")[:64],
            datetime.fromisoformat(created).timestamp() if created else 0.0,
            _shared(name),
            _shared(field) if field != name else None,
            pending,
            bool(spec.get("volumeName")),
            spec.get("selector") is not None or bool(named),
            _shared(_defaulted_for(claim)) if name else None,
            size,
            size if has == asked else quantities.parse(has),
            _one_copy(_maker_of(claim)),
            _SELECTED_NODE in marks,
            _one_copy(named[:_LONGEST_NAME]) if pending else "",
            objects.is_deleting(claim),
        )

    @property
    def is_resizing(self) -> bool:
        return not self.pending and 0 < self.capacity < self.size

    @property
    def waits_for_provisioning(self) -> bool:
        return self.pending and not self.has_volume and not self.static


def _shared(text: str | None) -> str | None:
    return None if text is None else _one_copy(text[:_LONGEST_NAME])


@lru_cache(maxsize=1024)
def _one_copy(text: str) -> str:
    """Interns the text to save memory. Not `sys.intern`, which never frees strings in Python 3.12."""
    return text


def _maker_of(claim: Json) -> str:
    metadata = claim["metadata"]
    if owners := metadata.get("ownerReferences"):
        owner = next((each for each in owners if each.get("controller")), owners[0])
        return str(owner["kind"])[:64]
    if metadata.get("name", "").rpartition("-")[2].isdigit() and _creator_of(claim) in _CONTROLLER_MANAGERS:
        return Maker.STATEFUL_SET
    return Maker.HELM if "meta.helm.sh/release-name" in objects.annotations(claim) else Maker.PERSON


def _creator_of(claim: Json) -> str | None:
    """The field manager that created it. A restored claim has none."""
    managers = (entry.get("manager", "its creator") for entry in _entries_owning(claim, "f:accessModes"))
    return next(map(str, managers), None)


def _entries_owning(claim: Json, field: str) -> list[Json]:
    entries = claim["metadata"].get("managedFields") or []
    return [entry for entry in entries if objects.dig(entry, f"fieldsV1.f:spec.{field}") is not None]


def _defaulted_for(claim: Json) -> str | None:
    # A field that admission filled in has no entry in managedFields.
    if BETA_CLASS in objects.annotations(claim) or _entries_owning(claim, "f:storageClassName"):
        return None
    creator, owners = _creator_of(claim), claim["metadata"].get("ownerReferences") or []
    return creator and creator + "".join(f" for {owner['kind']} {owner['name']}" for owner in owners[:1])


class Finding(NamedTuple):
    """An Event for a claim. Most exist already, so `message` is called only when one is to be written."""

    type: str
    reason: str
    message: Callable[[], str]
    topic: str = ""  # with the reason, it identifies the Event

    def notice(self) -> Notice:
        return Notice(self.type, self.reason, self.message(), self.topic)


def problems(claim: Claim, available: AvailableClasses) -> list[Finding]:
    """Why the claim may never get a volume. Used both at admission and while it is Pending."""
    if not claim.waits_for_provisioning:
        return []
    found = _mismatch(claim, available)
    if claim.class_name is None:
        if not available.has_default:
            message = partial(say.no_default_class, available, claim.maker)
            found.append(Finding("Warning", "NoDefaultClass", message))
    elif not claim.class_name:
        message = partial(say.empty_class_name, available, claim.maker)
        found.append(Finding("Normal", "EmptyClassName", message))
    elif problem := class_problem(claim, available):
        found.append(problem)
    return found


def class_problem(claim: Claim, available: AvailableClasses) -> Finding | None:
    """Judged from the offer alone, so that a tenant cannot tell a private class from a missing one."""
    if not (name := claim.class_name):
        return None
    if available.lacks(name):
        return not_offered(claim, available)
    if available.is_unsupported(name):
        is_default = bool(claim.defaulted_for)
        message = partial(say.class_not_supported, available, name, claim.maker, is_default=is_default)
        return Finding("Warning", "ClassNotSupported", message, name)
    return None


def deprecation(name: str | None, available: AvailableClasses) -> Finding | None:
    """The warning for every claim of this class, if the class is deprecated or retiring."""
    if name and available.is_retiring(name):
        message = partial(deprecation_messages.claim_retiring, available, name)
        return Finding("Warning", "ClassDeprecated", message, "retiring")
    if name and (date := available.retires_on(name)) is not None:
        message = partial(deprecation_messages.claim_deprecated, available, name, date)
        return Finding("Warning", "ClassDeprecated", message, str(date))
    return None


def may_surprise(claim: Claim) -> bool:
    return bool(claim.defaulted_for) or claim.overruled is not None


def surprises(claim: Claim, available: AvailableClasses) -> list[Finding]:
    """What a new claim's author may not expect, even though the claim works."""
    found = _mismatch(claim, available)
    name, creator = claim.class_name, claim.defaulted_for
    if creator and name and not claim.static and not available.is_unsupported(name):
        message = partial(say.default_class_applied, available, name, creator)
        found.append(Finding("Normal", "DefaultClassApplied", message))
    return found


def not_offered(claim: Claim, available: AvailableClasses) -> Finding:
    name = claim.class_name or ""
    message = partial(say.class_not_offered, available, name, claim.maker)
    return Finding("Warning", "ClassNotOffered", message, name)


def withdrawn(name: str, available: AvailableClasses) -> Finding:
    return Finding("Warning", "ClassWithdrawn", partial(say.class_withdrawn, available, name), name)


def _mismatch(claim: Claim, available: AvailableClasses) -> list[Finding]:
    if claim.overruled is None or claim.static:
        return []
    names = claim.class_name or "", claim.overruled
    message = partial(say.class_mismatch, available, *names, claim.maker, is_bound=not claim.pending)
    return [Finding("Warning", "ClassMismatch", message)]
