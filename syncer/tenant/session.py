"""Everything that runs for a tenant while we can talk to it."""

import asyncio

from syncer.kube.throttle import Urgency
from syncer.rules.kinds import STORAGE_CLASS
from syncer.source.catalog import Catalog
from syncer.tenant import webhook
from syncer.tenant.claims import ClaimExplainer
from syncer.tenant.collect import Collector
from syncer.tenant.context import Context
from syncer.tenant.gate import Gate
from syncer.tenant.journal import Journal
from syncer.tenant.summary import Summary
from syncer.tenant.sync import Sync
from syncer.tenant.view import View


class Session:
    """Every replica watches classes and answers admission. The leader also syncs, collects and explains."""

    def __init__(self, context: Context) -> None:
        self.context, self.journal = context, Journal(context)
        in_super = context.shared.super
        self._views = {
            catalog: View(context.client, catalog.kind, context.shared.cadence_of_copies)
            for catalog in in_super.catalogs
        }
        self._classes = in_super.classes
        self.gate: Gate | None = None
        if self._classes:
            self.gate = Gate(context, self.journal, self._classes, self._views[self._classes])
        self._wants_webhook = bool(self._classes and context.shared.webhook)
        self._syncs: dict[Catalog, Sync] = {}
        self._keeper: webhook.WebhookKeeper | None = None
        self._summary: Summary | None = None

    @property
    def is_synced(self) -> bool:
        def kind_is_synced(catalog: Catalog, view: View) -> bool:
            if catalog.informer.is_absent or (view.informer.is_absent and view.kind is not STORAGE_CLASS):
                return True
            return view.informer.is_current and catalog in self._syncs and self._syncs[catalog].queue.is_idle

        return (
            all(kind_is_synced(catalog, view) for catalog, view in self._views.items())
            and (not self._wants_webhook or (self._keeper is not None and self._keeper.has_tried))
            and self.journal.record.was_tried
        )

    @property
    def webhook_reachable(self) -> bool | None:
        return self._summary.webhook_reachable if self._keeper and self._summary else None

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            self.journal.start(tasks)
            if self._classes:
                tasks.create_task(self._watch(self._classes))
            await self.context.shared.leadership.during(self._lead)

    async def _lead(self) -> None:
        context, journal, classes = self.context, self.journal, self._classes
        summary = self._summary = Summary(context, journal, self._views[classes] if classes else None)
        try:
            async with asyncio.TaskGroup() as tasks:
                for catalog in self._views:
                    tasks.create_task(self._sync(catalog, tasks))
                if classes:
                    await self._views[classes].once_answered()
                tasks.create_task(summary.run())
                if classes and (address := context.shared.webhook):
                    self._keeper = webhook.WebhookKeeper(context, journal, classes, address, summary)
                    tasks.create_task(self._keeper.run())
                else:
                    tasks.create_task(webhook.remove_leftover(context))
                if classes:
                    await self._start_the_rest(classes, summary, tasks)
        finally:
            self._syncs, self._keeper, self._summary = {}, None, None
            journal.outbox.drop_lasting()

    async def _start_the_rest(self, classes: Catalog, summary: Summary, tasks: asyncio.TaskGroup) -> None:
        context, view = self.context, self._views[classes]
        await classes.once_listed()
        await context.shared.throttle.let_pass(Urgency.BACKGROUND)  # every tenant's copies come first
        explainer = ClaimExplainer(context, classes, view, summary)
        tasks.create_task(Collector(context, self.journal, classes, view).run())
        # A watch keeps the connection that it finds. A read after it opens one for the next write.
        read = self.journal.record.patrol_now
        with view.informer.watch_began.connected(read), explainer.informer.watch_began.connected(read):
            await explainer.run()

    async def _sync(self, catalog: Catalog, tasks: asyncio.TaskGroup) -> None:
        await catalog.once_listed()  # a kind that super does not serve costs a tenant nothing
        if catalog is not self._classes:
            tasks.create_task(self._watch(catalog))
        sync = self._syncs[catalog] = Sync(self.context, self.journal, catalog, self._views[catalog])
        await sync.run()

    async def _watch(self, catalog: Catalog) -> None:
        view, health = self._views[catalog], self.context.health
        informer = view.informer

        def report() -> None:
            quiet = informer.is_absent and view.kind is not STORAGE_CLASS
            health.note(view.kind.name, None if quiet else informer.error)

        def retry() -> None:
            if informer.error:
                informer.relist()

        with view.status_changed.connected(report), self.context.changed.connected(retry):
            await informer.run()
