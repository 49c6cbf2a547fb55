"""Decisions about objects in super: an Event there, a log line and a count."""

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
