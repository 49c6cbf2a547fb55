"""Limits how much work is under way at once, and lets the most urgent go first.

Without it, a thousand TLS handshakes begin together, outlast the connect timeout and begin again, and
admission waits behind them. A slot is lent for a short time only, so work that hangs holds up nobody.
"""

import asyncio
import contextlib
import heapq
import itertools
import random
import time
from collections.abc import AsyncIterator
from enum import IntEnum

# Work that arrives together is shuffled by up to this long, so that hung neighbours do not come in a row.
_SHUFFLE = 0.05


class Priority(IntEnum):
    """The value is the seconds for which more urgent work may overtake it, so nothing starves."""

    HIGH = 0  # copies
    NORMAL = 3  # connecting, Events and records
    LOW = 10  # removals, claims and the webhook's configuration


class Scheduler:
    def __init__(self, slots: int, hold_limit: float) -> None:
        self._slots, self._hold_limit = slots, hold_limit
        self._holders: dict[object, float] = {}  # when each loses its slot, soonest first
        self._waiting: list[tuple[float, int, asyncio.Future[None]]] = []  # a heap
        self._serials = itertools.count()
        self._timer: asyncio.TimerHandle | None = None

    @contextlib.asynccontextmanager
    async def slot(self, priority: Priority = Priority.NORMAL) -> AsyncIterator[None]:
        """Past the hold limit the block goes on, and its slot is given to the next in line."""
        granted = asyncio.get_running_loop().create_future()
        place = time.monotonic() + priority + random.random() * _SHUFFLE
        heapq.heappush(self._waiting, (place, next(self._serials), granted))
        self._grant()
        try:
            await granted
            yield
        finally:
            self._holders.pop(granted, None)
            self._grant()

    def _grant(self) -> None:
        now = time.monotonic()
        while self._waiting and len(self._holders) < self._slots:
            granted = heapq.heappop(self._waiting)[2]
            if not granted.cancelled():
                self._holders[granted] = now + self._hold_limit
                granted.set_result(None)
        if self._waiting and self._timer is None:
            wait = max(next(iter(self._holders.values())) - now, 0.001)
            self._timer = asyncio.get_running_loop().call_later(wait, self._expire)

    def _expire(self) -> None:
        now, self._timer = time.monotonic(), None
        self._holders = {holder: until for holder, until in self._holders.items() if until > now}
        self._grant()


def for_fleet() -> Scheduler:
    """The scheduler that all tenants share."""
    return Scheduler(slots=16, hold_limit=0.05)
