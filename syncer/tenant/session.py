"""The wiring of one connected tenant: what every replica runs there, and what only the leader does."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from syncer.rules.available import AvailableClasses
from syncer.rules.status.conditions import PENDING, STARTING, Type
from syncer.runtime.leadership import Leadership
from syncer.runtime.scheduler import Scheduler
from syncer.runtime.tasks import forever
from syncer.supercluster.catalog import Catalog
from syncer.supercluster.counterparts import Counterparts
from syncer.supercluster.identity import SuperIdentity
from syncer.supercluster.quotas import Quotas
from syncer.supercluster.reporter import Reporter
from syncer.supercluster.warnings import WarningController
from syncer.supercluster.withdrawals import Withdrawals
from syncer.tenant import duplicates, webhook
from syncer.tenant.admission import AdmissionHandler
from syncer.tenant.archive import Archive
from syncer.tenant.cache import Cache
from syncer.tenant.claims.controller import ClaimController
from syncer.tenant.claims.refusals import RefusalController
from syncer.tenant.conflicts import ConflictBackoff
from syncer.tenant.context import Tenant
from syncer.tenant.copies.controller import CopyController
from syncer.tenant.copies.withdrawal import WithdrawalTracker
from syncer.tenant.copies.writer import CopyWriter
from syncer.tenant.removal import RemovalController
from syncer.tenant.reporting import catalogue
from syncer.tenant.reporting.events import OperatorEvents, TenantEvents
from syncer.tenant.reporting.record import Record
from syncer.tenant.reporting.summary import Summary


@dataclass(frozen=True)
class Dependencies:
    """What the fleet's tenants share. A controller is given only the parts that it needs."""

    catalogs: Sequence[Catalog]
    identity: SuperIdentity
    counterparts: Counterparts
    quotas: Quotas
    reporter: Reporter
    warnings: WarningController
    withdrawals: Withdrawals
    leadership: Leadership
    scheduler: Scheduler
    duplicates: duplicates.DuplicateTenants
    webhook: webhook.WebhookAddress | None
    resync_interval: Callable[[], float]


class Session:
    def __init__(self, tenant: Tenant, operator: OperatorEvents, shared: Dependencies) -> None:
        self.tenant, self._operator, self._shared = tenant, operator, shared
        self._connected_at = time.monotonic()
        self._record = Record(tenant, shared.resync_interval)
        self.events = TenantEvents(tenant, self._record)
        self.classes = next(
            (self._new_cache(each) for each in shared.catalogs if each.kind.is_storage_class), None
        )
        self.admission: AdmissionHandler | None = None
        self.refusals: RefusalController | None = None
        if self.classes:
            self.admission = AdmissionHandler(tenant, self.classes, self.events, operator, shared.quotas)
            if shared.webhook and tenant.registration.claim_scope:
                self.refusals = RefusalController(tenant, self.classes)
        conflicts = self._new_conflicts(self.classes or self._new_cache(shared.catalogs[0]))
        self._summary = Summary(tenant, self._record, shared.catalogs, self.classes, conflicts, shared.quotas)

    @property
    def available(self) -> AvailableClasses | None:
        """None while the tenant's classes or super's are unknown."""
        classes = self.classes
        return (
            classes.available()
            if classes and classes.catalog.is_ready and classes.informer.is_readable
            else None
        )

    @property
    def has_webhook(self) -> bool:
        return bool(self.classes and self._shared.webhook)

    async def run(self) -> None:
        """Every replica watches the classes, answers admission and records its refusals."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.events.run())
            tasks.create_task(self._record.controller.run())
            if self.classes:
                tasks.create_task(self._watch(self.classes))
            if self.refusals:
                tasks.create_task(self.refusals.controller.run())
            await self._shared.leadership.during(self._lead)

    async def _lead(self) -> None:
        status, archive = self.tenant.status, Archive(self.tenant.client)
        try:
            async with asyncio.TaskGroup() as tasks:
                if self.classes:  # nothing is written until their uids have been compared with super's
                    await self.classes.catalog.until_ready()
                    await self.classes.until_readable()
                    self._start_class_controllers(self.classes, archive, tasks)
                if not self.has_webhook:
                    tasks.create_task(webhook.remove_leftover(self.tenant))
                for catalog in self._shared.catalogs:
                    status.set_condition(Type.RECONCILED, catalog.kind.name, PENDING)
                    tasks.create_task(self._keep_copies(catalog, archive, tasks))
                with self._record.summarizing(self._summary.text):
                    status.end_check(STARTING)
                    await forever()
        finally:  # what the leader's controllers found is no longer kept up to date
            watched = _watch_subject(self.classes) if self.classes else ""
            status.begin_check(STARTING)
            status.clear(but={STARTING, duplicates.SUBJECT, watched})

    def _start_class_controllers(self, classes: Cache, archive: Archive, tasks: asyncio.TaskGroup) -> None:
        tenant, shared, record = self.tenant, self._shared, self._record
        conflicts = self._new_conflicts(classes, free_rounds=3)
        tasks.create_task(ClaimController(tenant, classes, record, shared.counterparts, shared.quotas).run())
        tasks.create_task(RemovalController(tenant, classes, archive, self.events, record, conflicts).run())
        tasks.create_task(self._share_catalogue(classes))
        tasks.create_task(
            shared.warnings.follow_classes(tenant.registration.id, classes.observed, classes.changed)
        )
        if address := shared.webhook:
            conflicts, interval = self._new_conflicts(classes), shared.resync_interval
            tasks.create_task(webhook.WebhookController(tenant, address, classes, conflicts, interval).run())

    async def _share_catalogue(self, classes: Cache) -> None:
        tenant, record, interval = self.tenant, self._record, self._shared.resync_interval
        await catalogue.until_needed(tenant, record)
        conflicts = self._new_conflicts(classes)
        await catalogue.CatalogueController(
            tenant, record, self._summary.catalogue, conflicts, interval
        ).run()

    async def _keep_copies(self, catalog: Catalog, archive: Archive, tasks: asyncio.TaskGroup) -> None:
        if self.classes and catalog is self.classes.catalog:
            cache = self.classes
        else:
            await catalog.status_changed.until(lambda: catalog.has_been_read)
            if not catalog.is_ready:  # a kind that super does not serve costs a tenant nothing
                self.tenant.status.set_condition(Type.RECONCILED, catalog.kind.name, None)
                await catalog.until_ready()
            tasks.create_task(self._watch(cache := self._new_cache(catalog)))
        writer = CopyWriter(self.tenant, cache, archive, self.events, self._new_conflicts(cache))
        withdrawal = WithdrawalTracker(self.tenant, cache, self._shared.withdrawals, self._connected_at)
        await CopyController(self.tenant, cache, writer, withdrawal).run()

    async def _watch(self, cache: Cache) -> None:
        informer = cache.informer

        def report() -> None:
            self.tenant.status.set_error(
                _watch_subject(cache), None if cache.is_unsupported else informer.error
            )

        def retry_now() -> None:
            if informer.error:
                informer.relist()

        with cache.status_changed.connected(report), self.tenant.changed.connected(retry_now):
            await cache.run(self.tenant.changed)

    def _new_cache(self, catalog: Catalog) -> Cache:
        tenant = self.tenant
        return Cache(tenant.client, catalog, lambda: tenant.policy, tenant.log, tenant.scheduler)

    def _new_conflicts(self, cache: Cache, free_rounds: int = 5) -> ConflictBackoff:
        return ConflictBackoff(self.tenant, cache, self.events, self._operator, free_rounds)


def _watch_subject(cache: Cache) -> str:
    return f"watch of {cache.kind.plural}"
