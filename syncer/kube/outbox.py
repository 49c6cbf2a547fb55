"""Events that are sent in the background, so that no decision waits for one."""

import itertools
from collections.abc import Awaitable, Callable

from structlog.typing import FilteringBoundLogger

from syncer.kube.errors import KubeError
from syncer.kube.events import Event, EventWriter
from syncer.kube.pacing import TokenBucket
from syncer.kube.queue import WorkQueue

_MAX_UNSENT = 5000
_ATTEMPTS = 12  # about five minutes


class Outbox:
    def __init__(
        self, writer: EventWriter, log: FilteringBoundLogger, on_new: Callable[[Event], None] = lambda _: None
    ) -> None:
        """`on_new` hears of each lasting Event that the cluster did not have yet."""
        self._writer, self._log, self._on_new = writer, log, on_new
        self._queue = WorkQueue()
        self._unsent: dict[str, Event] = {}
        self._lasting: dict[str, Event] = {}
        self._serials = itertools.count()
        self._pace = TokenBucket(burst=200, per_second=50)

    @property
    def is_empty(self) -> bool:
        return not self._unsent

    def send(self, event: Event) -> None:
        if len(self._unsent) < _MAX_UNSENT and self._writer.allows(event):
            key = f"#{next(self._serials)}"
            self._unsent[key] = event
            self._queue.add(key)

    def keep(self, key: str, event: Event | None) -> bool:
        """Keep the Event alive until the key gets another, or None. True if this is news."""
        earlier = self._lasting.pop(key, None)
        if event is None:
            self._queue.forget(key)
            return False
        self._lasting[key] = event
        if earlier is not None and earlier.name == event.name:
            return False
        self._queue.hurry([key])
        return True

    def drop_lasting(self) -> None:
        self._lasting.clear()

    async def run(self, give_way: Callable[[], Awaitable[None]] | None = None) -> None:
        while True:
            keys = await self._queue.take()
            if give_way:
                await give_way()
            for key in keys:
                await self._pace.take()
                try:
                    await self._deliver(key)
                    self._queue.succeeded(key)
                except KubeError as error:
                    self._failed(key, error)

    async def _deliver(self, key: str) -> None:
        if event := self._unsent.get(key):
            await self._writer.write(event)
            del self._unsent[key]
        elif event := self._lasting.get(key):
            is_new, refresh_in = await self._writer.keep(event)
            if key in self._lasting:
                self._queue.add_after(key, refresh_in)
            if is_new:
                self._on_new(event)

    def _failed(self, key: str, error: KubeError) -> None:
        failures = self._queue.retry(key, error.retry_after)
        if failures == 3:
            self._log.warning("cannot write an Event", error=str(error))
            if key in self._lasting:
                self._on_new(self._lasting[key])
        if failures >= _ATTEMPTS and key in self._unsent:
            del self._unsent[key]
            self._queue.forget(key)
