"""An uncached read from super's apiserver. Callers that wait at the same time share one request."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

import structlog

from syncer.kube.errors import KubeError
from syncer.runtime import timings
from syncer.runtime.controller import Controller
from syncer.runtime.ratelimit import TokenBucket

T = TypeVar("T")
_READS_PER_SECOND = 40  # however many callers there are
log = structlog.get_logger()


class LiveRead(Generic[T]):
    def __init__(self, resource: str, read: Callable[[], Awaitable[T]]) -> None:
        self.controller = Controller("live-read", self._reconcile, log)
        self._resource, self._read = resource, read
        self._pace = TokenBucket(burst=3, per_second=_READS_PER_SECOND)
        self._finished = asyncio.Event()
        self._wanted = self._began = -math.inf  # the latest moment asked for, and the last read's start
        self._result: T | None = None
        self._is_failing = False

    async def since(self, moment: float) -> T | None:
        """The result of a read begun after this monotonic time, or None if that read failed."""
        while self._began < moment:
            self._wanted = max(self._wanted, moment)
            self.controller.queue.add(self._resource)
            await self._finished.wait()
        return self._result

    async def _reconcile(self, _: str) -> None:
        if self._began >= self._wanted:
            return
        await self._pace.take()
        began, result = time.monotonic(), None
        try:
            async with asyncio.timeout(timings.LIVE_READ_TIMEOUT):
                result = await self._read()
        except (KubeError, TimeoutError) as error:  # the callers retry, if they still need it
            if not self._is_failing:
                what = "cannot confirm against super; nothing is removed meanwhile"
                log.error(what, resource=self._resource, error=str(error) or "no answer")
        finally:
            self._began, self._result, self._is_failing = began, result, result is None
            self._finished.set()
            self._finished.clear()
