"""A work queue as in client-go: it holds keys, not events, and supports delays and backoff."""

import heapq
import math
import time

from syncer.runtime import timings
from syncer.runtime.signals import Wakeup


class WorkQueue:
    """For one consumer. A key that is added twice is queued once."""

    def __init__(self, debounce: float = 0.0) -> None:
        """With `debounce`, `take` waits until no key has been added for that long, up to a limit."""
        self.debounce, self._last_added = debounce, -math.inf
        self._ready: dict[str, None] = {}
        self._due: dict[str, float] = {}  # the earliest time asked for each key
        self._timers: list[tuple[float, str]] = []  # a heap; an entry that differs from _due is stale
        self._backing_off: set[str] = set()
        self._wakeup = Wakeup()

    def __len__(self) -> int:
        return len(self._ready)

    def add(self, key: str) -> None:
        """A key that is backing off is not made ready early."""
        if key not in self._backing_off:
            self._ready[key], self._last_added = None, time.monotonic()
            self._wakeup.set()

    def add_now(self, key: str) -> None:
        """Also ends a backoff, for a key whose circumstances have changed."""
        if key in self._backing_off:
            self.forget(key)
        self.add(key)

    def add_after(self, key: str, seconds: float) -> None:
        """A key that is backing off keeps its time."""
        due = time.monotonic() + seconds
        if key not in self._backing_off and due < self._due.get(key, math.inf):
            self._due[key] = due
            heapq.heappush(self._timers, (due, key))
            if len(self._timers) > 2 * len(self._due) + 16:
                self._timers = sorted((due, key) for key, due in self._due.items())
            self._wakeup.set()

    def back_off(self, key: str, seconds: float) -> None:
        self._ready.pop(key, None)
        self.forget(key)
        self.add_after(key, seconds)
        self._backing_off.add(key)

    def forget(self, key: str) -> None:
        """Cancel the key's timer."""
        self._due.pop(key, None)
        self._backing_off.discard(key)

    def take_if_ready(self, key: str) -> bool:
        was_ready = key in self._ready
        self._ready.pop(key, None)
        return was_ready

    async def take(self) -> list[str]:
        """Every key that is due, in the order of arrival."""
        while not self._collect_due():
            await self._wakeup.wait(_until(self._timers[0][0]) if self._timers else None)
        deadline = time.monotonic() + timings.LONGEST_DEBOUNCE
        while (quiet := min(self._last_added + self.debounce, deadline)) > time.monotonic():
            await self._wakeup.wait(_until(quiet))
        keys, self._ready = list(self._ready), {}
        return keys

    def _collect_due(self) -> bool:
        now = time.monotonic()
        while self._timers and self._timers[0][0] <= now:
            due, key = heapq.heappop(self._timers)
            if self._due.get(key) == due:
                self.forget(key)
                self._ready[key] = None
        return bool(self._ready)


def _until(moment: float) -> float:
    return max(moment - time.monotonic(), 0.001)  # uvloop's timers count whole milliseconds
