"""Every decision goes four ways: an Event, a line in the tenant's record, a log line and a count."""

from syncer.kube.client import Json
from syncer.kube.events import Event
from syncer.kube.recorder import EventRecorder
from syncer.rules.messages.text import Notice
from syncer.rules.status import Condition, Type
from syncer.source.reporter import log_decision
from syncer.tenant.context import Tenant
from syncer.tenant.record import Record


def _event(about: Json, notice: Notice) -> Event:
    return Event(about, *notice._replace(topic=notice.message))


class TenantEvents:
    def __init__(self, tenant: Tenant, record: Record) -> None:
        self._tenant, self._record = tenant, record
        self._recorder = EventRecorder(tenant.client, tenant.log, tenant.scheduler, on_new=self._on_new)

    @property
    def is_flushed(self) -> bool:
        return self._recorder.is_flushed and self._record.is_flushed

    async def run(self) -> None:
        with self._tenant.status.changed.connected(self._condition_changed):
            await self._recorder.controller.run()

    def emit(self, about: Json, notice: Notice) -> None:
        """Queue the Event, and go on."""
        event = _event(about, notice)
        self._recorder.emit(event)
        self._log(event)

    async def emit_now(self, about: Json, notice: Notice) -> None:
        """For an Event that must have arrived before the next step. Raises if it has not."""
        event, writer = _event(about, notice), self._recorder.writer
        if writer.allows(event):  # if not, the tenant has just been told this 25 times
            await writer.write(event)
        self._log(event)

    def _condition_changed(
        self, type_: Type, subject: str, old: Condition | None, new: Condition | None
    ) -> None:
        """A condition's Event is created once, and kept from expiring for as long as the condition lasts."""
        event = Event(new.about, *new.notice) if new and new.about and new.notice else None
        if (
            (event or (old and old.notice))
            and self._recorder.set_lasting(f"{type_} {subject}", event)
            and event
        ):
            log_decision(self._tenant.log, event)

    def _on_new(self, event: Event) -> None:
        """A condition that was found again after a restart is no new decision."""
        self._tenant.status.decided.fire(event)
        self._record.add(event)

    def _log(self, event: Event) -> None:
        self._tenant.note_decision(event)
        if event.about["kind"] != "PersistentVolumeClaim":
            self._record.add(event)
