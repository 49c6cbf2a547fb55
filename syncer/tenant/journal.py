"""Every decision goes four ways: an Event, a line in the tenant's record, a log line and a count."""

import asyncio

from syncer.kube.client import Json
from syncer.kube.events import Event, EventWriter
from syncer.kube.outbox import Outbox
from syncer.rules.messages.text import Notice
from syncer.source.reporter import note_decision
from syncer.tenant.context import Context
from syncer.tenant.record import Record


def _once(about: Json, notice: Notice) -> Event:
    return Event(about, *notice._replace(topic=notice.message))


class Journal:
    def __init__(self, context: Context) -> None:
        self.record = Record(context)
        self._context = context
        self._writer = EventWriter(context.client)
        self.outbox = Outbox(self._writer, context.log, on_new=self.record.add)

    @property
    def is_flushed(self) -> bool:
        return self.outbox.is_empty and self.record.is_flushed

    def start(self, tasks: asyncio.TaskGroup) -> None:
        tasks.create_task(self.outbox.run(self._context.shared.give_way))
        tasks.create_task(self.record.run())

    def tell(self, about: Json, notice: Notice) -> None:
        event = _once(about, notice)
        self.outbox.send(event)
        self._note(event)

    async def tell_now(self, about: Json, notice: Notice) -> None:
        """For a notice that must have arrived before the next step. Raises if it has not."""
        event = _once(about, notice)
        if self._writer.allows(event):  # if not, the tenant has just been told this 25 times
            await self._writer.write(event)
        self._note(event)

    def keep(self, key: str, about: Json, notice: Notice | None) -> None:
        """For a problem that lasts: said once, and kept from expiring until the key gets None."""
        event = Event(about, *notice) if notice else None
        if self.outbox.keep(key, event) and event:
            note_decision(self._context.log, event)

    def _note(self, event: Event) -> None:
        note_decision(self._context.log, event)
        if event.about["kind"] != "PersistentVolumeClaim":
            self.record.add(event)
