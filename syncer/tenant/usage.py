"""How much a tenant's claims use each class."""

import math
import time
from collections.abc import Mapping

from syncer.kube.client import Client, Json
from syncer.kube.listing import Collection, read_all
from syncer.kube.shapes import ClaimObject
from syncer.rules.claims.findings import Claim
from syncer.rules.classes.retirement import UNUSED, Use
from syncer.runtime.retry import Retryable
from syncer.runtime.signals import Signal

MAX_CLAIMS = 50_000
CLAIMS = Collection(
    "claims", ("/api/v1/persistentvolumeclaims",), limit=MAX_CLAIMS, is_bulky=True, shape=ClaimObject
)


def _count(by_class: dict[str, Use], claim: Claim | None, sign: int) -> None:
    if claim and (name := claim.class_name):
        claims, size, bound = by_class.pop(name, UNUSED)
        if claims + sign:
            by_class[name] = Use(claims + sign, size + sign * claim.size, bound + sign * (not claim.pending))


async def count_claims(client: Client) -> Mapping[str, Use]:
    """By class, from a live list."""
    by_class: dict[str, Use] = {}

    def take(obj: Json) -> None:
        _count(by_class, Claim.of(obj), 1)

    await read_all(client, CLAIMS, CLAIMS.paths[0], take)
    return by_class


class Usage:
    """Kept by the leader's watch of claims. Any replica can `read` them."""

    def __init__(self) -> None:
        self.has_answered = False  # the first list has come, or failed
        self.is_readable = False  # the last list worked
        self.is_known = False  # and so does the watch
        self.by_class: dict[str, Use] = {}  # also the names that claims ask for and the tenant lacks
        self.changed: Signal[[str | None]] = Signal()  # with a class, or None for a change of status
        self._live: Mapping[str, Use] = {}
        self._read_at = self._next_read = -math.inf

    def of(self, name: str) -> Use | None:
        """None if the claims cannot be read."""
        return self.by_class.get(name, UNUSED) if self.is_readable else None

    async def read(self, client: Client, name: str, since: float) -> Use:
        """By a list begun after this monotonic time, since a watch can hang unnoticed."""
        if self._read_at < since:
            if (began := time.monotonic()) < self._next_read:
                raise Retryable("its claims were listed a moment ago")
            self._next_read = math.inf
            try:
                self._live, self._read_at = await count_claims(client), began
            finally:  # a tenant can provoke these lists, so they get at most a tenth of the time
                self._next_read = began + 10 * (time.monotonic() - began)
        return self._live.get(name, UNUSED)

    def set_status(self, *, has_answered: bool, is_readable: bool, is_known: bool) -> None:
        if (has_answered, is_readable, is_known) != (self.has_answered, self.is_readable, self.is_known):
            self.has_answered, self.is_readable, self.is_known = has_answered, is_readable, is_known
            self.changed.fire(None)

    def reset(self) -> None:
        self.set_status(has_answered=False, is_readable=False, is_known=False)
        self.by_class.clear()

    def replace(self, old: Claim | None, new: Claim | None) -> None:
        if old and new and (old.class_name, old.size, old.pending) == (new.class_name, new.size, new.pending):
            return
        _count(self.by_class, new, 1)
        _count(self.by_class, old, -1)
        for name in {claim.class_name for claim in (old, new) if claim and claim.class_name}:
            self.changed.fire(name)
