"""The classes that a claim in one tenant can have: those offered to it, and its own."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from syncer.rules.classes import pass_through
from syncer.rules.offer import Observed, Offer, Ownership

_MOST_EXAMINED = 200


@dataclass(frozen=True, eq=False)
class AvailableClasses:
    """A view of the offer and the tenant's classes (`present`). It copies nothing, so is cheap to make."""

    offer: Offer
    present: Mapping[str, Observed]
    present_defaults: Mapping[str, Observed]  # those of `present` that are marked as a default
    in_super: Container[str] = ()  # the names of all classes there, private ones too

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
        """Whether super refuses a claim of a class that is not offered, as under `claims: enforce`."""
        policy = self.offer.policy
        return policy.rules.claims == "enforce" and not policy.traits.own_classes_work

    @cached_property
    def offered(self) -> tuple[str, ...]:
        """The offered names, less those that a tenant's own object blocks, or that have no driver."""
        return tuple(
            name for name in self.offer.objects if not self.is_blocked(name) and self._may_work(name)
        )

    @cached_property
    def usable(self) -> tuple[str, ...]:
        """The classes to suggest for a claim: `offered`, and those of its own that the tenant may keep."""
        if self.super_enforces_offer:
            return self.offered
        allowed = {Ownership.ALLOWED}
        if self.offer.policy.traits.own_classes_work:
            allowed.add(Ownership.NAME_CONFLICT)
        offered = set(self.offered)
        others = islice((name for name in self.present if name not in offered), _MOST_EXAMINED)
        own = (name for name in others if self._ownership(name) in allowed and self._may_work(name))
        return tuple(sorted(offered.union(own)))

    def is_own(self, name: str) -> bool:
        """Whether a tenant with its own nodes made this class, and keeps it even under an offered name."""
        return self.offer.policy.traits.own_nodes and self._ownership(name) is Ownership.ALLOWED

    def provisioner(self, name: str) -> str:
        """Of the class that is here or on its way, or "" if there is none."""
        if found := self.present.get(name):
            return found.provisioner
        return str(item.spec.get("provisioner", "")) if (item := self.offer.objects.get(name)) else ""

    def lacks_driver(self, name: str) -> bool:
        """It is a copy, here or on its way, and none of the tenant's own nodes runs its driver."""
        found = self.present.get(name)
        is_copy = not self.offer.is_tenant_made(found) if found else name in self.offer.objects
        return is_copy and self.offer.lacks_driver(self.provisioner(name))

    def _may_work(self, name: str) -> bool:
        """Whether its driver runs. A tenant that runs none at all is probably still being set up."""
        return not (self.offer.drivers and self.offer.lacks_driver(self.provisioner(name)))

    def lacks(self, name: str) -> bool:
        return name not in self.present and name not in self.offer.objects

    def is_refused_by_super(self, name: str) -> bool:
        if self.offer.policy.traits.serves_own_volumes(self.provisioner(name)):
            return False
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

    def is_stranded(self, name: str) -> bool:
        """It is withdrawn, and its claims cannot be resized: super lacks it, or the platform skips them."""
        offer = self.offer
        if not self.is_withdrawn(name) or offer.is_synced_to_super:
            return False
        if offer.policy.traits.own_nodes and not pass_through.is_driver(self.provisioner(name)):
            return False  # the tenant's own driver resizes it
        is_labelled = name in offer.published or name in offer.retired
        is_skipped = offer.policy.traits.syncs_only_selected_classes and not is_labelled
        return is_skipped or name not in self.in_super

    def can_resize(self, name: str) -> bool:
        is_expandable = name in self.present and self.present[name].expandable
        return is_expandable and self.offer.policy.traits.passes_on.resize and not self.is_stranded(name)

    def retires_on(self, name: str) -> float | None:
        """The `retire-on` time of an offered class, if it has one."""
        item = self.offer.objects.get(name)
        if item is None or item.retire_on is None or self.is_blocked(name) or self.is_own(name):
            return None
        return item.retire_on

    def _ownership(self, name: str) -> Ownership | None:
        found = self.present.get(name)
        return self.offer.ownership(found) if found else None
