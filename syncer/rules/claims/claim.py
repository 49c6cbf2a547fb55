"""The few fields of a PersistentVolumeClaim that the daemon keeps in memory."""

from collections.abc import Hashable
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple, Self, TypeVar, cast

from syncer.moments import parse_moment
from syncer.rules import objects, quantities
from syncer.rules.objects import Json

T = TypeVar("T", bound=Hashable)

BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
RETRIED_AT = "class-syncer/retried-at"
STATEFUL_SET, POD, HELM = "StatefulSet", "Pod", "Helm release"
TEMPLATE = "claim template"  # of a StatefulSet that is being created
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


class Named(NamedTuple):
    kind: str
    name: str

    @classmethod
    def of(cls, reference: Json) -> Self:
        return cls(_kept(reference["kind"][:64]), _kept(reference["name"]))


def owner_of(obj: Json) -> Named | None:
    """Its controller, or else its first owner, or else its Helm release."""
    if owners := obj["metadata"].get("ownerReferences"):
        return Named.of(next((each for each in owners if each.get("controller")), owners[0]))
    release = objects.annotations(obj).get("meta.helm.sh/release-name")
    return Named(HELM, _kept(release)) if release else None


class Maker(NamedTuple):
    """What made a claim, and so where it must be fixed."""

    kind: str = ""  # empty for a person
    name: str = ""  # empty if it is not known
    ordinal: str = ""  # of a StatefulSet's pod
    owner: Named | None = None  # of a StatefulSet


PERSON = Maker()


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
    has_pod: bool = False  # a scheduler has chosen a node for it
    is_deleting: bool = False
    is_lost: bool = False
    is_multi_node: bool = False  # by its access modes
    only_annotated: bool = False  # it names its class in the beta annotation alone
    attributes_class: str = ""
    # To save memory, the rest is kept only while it can explain a wait.
    since: float | None = None  # when it was created, got its first pod or was resized, if that is recorded
    retried_at: float = 0.0
    maker: Maker = PERSON
    volume: str = ""  # the volume that its author named
    source: Named | None = None  # what its volume is to be filled from

    @classmethod
    def of(cls, claim: Json) -> Self | None:
        """None for a Pending claim that is being deleted. A bound one serves its pods until it has gone."""
        metadata, spec, status = claim["metadata"], claim["spec"], claim.get("status") or {}
        name, field, marks = class_of(claim), spec.get("storageClassName"), objects.annotations(claim)
        phase = status.get("phase", "Pending")
        if phase == "Pending" and objects.is_deleting(claim):
            return None
        volume = "" if "pv.kubernetes.io/bound-by-controller" in marks else spec.get("volumeName") or ""
        selects = any(objects.dig(spec, f"selector.{part}") for part in ("matchLabels", "matchExpressions"))
        asked, has = objects.dig(spec, "resources.requests.storage"), objects.dig(status, "capacity.storage")
        size = quantities.parse(asked)
        creator = _defaulted_for(claim) if name else None
        found = cls(
            uid=metadata.get("uid", "")[:64],
            created=seconds_of(metadata.get("creationTimestamp")),
            class_name=None if name is None else _kept(name),
            overruled=None if field in (name, None) else _kept(field),
            pending=phase == "Pending",
            has_volume=bool(spec.get("volumeName")),
            static=selects or bool(volume),
            defaulted_for=creator and _kept(creator),
            size=size,
            capacity=size if has == asked else quantities.parse(has),
            has_pod=_SELECTED_NODE in marks,
            is_deleting=objects.is_deleting(claim),
            is_lost=phase == "Lost",
            is_multi_node=any(mode.endswith("Many") for mode in spec.get("accessModes") or ()),
            only_annotated=name is not None and field is None,
            attributes_class=_kept(spec.get("volumeAttributesClassName") or ""),
        )
        if found.capacity >= size and not found.pending:
            return found
        source = spec.get("dataSourceRef") or spec.get("dataSource")
        return found._replace(
            since=_waiting_since(claim, found),
            retried_at=_retried_at(claim),
            maker=_maker_of(claim),
            volume=_kept(volume),
            source=Named.of(source) if source else None,
        )

    @property
    def is_resizing(self) -> bool:
        return not self.pending and 0 < self.capacity < self.size

    @property
    def waits_for_provisioning(self) -> bool:
        return self.pending and not self.has_volume and not self.static


def reference(key: str, uid: str, kind: str = "PersistentVolumeClaim") -> Json:
    """For an Event about the claim, or the pod, whose key is namespace/name."""
    namespace, _, name = key.partition("/")
    return objects.reference("v1", kind, name, uid, namespace)


def seconds_of(timestamp: str | None) -> float:
    """Since the epoch, or 0 for none."""
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0.0


def interned(value: T) -> T:
    """One object for equal values, since most claims are alike. `sys.intern` frees nothing in Python 3.12."""
    return cast(T, _first_seen(value))


@lru_cache(maxsize=8192, typed=True)
def _first_seen(value: Hashable) -> Hashable:
    return value


def _kept(name: str) -> str:
    return interned(name[:_LONGEST_NAME])


def _written_by(claim: Json, *path: str) -> Json:
    """The entry of managedFields that owns a field. Empty if none does, as in some restored claims."""
    for entry in claim["metadata"].get("managedFields") or ():
        fields = entry.get("fieldsV1")
        for step in path:
            fields = fields.get(f"f:{step}") if isinstance(fields, dict) else None
        if fields is not None:
            return dict(entry)
    return {}


def _waiting_since(obj: Json, claim: Claim) -> float | None:
    if not claim.pending:
        return seconds_of(_written_by(obj, "spec", "resources", "requests", "storage").get("time")) or None
    scheduled = _written_by(obj, "metadata", "annotations", _SELECTED_NODE) if claim.has_pod else {}
    return seconds_of(scheduled.get("time")) or claim.created


def _retried_at(claim: Json) -> float:
    try:
        return parse_moment(objects.annotations(claim).get(RETRIED_AT, "")[:64])
    except ValueError:  # absent, or not what we wrote
        return 0.0


def _creator_of(claim: Json) -> str | None:
    entry = _written_by(claim, "spec", "accessModes")
    return str(entry.get("manager", "its creator")) if entry else None


def _maker_of(claim: Json) -> Maker:
    owner = owner_of(claim)
    # A StatefulSet names its claims <template>-<set>-<ordinal>.
    *parts, ordinal = claim["metadata"].get("name", "")[:_LONGEST_NAME].split("-")
    if owner and owner.kind == STATEFUL_SET:
        return Maker(STATEFUL_SET, owner.name, ordinal if ordinal.isdigit() else "")
    if (not owner or owner.kind == HELM) and ordinal.isdigit() and _creator_of(claim) in _CONTROLLER_MANAGERS:
        return Maker(STATEFUL_SET, parts[1] if len(parts) == 2 else "", ordinal)
    return Maker(*owner) if owner else PERSON


def _defaulted_for(claim: Json) -> str | None:
    # A field that admission filled in has no entry in managedFields.
    if BETA_CLASS in objects.annotations(claim) or _written_by(claim, "spec", "storageClassName"):
        return None
    creator, owners = _creator_of(claim), claim["metadata"].get("ownerReferences") or []
    return creator and creator + "".join(f" for {owner['kind']} {owner['name']}" for owner in owners[:1])
