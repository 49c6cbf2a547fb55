"""How much a tenant's claims use each class."""

from collections import Counter
from typing import NamedTuple

from syncer.kube.client import Client, Json
from syncer.kube.listing import Collection, read_all
from syncer.rules.claims import Claim
from syncer.runtime.signals import Signal

MAX_CLAIMS = 50_000
CLAIMS = Collection("claims", ("/api/v1/persistentvolumeclaims",), limit=MAX_CLAIMS, is_bulky=True)


async def count_claims(client: Client) -> Counter[str]:
    """By class, from a live list."""
    used: Counter[str] = Counter()

    def take(obj: Json) -> None:
        if (claim := Claim.of(obj)) and claim.class_name:
            used[claim.class_name] += 1

    await read_all(client, CLAIMS, CLAIMS.paths[0], take)
    return used


class Use(NamedTuple):
    claims: int = 0
    bytes: int = 0


class Usage:
    """Only the leader reads claims. Until it has, and while it cannot, they are unknown."""

    def __init__(self) -> None:
        self.is_known = self.has_failed = False
        self.by_class: dict[str, Use] = {}  # also the names that claims ask for and the tenant lacks
        self.generation = 0  # grows with each change of `by_class`
        self.changed: Signal[[str | None]] = Signal()  # with a class, or None for a change of status

    def is_unused(self, name: str) -> bool:
        return self.is_known and name not in self.by_class

    def set_status(self, *, is_known: bool, has_failed: bool) -> None:
        if (is_known, has_failed) != (self.is_known, self.has_failed):
            self.is_known, self.has_failed = is_known, has_failed
            self.changed.fire(None)

    def reset(self) -> None:
        self.set_status(is_known=False, has_failed=False)
        self.by_class.clear()
        self.generation += 1

    def replace(self, old: Claim | None, new: Claim | None) -> None:
        if old and new and (old.class_name, old.size) == (new.class_name, new.size):
            return
        self.generation += 1
        for claim, sign in ((new, 1), (old, -1)):
            if claim and (name := claim.class_name):
                before = self.by_class.pop(name, Use())
                if before.claims + sign:
                    self.by_class[name] = Use(before.claims + sign, before.bytes + sign * claim.size)
                self.changed.fire(name)
