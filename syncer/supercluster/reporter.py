"""Writes Events to one cluster in the background.

A "lasting" Event describes a problem that persists, and is refreshed so that it does not expire.
"""

import itertools
from collections.abc import Callable, Iterable
from typing import Self

import structlog
from structlog.typing import FilteringBoundLogger

from syncer import telemetry
from syncer.kube.client import Client, Json
from syncer.kube.events import Event, EventWriter
from syncer.rules.text import Notice
from syncer.runtime import timings
from syncer.runtime.controller import Controller, Failure, RequeueAfter, Result
from syncer.runtime.ratelimit import TokenBucket
from syncer.runtime.scheduler import Priority, Scheduler

_MAX_UNSENT = 5000
_DROPPED_AFTER = 12  # failures in a row, which take about five minutes
log = structlog.get_logger()


def log_decision(logger: FilteringBoundLogger, event: Event) -> None:
    """The log line and the count of a decision, in super or in a tenant."""
    kind, name, namespace = event.about["kind"], event.about["name"], event.about.get("namespace")
    telemetry.DECISIONS.labels(kind, event.reason).inc()
    write = logger.warning if event.type == "Warning" else logger.info
    where = {"namespace": namespace} if namespace else {}
    write(event.message, reason=event.reason, kind=kind, name=name, **where)


def single_event(about: Json, notice: Notice) -> Event:
    """For something that happens once. Only a repeat in the same words counts up the same Event."""
    return Event(about, *notice._replace(topic=notice.message))


class Reporter:
    def __init__(
        self,
        client: Client,
        logger: FilteringBoundLogger = log,
        scheduler: Scheduler | None = None,
        on_new: Callable[[Event], None] = lambda _: None,
    ) -> None:
        """`on_new` is called for each lasting Event that is newly created, or cannot be written."""
        self.writer, self._on_new = EventWriter(client), on_new
        self.controller = Controller(
            "events",
            self._send,
            logger,
            scheduler=scheduler,
            priority=Priority.LOW,
            debounce=timings.DEBOUNCE,
            failure_message="cannot write an Event",
            on_result=self._on_result,
        )
        # Both by the controller's keys, which are serial numbers.
        self._unsent: dict[str, Event] = {}
        self._lasting: dict[str, Event] = {}
        self._refused: set[str] = set()  # unwritable lasting Events, already passed to `on_new`
        self._serials = itertools.count()
        self._pace = TokenBucket(burst=200, per_second=50)

    @property
    def is_flushed(self) -> bool:
        return not self._unsent

    def emit(self, event: Event) -> None:
        """Queue a one-off Event. The caller logs and counts it, with `log_decision`."""
        if len(self._unsent) < _MAX_UNSENT and self.writer.allows(event):
            self._unsent[self._queue_new_key()] = event

    def keep(self, event: Event, key: str | None) -> str:
        """For `LastingEvents`. Returns the key of a lasting Event; pass it again to reword that Event."""
        self._lasting[key := key or self._queue_new_key()] = event
        return key

    def release(self, key: str) -> None:
        del self._lasting[key]
        self._refused.discard(key)
        self.controller.forget(key)

    def _queue_new_key(self) -> str:
        self.controller.queue.add(key := f"#{next(self._serials)}")
        return key

    async def ensure(self, event: Event, *, is_news: bool = True) -> float:
        """Write the Event now, unless the cluster has it. Returns the seconds until it needs refreshing."""
        await self._pace.take()
        was_created, refresh_in = await self.writer.ensure(event)
        if was_created and is_news:
            self._on_new(event)
        return refresh_in

    async def _send(self, key: str) -> Result:
        if event := self._unsent.get(key):
            await self._pace.take()
            await self.writer.write(event)
            del self._unsent[key]
        elif lasting := self._lasting.get(key):
            refresh_in = await self.ensure(lasting, is_news=key not in self._refused)
            if key in self._lasting:
                return RequeueAfter(refresh_in)
        return None

    def _on_result(self, key: str, failure: Failure | None) -> None:
        if failure and failure.is_lasting and key in self._lasting and key not in self._refused:
            self._refused.add(key)
            self._on_new(self._lasting[key])
        if failure and failure.in_a_row >= _DROPPED_AFTER and self._unsent.pop(key, None):
            self.controller.forget(key)


class LastingEvents:
    """One owner's lasting Events, grouped under keys of its choice. They all end with the `with` block.

    Each gets a log line and a count when it is found, unless `logger` is None.
    """

    def __init__(self, reporter: Reporter, logger: FilteringBoundLogger | None = log) -> None:
        self._reporter, self._logger = reporter, logger
        self._kept: dict[str, dict[str, str]] = {}  # the reporter's keys, by our key and the Event's name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for key in list(self._kept):
            self.replace(key, [])

    def replace(self, key: str, found: Iterable[tuple[Json, Notice]]) -> None:
        events = (Event(about, *notice) for about, notice in found)
        earlier = self._kept.pop(key, {})
        for name, event in {each.name: each for each in events}.items():
            if self._logger and name not in earlier:
                log_decision(self._logger, event)
            self._kept.setdefault(key, {})[name] = self._reporter.keep(event, earlier.pop(name, None))
        for ended in earlier.values():
            self._reporter.release(ended)
