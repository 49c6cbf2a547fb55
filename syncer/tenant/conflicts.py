"""Noticing that our work keeps being undone, and slowing down for that name alone."""

import time

from syncer.kube.client import Json
from syncer.rules.classes import messages as say
from syncer.rules.status import operator_messages
from syncer.runtime import timings
from syncer.tenant.cache import Cache
from syncer.tenant.context import Tenant
from syncer.tenant.reporting.events import OperatorEvents, TenantEvents

_EVENT_EVERY = 10  # rounds; at the longest backoff, that renews the Event just before it expires
_REMEMBERED_NAMES = 5000


class Repeats:
    """Counts how often something has happened to each name. A name that stays quiet is forgotten."""

    def __init__(self) -> None:
        self._counts: dict[str, tuple[int, float]] = {}  # how often, and the last time; oldest first

    def get(self, name: str) -> tuple[int, float]:
        return self._counts.get(name, (0, 0.0))

    def forget(self, name: str) -> None:
        self._counts.pop(name, None)

    def add(self, name: str, memory: float = timings.CONFLICT_MEMORY) -> int:
        now = time.monotonic()
        while self._counts:
            oldest = next(iter(self._counts))
            if now - self._counts[oldest][1] < memory and len(self._counts) < _REMEMBERED_NAMES:
                break
            del self._counts[oldest]
        count = self._counts.pop(name, (0, 0.0))[0] + 1
        self._counts[name] = (count, now)
        return count


class ConflictBackoff:
    def __init__(
        self,
        tenant: Tenant,
        cache: Cache,
        events: TenantEvents,
        operator: OperatorEvents,
        free_rounds: int,
    ) -> None:
        """The first `free_rounds` writes of a name are not delayed."""
        self._tenant, self._cache, self._events, self._operator = tenant, cache, events, operator
        self._free_rounds, self._rounds = free_rounds, Repeats()

    def wait_for(self, name: str) -> float:
        """Seconds until the next write of this name is allowed."""
        rounds, last = self._rounds.get(name)
        if rounds < self._free_rounds:
            return 0.0
        return max(last + timings.CONFLICT.delay(rounds - self._free_rounds + 1) - time.monotonic(), 0.0)

    def forget(self, name: str) -> None:
        """What we want of this name has changed, so its next write is no repeat."""
        self._rounds.forget(name)

    def count(self, about: Json) -> None:
        """We have had to write this object again."""
        policy, kind, name = self._tenant.policy, about["kind"], about["name"]
        excess = self._rounds.add(name, timings.CONFLICT_MEMORY + policy.grace_period) - self._free_rounds
        if excess >= 0 and excess % _EVENT_EVERY == 0:
            self._events.emit(about, say.contested(self._cache.available(), kind, name))
        if excess == 0:
            advice = policy.traits.class_sync_advice
            self._operator.emit(operator_messages.contested(self._tenant.registration.id, kind, name, advice))
