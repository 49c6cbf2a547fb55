"""How long to wait, and how often to act."""

import asyncio
import random
import time

_BEAT_LASTS = 0.1


def reconnect_delay(failures: int) -> float:
    """0.8 s doubling to 30 s, as in client-go; the jitter keeps a fleet from returning all at once."""
    return min(0.8 * 2.0 ** min(failures - 1, 10), 30.0) * random.uniform(0.7, 1.0)


def retry_delay(failures: int) -> float:
    """0.25 s doubling to 60 s."""
    return min(0.25 * 2.0 ** min(failures - 1, 10), 60.0)


def to_the_beat(seconds: float = 0.0) -> float:
    """This delay, lengthened to end just after a whole second of the clock.

    Chores that fall due together cost a third of those that each wake the process to cold caches.
    """
    late = (time.monotonic() + seconds) % 1
    return seconds if late < _BEAT_LASTS else seconds + 1 - late


class TokenBucket:
    __slots__ = ("_burst", "_filled", "_per_second", "_tokens")

    def __init__(self, burst: float, per_second: float) -> None:
        self._burst = self._tokens = burst
        self._per_second = per_second
        self._filled = time.monotonic()

    def _refill(self) -> None:
        now = time.monotonic()
        self._tokens = min(self._burst, self._tokens + (now - self._filled) * self._per_second)
        self._filled = now

    def is_full(self) -> bool:
        self._refill()
        return self._tokens == self._burst

    def try_take(self, tokens: float = 1) -> bool:
        self._refill()
        if self._tokens < tokens:
            return False
        self._tokens -= tokens
        return True

    async def take(self) -> None:
        self._refill()
        self._tokens -= 1  # a debt, so that waiters go in turn
        if self._tokens < 0:
            await asyncio.sleep(-self._tokens / self._per_second)


class Wakeup:
    """Wakes one waiter. Rings that come while it works add up to one."""

    __slots__ = ("_rung", "_waiter")

    def __init__(self) -> None:
        self._rung = False
        self._waiter: asyncio.Future[None] | None = None

    def ring(self, *_: object, **__: object) -> None:
        self._rung = True
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def clear(self) -> None:
        """For a waiter that has paused since it woke, and is about to look at everything."""
        self._rung = False

    async def wait(self, seconds: float | None = None) -> None:
        if not self._rung:
            loop = asyncio.get_running_loop()
            self._waiter = loop.create_future()
            timer = None if seconds is None else loop.call_later(seconds, self.ring)
            try:
                await self._waiter
            finally:
                if timer:
                    timer.cancel()
        self._rung = False
