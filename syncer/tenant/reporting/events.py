"""A decision in a tenant goes five ways: an Event, the record, the TenantStatus, a log line and a count."""

from syncer.kube.client import Json
from syncer.kube.events import Event
from syncer.rules.status.conditions import Condition, Type
from syncer.rules.text import Notice
from syncer.supercluster.reporter import LastingEvents, Reporter, single_event
from syncer.tenant.context import Tenant
from syncer.tenant.reporting.record import Record

_CLAIM = "PersistentVolumeClaim"  # claims are too many for the record


class TenantEvents:
    def __init__(self, tenant: Tenant, record: Record) -> None:
        self._tenant, self._record = tenant, record
        self._reporter = Reporter(tenant.client, tenant.log, tenant.scheduler, on_new=self._on_new)
        self._of_conditions = LastingEvents(self._reporter, tenant.log)

    @property
    def is_flushed(self) -> bool:
        return self._reporter.is_flushed and self._record.is_flushed

    async def run(self) -> None:
        with self._tenant.status.changed.connected(self._condition_changed):
            await self._reporter.controller.run()

    def emit(self, about: Json, notice: Notice) -> None:
        """Queue the Event, and go on."""
        self._reporter.emit(event := single_event(about, notice))
        self._note(event)

    async def emit_now(self, about: Json, notice: Notice) -> None:
        """For an Event that must have arrived before the next step. Raises if it has not."""
        event, writer = single_event(about, notice), self._reporter.writer
        if writer.allows(event):  # if not, the tenant has just been told this 25 times
            await writer.write(event)
        self._note(event)

    def _condition_changed(
        self, type_: Type, subject: str, _: Condition | None, new: Condition | None
    ) -> None:
        found = [(new.about, new.notice)] if new and new.about and new.notice else []
        self._of_conditions.replace(f"{type_} {subject}", found)

    def _on_new(self, event: Event) -> None:
        """Only now is it a decision: a problem that is found again after a restart has its Event already."""
        self._tenant.status.decided.fire(event)
        self._record.add(event)

    def _note(self, event: Event) -> None:
        self._tenant.note_decision(event)
        if event.about["kind"] != _CLAIM:
            self._record.add(event)
