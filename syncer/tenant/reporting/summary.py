"""Derives the summary in the tenant's record from its offers, its conditions and its quotas."""

import math
import time
from collections.abc import Sequence

from syncer.rules.status import conditions as derive
from syncer.rules.status.conditions import PENDING, Condition, Type
from syncer.rules.status.summary import Limits, shared_catalogue, summary
from syncer.runtime import timings
from syncer.supercluster.catalog import Catalog
from syncer.supercluster.quotas import Quotas
from syncer.tenant.cache import Cache
from syncer.tenant.conflicts import ConflictBackoff
from syncer.tenant.context import Tenant
from syncer.tenant.reporting.record import ABOUT, CHANGES, NAME, Record


class Summary:
    def __init__(
        self,
        tenant: Tenant,
        record: Record,
        catalogs: Sequence[Catalog],
        classes: Cache | None,
        conflicts: ConflictBackoff,
        quotas: Quotas,
    ) -> None:
        self._tenant, self._record, self._catalogs, self._classes = tenant, record, catalogs, classes
        self._conflicts, self._quotas = conflicts, quotas
        # Quota use can change with every claim, so the summary shows a snapshot that is seldom renewed.
        self._limits: Limits | None = None
        self._limits_are_old, self._renewed_at = True, -math.inf
        record.controller.watch(tenant.changed, self._tenant_changed)
        record.controller.watch(tenant.status.changed, self._condition_changed)
        record.controller.watch(tenant.status.checked, CHANGES)
        record.controller.watch(quotas.changed, self._quota_changed)
        if classes:
            record.controller.watch(classes.drivers.changed, CHANGES)
            record.controller.watch(classes.changed, self._class_changed)

    def text(self, stored: str) -> str:
        """The summary to store."""
        tenant, limits = self._tenant, self._current_limits()
        offers = [each.offer(tenant.policy) for each in self._catalogs if each.has_been_read]
        # A new leader must not take out the quotas or the webhook's line, only to put them back.
        is_catching_up = limits is None or derive.PROBE in tenant.status.unchecked
        if not offers or (stored and is_catching_up):
            return stored
        available = self._classes.available() if self._classes else None
        text = summary(offers, available, limits or {}, tenant.status.conditions)
        if text == stored or self._conflicts.wait_for(NAME):
            return stored
        if self._record.summary and stored != self._record.summary:
            self._conflicts.count(ABOUT)
        return text

    def catalogue(self) -> str | None:
        """The text that `shareCatalogue` shares. None until the classes and the quotas are known."""
        if self._classes is None or not self._classes.catalog.has_been_read:
            return None
        limits = self._current_limits()
        where = self._tenant.registration.claim_namespaces
        return None if limits is None else shared_catalogue(self._classes.available(), limits, where)

    def _class_changed(self, *_: object) -> list[str]:
        """Only with its own nodes does a tenant's class change the summary without changing a condition."""
        return [CHANGES] if self._tenant.policy.traits.own_nodes else []

    def _tenant_changed(self) -> list[str]:
        self._limits_are_old = True  # its claims may now live elsewhere
        return [CHANGES]

    def _condition_changed(self, _: Type, __: str, ___: Condition | None, new: Condition | None) -> list[str]:
        return [] if new is PENDING else [CHANGES]  # the summary waits until the copies are done

    def _quota_changed(self, namespace: str | None) -> list[str]:
        where = self._tenant.registration.claim_namespaces
        if self._limits_are_old or not where or not (namespace is None or where.may_include(namespace)):
            return []
        self._limits_are_old = True
        return [CHANGES]

    def _current_limits(self) -> Limits | None:
        """None until super has answered."""
        if not self._limits_are_old:
            return self._limits
        if (wait := self._renewed_at + timings.SUMMARY_QUOTA - time.monotonic()) > 0:
            self._record.controller.queue.add_after(CHANGES, wait)
            return self._limits
        where = self._tenant.registration.claim_namespaces if self._classes else None
        limits = None if where and not self._quotas.has_answered else self._quotas.all_limits(where)
        if self._limits is not None and limits != self._limits:
            self._renewed_at = time.monotonic()
        self._limits, self._limits_are_old = limits, False
        return limits
