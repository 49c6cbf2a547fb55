"""Decisions about objects in super: an Event there, a log line and a count."""

from collections.abc import Mapping

import structlog
from structlog.typing import FilteringBoundLogger

from syncer import telemetry
from syncer.kube.client import Client, Json
from syncer.kube.events import Event, EventWriter
from syncer.kube.outbox import Outbox
from syncer.rules.messages.text import Notice

log = structlog.get_logger()


def note_decision(logger: FilteringBoundLogger, event: Event) -> None:
    """The operator's share of any decision, in super or in a tenant."""
    kind, name, namespace = event.about["kind"], event.about["name"], event.about.get("namespace")
    telemetry.DECISIONS.labels(kind, event.reason).inc()
    write = logger.warning if event.type == "Warning" else logger.info
    write(
        event.message,
        reason=event.reason,
        kind=kind,
        name=name,
        **({"namespace": namespace} if namespace else {}),
    )


class Reporter:
    def __init__(self, client: Client) -> None:
        self.outbox = Outbox(EventWriter(client), log)

    def keep(self, key: str, about: Json, notice: Notice | None, logger: FilteringBoundLogger = log) -> None:
        """Keep saying it until the key gets another notice, or None."""
        event = Event(about, *notice) if notice else None
        if self.outbox.keep(key, event) and event:
            note_decision(logger, event)

    def repeat(self, about: Json, notice: Notice) -> None:
        """Tell the operator, once, of a decision that is already logged and counted in its tenant."""
        self.outbox.send(Event(about, *notice._replace(topic=notice.message)))


class Findings:
    """The notices of a check that looks at everything each time. Those that it finds no longer, end."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._keys: set[str] = set()

    def replace(self, found: Mapping[str, tuple[Json, Notice]]) -> None:
        for key, (about, notice) in found.items():
            self._reporter.keep(key, about, notice)
        for key in self._keys - found.keys():
            self._reporter.keep(key, {}, None)
        self._keys = set(found)
