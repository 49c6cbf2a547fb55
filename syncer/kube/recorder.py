"""Sends Events in the background, so that no decision waits for one."""

import itertools
from collections.abc import Callable

from structlog.typing import FilteringBoundLogger

from syncer.kube.client import Client
from syncer.kube.events import Event, EventWriter
from syncer.runtime import timings
from syncer.runtime.controller import Controller, Failure, RequeueAfter, Result
from syncer.runtime.ratelimit import TokenBucket
from syncer.runtime.scheduler import Priority, Scheduler

_MAX_UNSENT = 5000
_LOGGED_AFTER, _DROPPED_AFTER = 3, 12  # failures in a row; 12 take about five minutes


class EventRecorder:
    def __init__(
        self,
        client: Client,
        log: FilteringBoundLogger,
        scheduler: Scheduler | None = None,
        on_new: Callable[[Event], None] = lambda _: None,
    ) -> None:
        """`on_new` hears of each lasting Event that the cluster did not have yet."""
        self.writer, self._log, self._on_new = EventWriter(client), log, on_new
        self.controller = Controller(
            "events",
            self._send,
            log,
            scheduler=scheduler,
            priority=Priority.LOW,
            debounce=timings.DEBOUNCE,
            on_result=self._on_result,
        )
        self._unsent: dict[str, Event] = {}
        self._lasting: dict[str, Event] = {}
        self._serials = itertools.count()
        self._pace = TokenBucket(burst=200, per_second=50)

    @property
    def is_flushed(self) -> bool:
        return not self._unsent

    def emit(self, event: Event) -> None:
        if len(self._unsent) < _MAX_UNSENT and self.writer.allows(event):
            key = f"#{next(self._serials)}"
            self._unsent[key] = event
            self.controller.queue.add(key)

    def set_lasting(self, key: str, event: Event | None) -> bool:
        """Keep the Event from expiring until the key gets another, or None. True if this one is new."""
        earlier = self._lasting.pop(key, None)
        if event is None:
            self.controller.forget(key)
            return False
        self._lasting[key] = event
        if earlier is not None and earlier.name == event.name:
            return False
        self.controller.queue.add_now(key)
        return True

    async def _send(self, key: str) -> Result:
        await self._pace.take()
        if event := self._unsent.get(key):
            await self.writer.write(event)
            del self._unsent[key]
        elif lasting := self._lasting.get(key):
            created, refresh_in = await self.writer.ensure(
                lasting.about, lasting.reason, lasting.topic, lambda: lasting
            )
            if created:
                self._on_new(created)
            if key in self._lasting:
                return RequeueAfter(refresh_in)
        return None

    def _on_result(self, key: str, failure: Failure | None) -> None:
        if failure and failure.in_a_row == _LOGGED_AFTER:
            self._log.warning("cannot write an Event", error=str(failure.error))
            if key in self._lasting:
                self._on_new(self._lasting[key])
        if failure and failure.in_a_row >= _DROPPED_AFTER and self._unsent.pop(key, None):
            self.controller.forget(key)
