"""A queue of names, not of events: what is owed to a name is worked out when its turn comes."""

import asyncio
import heapq
import time
from collections.abc import Iterable

from syncer.kube.pacing import Wakeup, retry_delay


class WorkQueue:
    """For one worker. A name waits at most once, so the queue is no larger than the set of names."""

    def __init__(self) -> None:
        self._ready: dict[str, None] = {}
        self._due: dict[str, float] = {}  # the earliest time asked for each name
        self._timers: list[tuple[float, str]] = []  # a heap, in which only entries equal to _due count
        self._failures: dict[str, int] = {}
        self._held: set[str] = set()  # names in backoff, which `add` does not hurry
        self._waiting = False  # the worker has finished what it took
        self._wakeup = Wakeup()

    @property
    def is_idle(self) -> bool:
        """Nothing is due, under way or failing."""
        return self._waiting and not self._ready and not self._failures

    def add(self, name: str) -> None:
        if name not in self._held:
            self._ready[name] = None
            self._wakeup.ring()

    def hurry(self, names: Iterable[str]) -> None:
        """Add names whose circumstances have changed, ending any backoff."""
        for name in names:
            self._held.discard(name)
            self.add(name)
        self._wakeup.ring()

    def add_after(self, name: str, seconds: float) -> None:
        due = time.monotonic() + seconds
        if due < self._due.get(name, float("inf")):
            self._due[name] = due
            heapq.heappush(self._timers, (due, name))
            if len(self._timers) > 2 * len(self._due) + 16:
                self._timers = sorted((due, name) for name, due in self._due.items())
            self._wakeup.ring()

    def retry(self, name: str, at_least: float = 0.0) -> int:
        """Returns how many times in a row the name has failed."""
        failures = self._failures[name] = self._failures.get(name, 0) + 1
        delay = max(retry_delay(failures), at_least)
        self._held.add(name)
        self._ready.pop(name, None)
        self._due.pop(name, None)
        self.add_after(name, delay)
        return failures

    def withdraw(self, name: str) -> None:
        self._ready.pop(name, None)

    def succeeded(self, name: str) -> None:
        self._failures.pop(name, None)

    def forget(self, name: str) -> None:
        self._due.pop(name, None)
        self._failures.pop(name, None)
        self._held.discard(name)

    async def take(self) -> list[str]:
        """Every name that is due, in the order of arrival."""
        self._waiting = True
        if self._ready:
            await asyncio.sleep(0)
        while True:
            now = time.monotonic()
            while self._timers and self._timers[0][0] <= now:
                due, name = heapq.heappop(self._timers)
                if self._due.get(name) == due:
                    del self._due[name]
                    self._held.discard(name)
                    self._ready[name] = None
            if self._ready:
                names, self._ready = list(self._ready), {}
                self._waiting = False
                return names
            await self._wakeup.wait(max(self._timers[0][0] - now, 0.001) if self._timers else None)
