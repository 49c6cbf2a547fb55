"""Derives the summary in the tenant's record from its offers and its status."""

import contextlib
from collections.abc import Iterator, Sequence

from syncer.rules import status as derive
from syncer.rules.messages.summary import summary
from syncer.rules.status import PENDING, Condition, Type
from syncer.source.catalog import Catalog
from syncer.tenant.cache import Cache
from syncer.tenant.conflicts import ConflictBackoff
from syncer.tenant.context import Tenant
from syncer.tenant.record import ABOUT, NAME, Record


class Summary:
    def __init__(
        self,
        tenant: Tenant,
        record: Record,
        catalogs: Sequence[Catalog],
        classes: Cache | None,
        conflicts: ConflictBackoff,
        *,
        has_webhook: bool,
    ) -> None:
        self._tenant, self._record, self._catalogs, self._classes = tenant, record, catalogs, classes
        self._conflicts, self._has_webhook = conflicts, has_webhook

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        tenant, record = self._tenant, self._record
        record.set_summarizer(self._text)
        try:
            with (
                tenant.changed.connected(record.summary_changed),
                tenant.status.changed.connected(self._changed),
            ):
                yield
        finally:
            record.set_summarizer(None)

    def _changed(self, _: Type, __: str, ___: Condition | None, new: Condition | None) -> None:
        if new is not PENDING:  # the summary follows the copies, so it waits until their work is done
            self._record.summary_changed()

    def _text(self, stored: str) -> str:
        conditions = self._tenant.status.conditions
        offers = [each.offer(self._tenant.policy) for each in self._catalogs if each.has_been_read]
        if not offers:
            return stored
        defaults, limits = self._classes.defaults if self._classes else (), derive.limits(conditions)
        reachable = derive.webhook_reachable(conditions)
        text = summary(offers, defaults, reachable is False, limits)
        # Until the webhook has been probed, what the last leader found of it stands.
        is_unprobed = self._has_webhook and reachable is None
        if text == stored or (is_unprobed and summary(offers, defaults, True, limits) == stored):
            return stored
        if self._conflicts.wait_for(NAME):
            return stored
        if self._record.summary and stored != self._record.summary:
            self._conflicts.count(ABOUT)
        return text
