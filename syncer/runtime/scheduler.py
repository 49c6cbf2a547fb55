"""Limits how much work is under way at once, and lets the most urgent go first.

Without it, a thousand TLS handshakes begin together, outlast the connect timeout and begin again, and
admission waits behind them. A slot expires after a short time, so work that hangs blocks nothing else.
"""

import asyncio
import heapq
import itertools
import random
import time
from enum import IntEnum

from syncer.runtime.tasks import forever

# Jitter on the order of the queue, in seconds, so that a run of hung tenants does not take every slot.
_SHUFFLE = 0.05


def _waited() -> float:
    """The clock for the hold limit. It omits most CPU time: a busy process should not start more work."""
    return time.monotonic() - 0.95 * time.thread_time()


class Priority(IntEnum):
    """The value is the seconds for which more urgent work may overtake it, so nothing starves."""

    HIGH = 0  # copies
    NORMAL = 30  # connecting, and what else `synced` waits for
    LOW = 60  # whatever else a tenant needs; it is delayed only while the daemon is saturated


class Scheduler:
    def __init__(self, slots: int, hold_limit: float) -> None:
        self._slots, self._hold_limit = slots, hold_limit
        self._holders: dict[Slot, float] = {}  # when each loses its slot, soonest first
        self._waiting: list[tuple[float, int, Slot, asyncio.Future[None]]] = []  # a heap
        self._serials = itertools.count()
        self._timer: asyncio.TimerHandle | None = None
        self._urgent: set[Slot] = set()  # under way, whether or not they still hold their slot
        self._has_just_granted = self._is_stopping = False

    def slot(self, priority: Priority = Priority.NORMAL) -> "Slot":
        """Past the hold limit the block goes on, and its slot is given to the next in line."""
        return Slot(self, priority)

    async def finish_urgent_work(self, seconds: float) -> None:
        """At shutdown: start no more HIGH work, and wait for the rest, so that no copy lacks its Event."""
        self._is_stopping, deadline = True, time.monotonic() + seconds
        while self._urgent and time.monotonic() < deadline:
            await asyncio.sleep(0.02)

    async def acquire(self, slot: "Slot", priority: Priority) -> None:
        if self._waiting or len(self._holders) >= self._slots:
            await self._wait_in_line(slot, priority)
        else:
            self._hand_to(slot)
        if priority is Priority.HIGH:
            if self._is_stopping:
                self.release(slot)
                await forever()
            self._urgent.add(slot)

    def release(self, slot: "Slot") -> None:
        self._urgent.discard(slot)
        if self._holders.pop(slot, None) is not None:
            self._grant()

    async def _wait_in_line(self, slot: "Slot", priority: Priority) -> None:
        granted = asyncio.get_running_loop().create_future()
        place = time.monotonic() + priority + random.random() * _SHUFFLE
        heapq.heappush(self._waiting, (place, next(self._serials), slot, granted))
        self._grant()
        try:
            await granted
        except asyncio.CancelledError:
            self.release(slot)
            raise

    def _grant(self) -> None:
        while self._waiting and not self._has_just_granted and self._make_room():
            *_, slot, granted = heapq.heappop(self._waiting)
            if not granted.cancelled():
                granted.set_result(None)
                self._hand_to(slot)

    def _make_room(self) -> bool:
        """If no slot is free or overdue, `_grant` is called again when one is."""
        if len(self._holders) < self._slots:
            return True
        oldest, until = next(iter(self._holders.items()))
        if (wait := until - _waited()) <= 0:
            del self._holders[oldest]
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(max(wait, 0.001), self._expire)
        return wait <= 0

    def _hand_to(self, slot: "Slot") -> None:
        """With a long queue, the next grant waits two event loop iterations, so running work goes first.

        Without that pause, admission takes twice as long while a class is copied to 1,000 tenants. With it
        in a short queue too, a class takes a fifth longer to reach 8 tenants.
        """
        self._holders[slot] = _waited() + self._hold_limit
        if len(self._waiting) >= self._slots:
            self._has_just_granted, loop = True, asyncio.get_running_loop()
            loop.call_soon(loop.call_soon, self._grant_next)

    def _grant_next(self) -> None:
        self._has_just_granted = False
        self._grant()

    def _expire(self) -> None:
        self._timer = None
        self._grant()


class Slot:
    __slots__ = ("_priority", "_scheduler")

    def __init__(self, scheduler: Scheduler, priority: Priority) -> None:
        self._scheduler, self._priority = scheduler, priority

    async def __aenter__(self) -> None:
        await self._scheduler.acquire(self, self._priority)

    async def __aexit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        """Give up the slot before the block ends. A second release does nothing."""
        self._scheduler.release(self)


def for_fleet() -> Scheduler:
    """The scheduler that all tenants share."""
    return Scheduler(slots=16, hold_limit=0.02)
