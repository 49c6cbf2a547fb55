"""A tenant's Events: those in the tenant, and those for the operator on the object that registers it."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from structlog.typing import FilteringBoundLogger

from syncer.kube.client import Json
from syncer.kube.events import Event
from syncer.rules.status import conditions as derive
from syncer.rules.status import operator_messages
from syncer.rules.status.conditions import Condition, Type
from syncer.rules.text import Notice
from syncer.runtime import timings
from syncer.runtime.leadership import Leadership
from syncer.supercluster.platforms.base import Registration
from syncer.supercluster.reporter import LastingEvents, Reporter, log_decision, single_event
from syncer.tenant.context import Tenant
from syncer.tenant.reporting.record import Record
from syncer.tenant.status import Status

_CLAIM = "PersistentVolumeClaim"  # claims are too many for the record


class TenantEvents:
    """A decision goes five ways: an Event, the record, the TenantStatus, a log line and a count."""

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
        """A lasting problem is recorded only when its Event is created, so not again after a restart."""
        self._tenant.status.decided.fire(event)
        self._record.add(event)

    def _note(self, event: Event) -> None:
        self._tenant.note_decision(event)
        if event.about["kind"] != _CLAIM:
            self._record.add(event)


class OperatorEvents:
    """Turns a tenant's conditions into Events in super, and into log lines."""

    def __init__(
        self,
        registration: Registration,
        policy_name: Callable[[], str],
        status: Status,
        reporter: Reporter,
        leadership: Leadership,
        log: FilteringBoundLogger,
    ) -> None:
        self._id, self._about, self._policy_name = registration.id, registration.about, policy_name
        self._status, self._reporter, self._leadership, self._log = status, reporter, leadership, log
        self._lasting = LastingEvents(reporter, log)
        # True after TenantUnhealthy, False after TenantRecovered, None if this leader has sent neither.
        self.was_unhealthy: bool | None = None
        self._connection: str | None = None  # the reason of the worst Connected condition
        self._brief_outage: asyncio.TimerHandle | None = None
        self._recovery: asyncio.TimerHandle | None = None

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        """Only the leader keeps Events, and a new leader derives them all again."""
        try:
            with (
                self._lasting,
                self._status.changed.connected(self._changed),
                self._leadership.changed.connected(self._leadership_changed),
            ):
                self._sync_all()  # a condition may be set before the worker runs
                yield
        finally:
            for timer in filter(None, (self._brief_outage, self._recovery)):
                timer.cancel()

    def emit(self, notice: Notice) -> None:
        """For a decision that already has its log line and its count."""
        self._reporter.emit(single_event(self._about, notice))

    def log_and_emit(self, notice: Notice) -> None:
        log_decision(self._log, single_event(self._about, notice))
        self.emit(notice)

    def inherit_outage(self) -> None:
        """An earlier leader has sent TenantUnhealthy, so this one owes the TenantRecovered."""
        if self.was_unhealthy is None:
            self.was_unhealthy = True
            self._watch_for_recovery()

    def _changed(self, type_: Type, _: str, old: Condition | None, new: Condition | None) -> None:
        if type_ is Type.CONNECTED:
            self._connection_changed()
        elif type_ is not Type.RECONCILED:
            self._sync(type_)
        if notice := derive.single_notice(self._id, old, new):
            self.emit(notice)
        self._watch_for_recovery()

    def _watch_for_recovery(self) -> None:
        if self.was_unhealthy and not self._recovery and self._is_healthy():
            self._recovery = asyncio.get_running_loop().call_later(timings.RECOVERY, self._recovery_lasts)

    def _is_healthy(self) -> bool:
        """A new session has had no time to find a problem, so it must first have synced or tried a copy."""
        conditions = self._status.conditions
        has_worked = Type.RECONCILED not in conditions or Type.COPIED in conditions
        return has_worked and Type.CONNECTED not in conditions and Type.CLAIMS_EXPLAINED not in conditions

    def _recovery_lasts(self) -> None:
        self._recovery = None
        if self.was_unhealthy and self._is_healthy():
            self.was_unhealthy = False
            self.log_and_emit(operator_messages.tenant_recovered(self._id))

    def _connection_changed(self) -> None:
        worst = derive.worst_connection(self._status.conditions)
        before, self._connection = self._connection, worst.reason if worst else None
        if self._connection == before:
            return
        if self._brief_outage:
            self._brief_outage.cancel()
        self._brief_outage = None
        if worst is None:
            self._log.info("the tenant is healthy again")
        elif worst.reason == "Unreachable":
            self._log.warning("the tenant is unreachable", state="unreachable", error=worst.message)
            self._brief_outage = asyncio.get_running_loop().call_later(
                timings.BRIEF_OUTAGE, self._outage_lasts
            )
        self._sync(Type.CONNECTED)

    def _outage_lasts(self) -> None:
        self._brief_outage = None
        self._sync(Type.CONNECTED)

    def _leadership_changed(self) -> None:
        self.was_unhealthy = None  # another leader may have sent either since
        self._sync_all()

    def _sync_all(self) -> None:
        for type_ in self._status.conditions:
            self._sync(type_)

    def _sync(self, type_: Type) -> None:
        notice = None
        if self._leadership.is_leader and not (type_ is Type.CONNECTED and self._brief_outage):
            notice = derive.lasting_notice(self._id, self._policy_name(), self._status.conditions, type_)
        if notice and notice.reason == "TenantUnhealthy":
            self.was_unhealthy = True
        self._lasting.replace(type_, [(self._about, notice)] if notice else [])
