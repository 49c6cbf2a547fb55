"""The classes that a claim in one tenant can have: those offered to it, and its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from syncer.rules.offer import Observed, Offer, Ownership

_MOST_EXAMINED = 200


@dataclass(frozen=True, eq=False)
class AvailableClasses:
    """A view of the offer and the tenant's classes (`present`). It copies nothing, so is cheap to make."""

    offer: Offer
    present: Mapping[str, Observed]
    present_defaults: Mapping[str, Observed]

    @property
    def has_default(self) -> bool:
        return bool(self.present_defaults) or any(name not in self.present for name in self.offer.defaults)

    @property
    def default(self) -> str | None:
        """The class that a claim gets if it names none. None also if there are several."""
        names = self.present_defaults or self.offer.defaults.difference(self.present)
        return next(iter(names)) if len(names) == 1 else None

    @property
    def super_enforces_offer(self) -> bool:
        """Under `claims: enforce`, super refuses a claim of any other class."""
        policy = self.offer.policy
        return policy.rules.claims == "enforce" and not policy.traits.own_classes_work

    @cached_property
    def offered(self) -> tuple[str, ...]:
        """The offered names, less those that a tenant's own object blocks."""
        return tuple(name for name in self.offer.objects if not self.is_blocked(name))

    @cached_property
    def usable(self) -> tuple[str, ...]:
        """The classes to suggest for a claim: `offered`, and those of its own that the tenant may keep."""
        offer = self.offer
        if self.super_enforces_offer:
            return self.offered
        allowed = {Ownership.ALLOWED}
        if offer.policy.traits.own_classes_work:
            allowed.add(Ownership.NAME_CONFLICT)
        offered = set(self.offered)
        others = islice((each for each in self.present.values() if each.name not in offered), _MOST_EXAMINED)
        return tuple(sorted(offered.union(each.name for each in others if offer.ownership(each) in allowed)))

    def lacks(self, name: str) -> bool:
        return name not in self.present and name not in self.offer.objects

    def is_refused_by_super(self, name: str) -> bool:
        return (
            self.super_enforces_offer and name not in self.offer.objects and not self.offer.cannot_copy(name)
        )

    def is_blocked(self, name: str) -> bool:
        """It is offered, and a different object of the tenant's has its name."""
        blocking = (Ownership.NAME_CONFLICT, Ownership.TO_REMOVE)
        return name in self.offer.objects and self._ownership(name) in blocking

    def is_unsupported(self, name: str) -> bool:
        """The tenant made it, and the policy neither allows nor keeps it."""
        ownership, policy = self._ownership(name), self.offer.policy
        if ownership is Ownership.NAME_CONFLICT:
            return policy.mode != "allow" and not policy.keeps(name, self.present[name].provisioner)
        return ownership in (Ownership.UNSUPPORTED, Ownership.TO_REMOVE)

    def is_withdrawn(self, name: str) -> bool:
        """Its copy is still here, and it is no longer offered."""
        offer = self.offer
        return (
            name not in offer.objects
            and not offer.cannot_copy(name)
            and self._ownership(name) is Ownership.COPY
        )

    def is_retiring(self, name: str) -> bool:
        """Its copy stays only for the claims that use it."""
        return self.is_withdrawn(name) and self.present[name].retiring

    def retires_on(self, name: str) -> float | None:
        """The `retire-on` time of an offered class, if it has one."""
        item = self.offer.objects.get(name)
        return item.retire_on if item and item.retire_on is not None and not self.is_blocked(name) else None

    def _ownership(self, name: str) -> Ownership | None:
        found = self.present.get(name)
        return self.offer.ownership(found) if found else None
