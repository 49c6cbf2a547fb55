"""How long to wait, and how often to act."""

import asyncio
import contextlib
import random
import time


def reconnect_delay(failures: int) -> float:
    """0.8 s doubling to 30 s, as in client-go; the jitter keeps a fleet from returning all at once."""
    return min(0.8 * 2.0 ** min(failures - 1, 10), 30.0) * random.uniform(0.7, 1.0)


def retry_delay(failures: int) -> float:
    """0.25 s doubling to 60 s."""
    return min(0.25 * 2.0 ** min(failures - 1, 10), 60.0)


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

    async def wait(self, seconds: float | None = None) -> None:
        if not self._rung:
            self._waiter = asyncio.get_running_loop().create_future()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._waiter
        self._rung = False
