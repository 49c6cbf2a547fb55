"""What one policy offers of one kind, and whether an object in a tenant is our copy or its own."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, Self

from syncer.rules import objects
from syncer.rules.classes import copies, pass_through
from syncer.rules.classes.copies import Published
from syncer.rules.kinds import Kind
from syncer.rules.objects import Json
from syncer.rules.policy import Policy


def waits_for_consumer(storage_class: Json) -> bool:
    return storage_class.get("volumeBindingMode") == "WaitForFirstConsumer"


def _is_csi(provisioner: str) -> bool:
    """A CSI driver's name has no slash. No node lists the other provisioners."""
    return "/" not in provisioner


class Observed(NamedTuple):
    """A small summary of an object in a tenant, whatever its size."""

    name: str
    fingerprint: str
    fingerprint_matches: bool  # its fingerprint annotation is right for its content
    managed: bool
    public: bool
    is_default: bool
    default_scope: str
    default_choice: str | None
    provisioner: str
    waits_for_pod: bool
    expandable: bool
    retiring: bool
    was_copy: bool = False  # this same object had our marks until a write such as `kubectl replace`

    @classmethod
    def of(cls, kind: Kind, obj: Json) -> Self:
        fingerprint, labels, marks = kind.fingerprint(obj), objects.labels(obj), objects.annotations(obj)
        choice = marks.get(objects.DEFAULT_CHOICE)
        return cls(
            obj["metadata"]["name"],
            fingerprint,
            marks.get(objects.FINGERPRINT) == fingerprint,
            labels.get(objects.MANAGED) == "true",
            labels.get(objects.PUBLIC) == "true",
            kind.is_default(obj),
            kind.default_scope(obj)[:253],
            choice and choice[:253],
            str(obj.get("provisioner", ""))[:317],
            waits_for_consumer(obj),
            obj.get("allowVolumeExpansion") is True,
            objects.RETIRING in marks,
        )


class Ownership(Enum):
    COPY = auto()
    ADOPTABLE = auto()  # it has an offered name and the same immutable fields, and becomes the copy
    ALLOWED = auto()
    NAME_CONFLICT = auto()  # it may stay, and has an offered name
    UNSUPPORTED = auto()  # it may stay, and cannot work
    TO_REMOVE = auto()


