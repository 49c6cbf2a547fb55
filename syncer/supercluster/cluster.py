"""Everything that is read from super, started together."""

import asyncio

from syncer.kube.client import Client
from syncer.rules.kinds import KINDS
from syncer.settings import Settings
from syncer.supercluster.catalog import Catalog
from syncer.supercluster.identity import SuperIdentity
from syncer.supercluster.reads import Watches
from syncer.supercluster.roster import Roster


class Super:
    def __init__(
        self,
        client: Client,
        settings: Settings,
        namespace: str,
        tasks: asyncio.TaskGroup,
        *,
        once: bool = False,
    ) -> None:
        self.client = client
        self.watches = Watches(client, tasks, once=once)
        self.catalogs = [Catalog(KINDS[name], self.watches, settings) for name in settings.kinds]
        self.classes = next((catalog for catalog in self.catalogs if catalog.kind.is_storage_class), None)
        self.roster = Roster(self.watches, settings, namespace)
        self.identity = SuperIdentity(client)
        tasks.create_task(self.roster.controller.run())
        tasks.create_task(self.identity.live.controller.run())
        for catalog in self.catalogs:
            tasks.create_task(catalog.controller.run())
            tasks.create_task(catalog.live.controller.run())

    def update_settings(self, settings: Settings) -> None:
        """A change of `sources` or `kinds` takes a restart."""
        for catalog in self.catalogs:
            catalog.update_settings(settings)
        self.roster.update_settings(settings)

    @property
    def has_been_read(self) -> bool:
        return self.roster.settled.is_set() and (self.classes or self.catalogs[0]).has_been_read

    async def first_answers(self) -> None:
        """Wait until every informer has listed or failed, so that nothing is decided on partial data."""
        await self.roster.settled.wait()
        for catalog in self.catalogs:
            await catalog.until_answered()
