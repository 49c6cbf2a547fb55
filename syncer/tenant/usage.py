"""How much a tenant's claims use each class, and which of them are stuck."""

import math
import time
from collections.abc import Mapping

from syncer.kube.client import Client, Json
from syncer.kube.listing import Collection, read_all
from syncer.kube.shapes import ClaimObject
from syncer.rules.claims.claim import Claim
from syncer.rules.classes.retirement import UNUSED, Use
from syncer.rules.status.stuck import Claims, Stuck, Tally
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
        self.is_current = False  # and so does the watch
        self.by_class: dict[str, Use] = {}  # also the names that claims ask for and the tenant lacks
        self.changed: Signal[[str | None]] = Signal()  # with a class, or None for a change of status
        self.recounted: Signal[[]] = Signal()  # `claims` may have changed
        self._tallies: dict[str, Tally] = {}
        self._class_in_super: dict[str, str] = {}  # by uid, where it is not the one that the claim names
        self._stuck: dict[str, Stuck] = {}
        self._first_seen: dict[str, float] = {}
        self._postponed: set[str] = set()
        self._live: Mapping[str, Use] = {}
        self._read_at = self._next_read = -math.inf

    @property
    def claims(self) -> Claims:
        return Claims(self._tallies, self._stuck, self._first_seen, is_diagnosed=not self._postponed)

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

    def set_status(self, *, has_answered: bool, is_readable: bool, is_current: bool) -> None:
        if (has_answered, is_readable, is_current) != (self.has_answered, self.is_readable, self.is_current):
            self.has_answered, self.is_readable, self.is_current = has_answered, is_readable, is_current
            self.changed.fire(None)

    def reset(self) -> None:
        self.set_status(has_answered=False, is_readable=False, is_current=False)
        for each in (self.by_class, self._tallies, self._class_in_super, self._stuck, self._first_seen):
            each.clear()
        self._postponed.clear()

    def replace(self, old: Claim | None, new: Claim | None) -> None:
        self._tally(old, -1)
        if old and not (new and new.uid == old.uid):
            self._class_in_super.pop(old.uid, None)
        self._tally(new, 1)
        if old != new:
            self.recounted.fire()
        if old and new and (old.class_name, old.size, old.pending) == (new.class_name, new.size, new.pending):
            return
        _count(self.by_class, new, 1)
        _count(self.by_class, old, -1)
        for name in {claim.class_name for claim in (old, new) if claim and claim.class_name}:
            self.changed.fire(name)

    def set_class_in_super(self, claim: Claim, name: str | None) -> None:
        """`claim` is the latest that `replace` was given. `by_class` stays by the name that it carries."""
        other = name if name and name != claim.class_name else None
        if other == self._class_in_super.get(claim.uid):
            return
        self._tally(claim, -1)
        if other:
            self._class_in_super[claim.uid] = other
        else:
            del self._class_in_super[claim.uid]
        self._tally(claim, 1)
        self.recounted.fire()

    def set_stuck(self, key: str, stuck: Stuck | None) -> None:
        """None for a claim that is not stuck, or is gone."""
        old = self._stuck.get(key)
        if stuck == old and key not in self._postponed:
            return
        self._postponed.discard(key)
        if stuck is None or stuck.since is not None:
            self._first_seen.pop(key, None)
        elif key not in self._first_seen or (old and old.reason != stuck.reason):
            self._first_seen[key] = time.time()
        if stuck:
            self._stuck[key] = stuck
        else:
            self._stuck.pop(key, None)
        self.recounted.fire()

    def mark_undiagnosed(self, key: str) -> None:
        """This claim may have been stuck before we began. What is stored stays until its `set_stuck`."""
        self._postponed.add(key)

    def _tally(self, claim: Claim | None, sign: int) -> None:
        if claim and (name := self._class_in_super.get(claim.uid, claim.class_name)):
            old, bound = self._tallies.pop(name, Tally()), 0 if claim.pending else sign
            if old.claims + sign:
                self._tallies[name] = Tally(
                    old.claims + sign,
                    old.bytes + sign * claim.size,
                    old.bound_claims + bound,
                    old.bound_bytes + bound * min(claim.capacity or claim.size, claim.size),
                )
