"""What one policy offers of one kind, and where an object in a tenant stands towards it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, Self

from syncer.rules import objects
from syncer.rules.copies import Published
from syncer.rules.kinds import STORAGE_CLASS, Kind
from syncer.rules.objects import Json
from syncer.rules.policy import Policy


class Observed(NamedTuple):
    """The little that is asked of an object in a tenant while deciding about others."""

    name: str
    fingerprint: str
    fingerprint_matches: bool  # its fingerprint annotation is right for its content
    managed: bool
    public: bool
    is_default: bool
    default_scope: str
    default_choice: str | None
    provisioner: str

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
        )


class Ownership(Enum):
    COPY = auto()
    ADOPTABLE = auto()
    ALLOWED = auto()
    NAME_CONFLICT = auto()  # it may stay, and holds an offered name
    UNSUPPORTED = auto()  # it may stay, and cannot work
    TO_REMOVE = auto()


@dataclass(frozen=True, eq=False)
class Offer:
    kind: Kind
    policy: Policy
    published: Mapping[str, Published]

    @cached_property
    def objects(self) -> Mapping[str, Published]:
        items = sorted(self.published.items())
        if selector := self.policy.rules.class_selector:
            items = [pair for pair in items if objects.selects(selector, objects.labels(pair[1].source))]
        return dict(items)

    @property
    def _named_default(self) -> str | None:
        return self.policy.rules.default_class if self.kind is STORAGE_CLASS else None

    @property
    def missing_default(self) -> str | None:
        """The policy's defaultClass, if it is not offered. No other class takes its place."""
        return self._named_default if self._named_default and not self.defaults else None

    @cached_property
    def defaults(self) -> frozenset[str]:
        if self._named_default is not None:
            return frozenset({self._named_default} & self.objects.keys())
        if self.policy.traits.own_nodes:
            return frozenset()
        # As in Kubernetes: the newest counts, and of two equally new the first by name.
        candidates = [item for item in self.published.values() if item.is_default]
        candidates.sort(key=lambda item: item.name, reverse=True)
        candidates.sort(key=lambda item: item.source["metadata"].get("creationTimestamp", ""))
        newest = {self.kind.default_scope(item.source): item.name for item in candidates}
        return frozenset(name for name in newest.values() if name in self.objects)

    def ownership(self, found: Observed) -> Ownership:
        wanted = self.objects.get(found.name)
        if self.kind.is_reserved(found.name):
            return Ownership.ALLOWED
        if found.fingerprint_matches and (found.managed or wanted):
            return Ownership.COPY
        identical = wanted is not None and wanted.fingerprint == found.fingerprint
        if self.kind.tenants_may_own:
            if identical and found.public and self.kind.copied_by_go_syncer:
                return Ownership.ADOPTABLE
            return Ownership.NAME_CONFLICT if wanted else Ownership.ALLOWED
        if self.policy.mode == "allow" or self.policy.keeps(found.name, found.provisioner):
            return Ownership.NAME_CONFLICT if wanted and not identical else Ownership.ALLOWED
        if identical:
            return Ownership.ADOPTABLE
        if self.policy.mode == "warn":
            return Ownership.NAME_CONFLICT if wanted else Ownership.UNSUPPORTED
        return Ownership.TO_REMOVE

    def is_tenant_made(self, found: Observed) -> bool:
        return self.ownership(found) not in (Ownership.COPY, Ownership.ADOPTABLE)


class AvailableClasses(NamedTuple):
    """The classes that a claim in one tenant can have."""

    offer: Offer
    present: frozenset[str]
    usable: tuple[str, ...]  # the offered ones, and those of its own that the tenant may keep
    has_default: bool

    @classmethod
    def of(cls, offer: Offer, classes: Iterable[Observed]) -> Self:
        found = {each.name: each for each in classes}
        own = [name for name, each in found.items() if offer.ownership(each) is Ownership.ALLOWED]
        has_default = any(each.is_default for each in found.values()) or bool(offer.defaults - found.keys())
        return cls(offer, frozenset(found), tuple(sorted({*offer.objects, *own})), has_default)

    def lacks(self, name: str) -> bool:
        return name not in self.present and name not in self.offer.objects
