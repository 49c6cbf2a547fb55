"""Rate limits."""

import asyncio
import time


class TokenBucket:
    __slots__ = ("_burst", "_filled", "_per_second", "_tokens")

    def __init__(self, burst: float, per_second: float) -> None:
        self._burst = self._tokens = burst
        self._per_second = per_second
        self._filled = time.monotonic()

    def is_full(self) -> bool:
        self._refill()
        return self._tokens == self._burst

    def try_take(self, tokens: float = 1) -> bool:
        self._refill()
        if self._tokens < tokens:
            return False
        self._tokens -= tokens
        return True

    async def take(self, tokens: float = 1) -> None:
        self._refill()
        self._tokens -= tokens  # the count may go negative, so that waiters wake in order
        if self._tokens < 0:
            await asyncio.sleep(-self._tokens / self._per_second)

    def _refill(self) -> None:
        now = time.monotonic()
        self._tokens = min(self._burst, self._tokens + (now - self._filled) * self._per_second)
        self._filled = now
