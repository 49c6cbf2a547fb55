"""How much a tenant's claims use each class."""

from typing import NamedTuple

from syncer.rules.claims import Claim
from syncer.runtime.signals import Signal


class Use(NamedTuple):
    claims: int = 0
    bytes: int = 0


class Usage:
    """Only the leader reads claims. Until it has, and while it cannot, they are unknown."""

    def __init__(self) -> None:
        self.is_known = False
        self.by_class: dict[str, Use] = {}  # also the names that claims ask for and the tenant lacks
        self.changed: Signal[[str | None]] = Signal()  # with a class, or None when `is_known` changed

    def is_unused(self, name: str) -> bool:
        return self.is_known and name not in self.by_class

    def set_known(self, is_known: bool) -> None:
        if is_known != self.is_known:
            self.is_known = is_known
            self.changed.fire(None)

    def reset(self) -> None:
        self.set_known(False)
        self.by_class.clear()

    def replace(self, old: Claim | None, new: Claim | None) -> None:
        for claim, sign in ((new, 1), (old, -1)):
            if claim and (name := claim.class_name):
                before = self.by_class.pop(name, Use())
                if before.claims + sign:
                    self.by_class[name] = Use(before.claims + sign, before.bytes + sign * claim.size)
                self.changed.fire(name)
