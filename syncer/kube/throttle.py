"""Keeps a thousand clusters from all beginning a request in the same instant.

Unthrottled, their TLS handshakes outlast the connect timeout and start again, and admission waits behind
them. This is no pool for hung servers to fill: a turn ends when its answer comes, when many others have
overtaken it, or when we run out of work.
"""

import asyncio
import itertools
import time
from collections import deque
from enum import IntEnum

_AT_ONCE = 16
# A crowd is let in one by one, a round of the event loop apart, so that rounds stay short for everybody.
# When other work makes them long anyway, it still gets a turn for each of these.
_ONE_MORE_EVERY = 0.005
_TICK = 0.01
_PROMOTE_EVERY = 0.1
_IDLE_BELOW = 0.3  # of a core
_LONGEST_TURN, _LONGEST_TURN_WHEN_IDLE = 0.5, 0.015
_OVERTAKEN_BY = 3 * _AT_ONCE


class Urgency(IntEnum):
    """A request goes before the planning of more of its sort, so that plans do not grow old in the queue."""

    COPY = 0
    PLANNING_COPIES = 1
    OTHER_REQUEST = 2
    PLANNING_REPORTS = 3
    NEW_TENANT = 4
    BACKGROUND = 5


class Throttle:
    def __init__(self) -> None:
        self._turns: dict[object, float] = {}  # with their start, oldest first
        self._latest: deque[object] = deque()  # ended ones too
        self._waiting: list[deque[asyncio.Future[None]]] = [deque() for _ in Urgency]
        self._admitting = self._ticking = False
        self._promoted_at = 0.0

    async def begin(self, urgency: Urgency) -> object:
        """Wait for a turn, which the caller must `end`."""
        if len(self._turns) < _AT_ONCE and not any(self._waiting):
            self._grant(turn := object())
            return turn
        waiter = asyncio.get_running_loop().create_future()
        self._waiting[urgency].append(waiter)
        if not self._ticking:
            self._schedule_tick()
        try:
            await waiter
        except asyncio.CancelledError:
            self.end(waiter)
            raise
        return waiter

    def end(self, turn: object) -> None:
        self._turns.pop(turn, None)
        if not self._admitting:
            self._schedule_admission()

    async def let_pass(self, urgency: Urgency) -> None:
        """Wait until nothing more urgent is waiting."""
        turn = await self.begin(urgency)
        try:
            await asyncio.sleep(0)  # holding the turn, so that a crowd finds the throttle full
        finally:
            self.end(turn)

    def _grant(self, turn: object) -> None:
        self._turns[turn] = time.monotonic()
        self._latest.append(turn)
        if len(self._latest) > _OVERTAKEN_BY:
            self._turns.pop(self._latest.popleft(), None)

    def _schedule_admission(self) -> None:
        self._admitting = len(self._turns) < _AT_ONCE and any(self._waiting)
        if self._admitting:
            asyncio.get_running_loop().call_soon(self._admit, time.monotonic())

    def _admit(self, since: float) -> None:
        full_at = min(len(self._turns) + 1 + int((time.monotonic() - since) / _ONE_MORE_EVERY), _AT_ONCE)
        for waiting in self._waiting:
            while waiting and len(self._turns) < full_at:
                if not (waiter := waiting.popleft()).done():
                    self._grant(waiter)
                    waiter.set_result(None)
        self._schedule_admission()

    def _schedule_tick(self) -> None:
        self._ticking = any(self._waiting)
        if self._ticking:
            asyncio.get_running_loop().call_later(_TICK, self._tick, time.monotonic(), time.thread_time())

    def _tick(self, since: float, cpu_then: float) -> None:
        now = time.monotonic()
        is_idle = time.thread_time() - cpu_then < _IDLE_BELOW * (now - since)
        patience = _LONGEST_TURN_WHEN_IDLE if is_idle else _LONGEST_TURN
        for turn in [turn for turn, began in self._turns.items() if now - began > patience]:
            self.end(turn)
        if now - self._promoted_at > _PROMOTE_EVERY:
            self._promoted_at = now
            self._promote()
        self._schedule_tick()

    def _promote(self) -> None:
        """The first of each line joins the line above, so that endless urgent work starves nothing."""
        for above, below in itertools.pairwise(self._waiting):
            if below:
                above.append(below.popleft())
