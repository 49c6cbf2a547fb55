"""Work that runs only while this process is the leader."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from syncer.runtime.signals import Signal
from syncer.runtime.tasks import forever


class Leadership:
    def __init__(self) -> None:
        self.is_leader = False
        self.changed: Signal[[]] = Signal()
        self._terms: set[asyncio.Timeout] = set()

    async def hold(self) -> None:
        """Lead until cancelled."""
        self.is_leader = True
        self.changed.fire()
        try:
            await forever()
        finally:
            self.is_leader = False
            while self._terms:
                self._terms.pop().reschedule(0)
            self.changed.fire()

    async def during(self, work: Callable[[], Awaitable[None]]) -> None:
        """Start `work` each time this process becomes the leader, and cancel it when that ends."""
        while True:
            await self.changed.until(lambda: self.is_leader)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None) as term:
                    self._terms.add(term)
                    try:
                        await work()
                        await forever()
                    finally:
                        self._terms.discard(term)
