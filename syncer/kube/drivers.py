"""The CSI drivers that run in a tenant with its own nodes.

A kubelet lists in its CSINode each driver that has registered with it. A CSIDriver object does not prove that
one runs. But while no node runs any, as in a tenant that is scaled to zero, it shows which will.
"""

import asyncio
from collections.abc import Callable, Iterable

import structlog
from structlog.typing import FilteringBoundLogger

from syncer.kube.client import Client, Json
from syncer.kube.errors import ApiError, KubeError, OverLimit, parsing
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection, read_all
from syncer.runtime.scheduler import Priority, Scheduler
from syncer.runtime.signals import Signal, Wakeup

_NODES = Collection("CSINode objects", ("/apis/storage.k8s.io/v1/csinodes",), limit=5000)
_INSTALLED = Collection("CSIDriver objects", ("/apis/storage.k8s.io/v1/csidrivers",), limit=5000)
MAX_DRIVERS = 32
_LONGEST_NAME = 63
_PACE = 1.0  # seconds between updates, since each has all of the tenant's classes judged again


def _project(node: Json) -> str:
    """Its drivers' names as one string, which takes half the memory of a tuple."""
    with parsing():
        listed = (node.get("spec") or {}).get("drivers") or ()
        return " ".join(sorted(driver["name"][:_LONGEST_NAME] for driver in listed[: MAX_DRIVERS + 1]))


def _union(nodes: Iterable[str]) -> frozenset[str]:
    names: set[str] = set()
    for node in set(nodes):
        names.update(node.split())
        if len(names) > MAX_DRIVERS:
            raise OverLimit(f"there are more CSI drivers than the limit of {MAX_DRIVERS}")
    return frozenset(names)


class Drivers:
    def __init__(
        self,
        client: Client,
        copy_label: str,
        log: FilteringBoundLogger | None = None,
        scheduler: Scheduler | None = None,
    ) -> None:
        """A CSIDriver object with `copy_label` is our copy of super's, and does not count."""
        self._copy_label = copy_label
        self.names: frozenset[str] | None = None  # None while unknown, and in a tenant on super's nodes
        self.idle: frozenset[str] = frozenset()  # the tenant's own CSIDriver objects, while `names` is empty
        self.changed: Signal[[]] = Signal()  # `names`, `idle` or `is_pending`
        self.is_pending = False  # the first list is under way
        self._client, self._log, self._scheduler = client, log or structlog.get_logger(), scheduler
        self._has_warned = False

    async def run(self, has_own_nodes: Callable[[], bool], policy_changed: Signal[[]]) -> None:
        while True:
            await policy_changed.until(has_own_nodes)
            self.is_pending, wakeup = True, Wakeup()
            nodes = self._informer(_NODES, _project, wakeup)
            installed = self._informer(_INSTALLED, self._own_name, wakeup)
            with policy_changed.connected(wakeup.set):
                async with asyncio.TaskGroup() as tasks:
                    watching = [tasks.create_task(each.run()) for each in (nodes, installed)]
                    while has_own_nodes():
                        if nodes.has_answered and installed.has_answered:
                            self._set(self._names_in(nodes), installed.items)
                            await asyncio.sleep(_PACE)
                        await wakeup.wait()
                    for task in watching:
                        task.cancel()
            self._set(None)

    def _informer(
        self, collection: Collection, project: Callable[[Json], str | None], wakeup: Wakeup
    ) -> Informer[str]:
        return Informer(
            self._client,
            collection,
            project,
            wakeup.set,
            wakeup.set,
            log=self._log,
            scheduler=self._scheduler,
            priority=Priority.HIGH,
        )

    async def list_once(self) -> None:
        try:
            self._set(*await self.read())
        except KubeError as error:
            self._warn(error)

    async def read(self) -> tuple[frozenset[str], frozenset[str]]:
        """`names` and `idle` from the server, and not from the watch."""
        if running := _union(await self._list(_NODES, _project)):
            return running, frozenset()
        try:
            return running, frozenset(await self._list(_INSTALLED, self._own_name))
        except ApiError as error:
            if error.status not in (403, 404):  # the permission is optional
                raise
            return running, frozenset()

    async def _list(self, collection: Collection, project: Callable[[Json], str | None]) -> list[str]:
        found: list[str | None] = []
        await read_all(self._client, collection, collection.paths[0], lambda obj: found.append(project(obj)))
        return list(filter(None, found))

    def _own_name(self, driver: Json) -> str | None:
        with parsing():
            metadata = driver["metadata"]
            return None if self._copy_label in (metadata.get("labels") or ()) else str(metadata["name"])

    def _names_in(self, informer: Informer[str]) -> frozenset[str] | None:
        """Through an outage, the last list still counts. Every delete that rests on it calls `read`."""
        error = informer.error
        is_lasting = isinstance(error, OverLimit) or (isinstance(error, KubeError) and error.status == 403)
        if informer.was_listed and not is_lasting:
            try:
                return _union(informer.items.values())
            except OverLimit as too_many:
                error = too_many
        self._warn(error)
        return None

    def _warn(self, error: Exception | None) -> None:
        if not self._has_warned:
            self._has_warned = True
            what = "cannot tell which storage drivers run in the tenant; its own classes stay meanwhile"
            self._log.warning(what, error=str(error))

    def _set(self, names: frozenset[str] | None, installed: Iterable[str] = ()) -> None:
        idle = frozenset(installed if names == frozenset() else ())
        if self.is_pending or (names, idle) != (self.names, self.idle):
            self.is_pending, self.names, self.idle = False, names, idle
            self.changed.fire()