@dataclass(frozen=True, eq=False)
class Offer:
    kind: Kind
    policy: Policy
    published: Mapping[str, Published]
    # Objects in super that have the public label and cannot be copied. Earlier copies stay as they are.
    uncopyable: Mapping[str, Json] = field(default_factory=dict)
    retired: Mapping[str, Published] = field(default_factory=dict)  # their `retire-on` has passed
    # The CSI drivers that run in one tenant with its own nodes. None if they are not known.
    drivers: frozenset[str] | None = None
    # Its own CSIDriver objects, while no node runs any driver: it is new, or scaled to zero.
    idle_drivers: frozenset[str] = frozenset()

    def with_drivers(self, drivers: frozenset[str] | None, idle: frozenset[str] = frozenset()) -> Self:
        if (drivers, idle) == (self.drivers, self.idle_drivers):
            return self
        offer = replace(self, drivers=drivers, idle_drivers=idle)
        vars(offer)["objects"] = self.objects  # fills the cached property: one policy's tenants share it
        return offer

    @cached_property
    def objects(self) -> Mapping[str, Published]:
        return {
            name: self._as_copied(item)
            for name, item in sorted(self.published.items())
            if self.policy.offers(item.source)
        }

    def _as_copied(self, item: Published) -> Published:
        if self.kind.is_storage_class and (driver := pass_through.driver_of(self.policy)):
            return pass_through.rewrite(driver, item)
        return copies.for_sync_to_super(self.kind, item) if self.is_synced_to_super else item

    @property
    def is_synced_to_super(self) -> bool:
        """The tenant's platform makes an object in super from each copy, or its settings are unknown."""
        return self.kind.name in self.policy.traits.synced_to_super or not self.policy.traits.is_known

    @property
    def _named_default(self) -> str | None:
        return self.policy.rules.default_class if self.kind.is_storage_class else None

    @property
    def missing_default(self) -> str | None:
        """The policy's defaultClass, if it is not offered. No other class takes its place."""
        return self._named_default if self._named_default and not self.defaults else None

    @cached_property
    def defaults(self) -> frozenset[str]:
        if self._named_default is not None:
            return frozenset({self._named_default} & self.objects.keys())
        passes_through = self.kind.is_storage_class and pass_through.driver_of(self.policy)
        if (self.policy.traits.own_nodes and not passes_through) or not self.policy.traits.is_known:
            return frozenset()
        sources = (item.source for item in self.published.values())
        return frozenset(name for name in self._newest_defaults(sources) if name in self.objects)

    @cached_property
    def default_is_unavailable(self) -> bool:
        """The class that should be the default is not known or cannot be copied, so the present one stays."""
        if self._named_default is not None:
            return self._named_default in self.uncopyable
        if not self.policy.traits.is_known:
            return True
        sources = [*self.uncopyable.values(), *(item.source for item in self.published.values())]
        return bool(self.uncopyable) and not self.uncopyable.keys().isdisjoint(self._newest_defaults(sources))

    def _newest_defaults(self, sources: Iterable[Json]) -> Iterable[str]:
        """As in Kubernetes: the newest counts, and of two equally new the first by name."""
        marked = sorted(filter(self.kind.is_default, sources), key=objects.name_of, reverse=True)
        marked.sort(key=lambda source: source["metadata"].get("creationTimestamp", ""))
        return {self.kind.default_scope(source): objects.name_of(source) for source in marked}.values()

    def cannot_copy(self, name: str) -> bool:
        """It would be offered, but cannot be copied, so an earlier copy stays as it is."""
        source = self.uncopyable.get(name)
        return source is not None and self.policy.offers(source)

    def lacks_driver(self, provisioner: str) -> bool:
        """Whether it is a CSI driver that none of the tenant's own nodes runs."""
        is_missing = self.drivers is not None and provisioner not in self.drivers
        return self.policy.traits.own_nodes and is_missing and _is_csi(provisioner)

    def _may_run_driver(self, provisioner: str) -> bool:
        """Whether the tenant's own nodes run this driver, or that cannot be ruled out."""
        return self.policy.traits.own_nodes and (
            self.drivers is None or provisioner in self.drivers or provisioner in self.idle_drivers
        )

    def ownership(self, found: Observed) -> Ownership:
        wanted = self.objects.get(found.name)
        if self.kind.is_reserved(found.name):
            return Ownership.ALLOWED
        if found.fingerprint_matches and (found.managed or wanted):
            return Ownership.COPY
        identical = wanted is not None and wanted.fingerprint == found.fingerprint
        if identical and found.was_copy:
            return Ownership.ADOPTABLE
        if not self.kind.is_storage_class:
            if identical and found.public and self.kind.copied_by_go_syncer:
                return Ownership.ADOPTABLE
            return Ownership.NAME_CONFLICT if wanted else Ownership.ALLOWED
        if self.policy.mode == "allow" or self.policy.keeps(found.name, found.provisioner):
            is_unlisted = self.policy.traits.own_nodes and not _is_csi(found.provisioner)
            may_work = is_unlisted or self._may_run_driver(found.provisioner)
            return Ownership.NAME_CONFLICT if wanted and not identical and not may_work else Ownership.ALLOWED
        if identical:  # `warn` adopts only another syncer's copy, which has the public label
            return Ownership.ADOPTABLE if found.public or self.policy.mode != "warn" else Ownership.ALLOWED
        if self._may_run_driver(found.provisioner):  # working storage stays in every mode
            return Ownership.ALLOWED
        if self.policy.mode == "warn":
            return Ownership.NAME_CONFLICT if wanted else Ownership.UNSUPPORTED
        return Ownership.TO_REMOVE

    def is_tenant_made(self, found: Observed) -> bool:
        return self.ownership(found) not in (Ownership.COPY, Ownership.ADOPTABLE)
