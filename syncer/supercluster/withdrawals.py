"""Tells the operator, while there is still time to act, that a class's copies are about to go."""

import math
from typing import NamedTuple

import structlog

from syncer.kube.events import Event
from syncer.rules.classes import operator_messages as say
from syncer.runtime import timings
from syncer.runtime.controller import Controller
from syncer.supercluster.catalog import Catalog
from syncer.supercluster.reporter import Reporter, log_decision

_SAME_TIME = 5  # seconds; a smaller change of the due time updates the same Event
log = structlog.get_logger()


class Pending(NamedTuple):
    """One tenant's copy, which is waiting out `withdrawDelay`."""

    due: float  # on the wall clock
    claims: int | None  # None if the tenant's claims cannot be read
    is_safe: bool
    is_stranded: bool = False  # no resize gets through, even while the copy stays


class Withdrawals:
    """Gathers what this shard's tenants report into one Event on each class."""

    def __init__(self, catalog: Catalog | None, reporter: Reporter) -> None:
        self._controller = Controller("withdrawals", self._reconcile, log, debounce=timings.DEBOUNCE)
        self._catalog, self._reporter = catalog, reporter
        self._pending: dict[str, dict[str, Pending]] = {}  # by class, then by tenant
        self._sent: dict[str, Event] = {}
        if catalog:  # a class that is recreated without the label gets the Event again
            self._controller.watch(catalog.touched, lambda: self._pending)

    async def run(self) -> None:
        await self._controller.run()

    def set_pending(self, name: str, tenant: str, pending: Pending | None) -> None:
        # A tenant can forge copies, so only names that super has, or had a moment ago, count.
        if pending and self._catalog and self._catalog.last_uid(name) is not None:
            self._pending.setdefault(name, {})[tenant] = pending
            self._controller.queue.add(name)
        elif self._pending.get(name, {}).pop(tenant, None) and not self._pending[name]:
            del self._pending[name]
            self._sent.pop(name, None)

    async def _reconcile(self, name: str) -> None:
        catalog, found = self._catalog, list(self._pending.get(name, {}).values())
        if not catalog or not found:
            return
        earlier = self._sent.get(name)
        due = math.floor(min(each.due for each in found))
        if earlier and earlier.topic and abs(due - int(earlier.topic)) <= _SAME_TIME:
            due = int(earlier.topic)
        counts = [each.claims for each in found if each.claims is not None]
        notice = say.withdrawal_pending(
            name,
            due,
            tenants=len(found),
            claims=sum(counts),
            unread=len(found) - len(counts),
            is_published=name in catalog.published,
            is_past_its_date=name in catalog.retired,
            is_safe=all(each.is_safe for each in found),
            is_stranded=any(each.is_stranded for each in found),
        )
        about = catalog.kind.reference(name, catalog.last_uid(name) or "")
        event = self._sent[name] = Event(about, *notice._replace(topic=str(due)))
        if event != earlier:  # with the same topic, new figures go into the same Event
            self._reporter.emit(event)
        if earlier is None:
            log_decision(log, event)
