"""Derives the summary in the tenant's record from its offers and its status."""

import asyncio
import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from functools import partial

from syncer.rules import status as derive
from syncer.rules.messages.catalogue import QUOTA_LEFT, Limits
from syncer.rules.messages.summary import summary
from syncer.rules.status import PENDING, Condition, Type
from syncer.runtime import timings
from syncer.source.catalog import Catalog
from syncer.source.quotas import Quotas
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
        quotas: Quotas,
        *,
        has_webhook: bool,
    ) -> None:
        self._tenant, self._record, self._catalogs, self._classes = tenant, record, catalogs, classes
        self._conflicts, self._has_webhook = conflicts, has_webhook
        self._quotas = quotas
        # Quota use can change with every claim, so the summary shows a snapshot that is seldom renewed.
        self._limits: Limits | None = None  # None until super has answered
        self._renewed_at = -math.inf
        self._renewal: asyncio.TimerHandle | None = None

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        tenant, record = self._tenant, self._record
        self._limits = self._read_limits()
        record.set_summarizer(self._text)
        try:
            with (
                tenant.changed.connected(self._tenant_changed),
                tenant.status.changed.connected(self._changed),
                self._quotas.changed.connected(self._quota_changed),
            ):
                yield
        finally:
            record.set_summarizer(None)
            if self._renewal:
                self._renewal.cancel()

    def _changed(self, _: Type, __: str, ___: Condition | None, new: Condition | None) -> None:
        if new is not PENDING:  # the summary follows the copies, so it waits until their work is done
            self._record.summary_changed()

    def _read_limits(self) -> Limits | None:
        where = self._tenant.registration.claim_namespaces
        return None if where and not self._quotas.has_answered else self._quotas.all_limits(where)

    def _tenant_changed(self) -> None:
        self._record.summary_changed()
        self._quota_changed(None)  # its claims may now live elsewhere

    def _quota_changed(self, namespace: str | None) -> None:
        where = self._tenant.registration.claim_namespaces
        if not self._renewal and (namespace is None or (where and where.may_include(namespace))):
            wait = max(self._renewed_at + timings.SUMMARY_QUOTA - time.monotonic(), 0)
            self._renewal = asyncio.get_running_loop().call_later(wait, self._renew_limits)

    def _renew_limits(self) -> None:
        before, self._limits, self._renewal = self._limits, self._read_limits(), None
        if self._limits != before:
            self._record.summary_changed()
            if before is not None:
                self._renewed_at = time.monotonic()

    def _text(self, stored: str) -> str:
        conditions = self._tenant.status.conditions
        offers = [each.offer(self._tenant.policy) for each in self._catalogs if each.has_been_read]
        # A new leader does not take the figures out only to put them back.
        if not offers or (self._limits is None and QUOTA_LEFT in stored):
            return stored
        of_classes = next((offer for offer in offers if offer.kind.named_by_claims), None)
        available = self._classes.available(of_classes) if self._classes and of_classes else None
        build = partial(summary, offers, available, self._limits or {}, derive.limits(conditions))
        reachable = derive.webhook_reachable(conditions)
        text = build(webhook_unreachable=reachable is False)
        # Until the webhook has been probed, what the last leader found of it stands.
        is_unprobed = self._has_webhook and reachable is None
        if text == stored or (is_unprobed and build(webhook_unreachable=True) == stored):
            return stored
        if self._conflicts.wait_for(NAME):
            return stored
        if self._record.summary and stored != self._record.summary:
            self._conflicts.count(ABOUT)
        return text
