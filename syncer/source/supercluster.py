"""Everything that is read from super, started together."""

import asyncio
import contextlib
import itertools

from syncer.kube.client import Client
from syncer.kube.errors import ApiError, KubeError, Unusable
from syncer.kube.pacing import reconnect_delay
from syncer.rules.kinds import KINDS, STORAGE_CLASS
from syncer.settings import Settings
from syncer.source.catalog import Catalog
from syncer.source.platforms.base import Registration
from syncer.source.roster import Roster
from syncer.source.watches import Watches


async def _cluster_uid(client: Client) -> str | None:
    """The uid of kube-system identifies a cluster, whatever address it is reached by. None if forbidden."""
    try:
        namespace = await client.get("/api/v1/namespaces", "kube-system")
    except ApiError as error:
        if error.status == 403:
            return None
        raise
    return str(namespace["metadata"].get("uid")) if namespace else ""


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
        self.classes = next((catalog for catalog in self.catalogs if catalog.kind is STORAGE_CLASS), None)
        self.roster = Roster(self.watches, settings, namespace)
        self._uid: str | None = None
        tasks.create_task(self.roster.run())
        for catalog in self.catalogs:
            tasks.create_task(catalog.live.run())

    @property
    def has_been_read(self) -> bool:
        return self.roster.settled.is_set() and (self.classes or self.catalogs[0]).has_been_read

    async def first_answers(self) -> None:
        """Wait until every informer has been heard from, so that nothing is decided on half a view."""
        await self.roster.settled.wait()
        for catalog in self.catalogs:
            await catalog.once_answered()

    async def identify(self) -> None:
        for failures in itertools.count(1):
            try:
                self._uid = await _cluster_uid(self.client)
                return
            except KubeError:  # the informers tell the operator
                await asyncio.sleep(reconnect_delay(failures))

    async def refuse_itself(self, tenant: Client, registration: Registration) -> str | None:
        """Raise unless this is shown to be another cluster: in super, we would collect the real classes.

        Returns the cluster's uid, if it can be read.
        """
        uid = await _cluster_uid(tenant)
        if self._uid is None:  # the permission may have come since
            with contextlib.suppress(KubeError):
                self._uid = await _cluster_uid(self.client)
        if tenant.endpoint.server == self.client.endpoint.server:
            is_super = True
        elif uid is not None and self._uid is not None:
            is_super = uid == self._uid
        else:
            collection, _, name = registration.path.rpartition("/")
            try:
                twin = await tenant.get(collection, name)
            except ApiError as error:
                if error.status != 403:
                    raise
                where = "the tenant" if uid is None else "super"
                lacking = f"User cannot get namespace kube-system in {where}, which tells a tenant from super"
                raise ApiError(403, f"it is forbidden: {lacking}") from None
            is_super = twin is not None and twin["metadata"].get("uid") == registration.about["uid"]
        if is_super:
            raise Unusable("its kubeconfig points at the super cluster itself")
        return uid
