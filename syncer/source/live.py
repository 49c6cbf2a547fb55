"""A fresh read of super that any number of callers share."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

import structlog

from syncer.kube.errors import KubeError
from syncer.kube.pacing import TokenBucket, Wakeup

T = TypeVar("T")
_READS_PER_SECOND = 40  # however many callers there are
_TIMEOUT = 5
log = structlog.get_logger()


class LiveRead(Generic[T]):
    def __init__(self, resource: str, read: Callable[[], Awaitable[T]]) -> None:
        self._resource, self._read = resource, read
        self._wanted = Wakeup()
        self._finished = asyncio.Event()
        self._began = float("-inf")  # of the read that gave _result
        self._result: T | None = None

    async def since(self, moment: float) -> T | None:
        """The result of a read begun after this monotonic time, or None if it failed."""
        while self._began < moment:
            self._wanted.ring()
            await self._finished.wait()
        return self._result

    async def run(self) -> None:
        failing, pace = False, TokenBucket(burst=3, per_second=_READS_PER_SECOND)
        while True:
            await self._wanted.wait()
            await pace.take()
            self._wanted.clear()
            began = time.monotonic()
            try:
                async with asyncio.timeout(_TIMEOUT):
                    self._result = await self._read()
            except (KubeError, TimeoutError) as error:
                self._result = None
                if not failing:
                    what = "cannot confirm against super; nothing is removed or refused meanwhile"
                    log.error(what, resource=self._resource, error=str(error) or "no answer")
            failing, self._began = self._result is None, began
            self._finished.set()
            self._finished.clear()
