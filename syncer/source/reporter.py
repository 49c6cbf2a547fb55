"""Events in super, each with a log line and a count."""

from collections.abc import Iterable
from typing import Self

import structlog
from structlog.typing import FilteringBoundLogger

from syncer import telemetry
from syncer.kube.client import Client, Json
from syncer.kube.events import Event
from syncer.kube.recorder import EventRecorder
from syncer.rules.messages.text import Notice

log = structlog.get_logger()


def log_decision(logger: FilteringBoundLogger, event: Event) -> None:
    """The log line and the count of a decision, in super or in a tenant."""
    kind, name, namespace = event.about["kind"], event.about["name"], event.about.get("namespace")
    telemetry.DECISIONS.labels(kind, event.reason).inc()
    write = logger.warning if event.type == "Warning" else logger.info
    where = {"namespace": namespace} if namespace else {}
    write(event.message, reason=event.reason, kind=kind, name=name, **where)


class Reporter:
    def __init__(self, client: Client) -> None:
        self.recorder = EventRecorder(client, log)

    def set_lasting(
        self, key: str, about: Json, notice: Notice | None, logger: FilteringBoundLogger = log
    ) -> None:
        """Keep the Event from expiring until the key gets another notice, or None."""
        event = Event(about, *notice) if notice else None
        if self.recorder.set_lasting(key, event) and event:
            log_decision(logger, event)

    def emit(self, about: Json, notice: Notice) -> None:
        """One Event, with no log line or count: those are made where the decision was."""
        self.recorder.emit(Event(about, *notice._replace(topic=notice.message)))


class Findings:
    """The lasting Events of one controller, by its keys. They all end with the `with` block."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._names: dict[str, set[str]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for key in list(self._names):
            self.replace(key, [])

    def replace(self, key: str, found: Iterable[tuple[Json, Notice]]) -> None:
        by_name = {Event(about, *notice).name: (about, notice) for about, notice in found}
        for name in self._names.pop(key, set()) - by_name.keys():
            self._reporter.set_lasting(name, {}, None)
        for name, (about, notice) in by_name.items():
            self._reporter.set_lasting(name, about, notice)
        if by_name:
            self._names[key] = set(by_name)
