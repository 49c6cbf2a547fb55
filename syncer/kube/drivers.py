"""The CSI drivers that run in a tenant with its own nodes.

A kubelet lists in its CSINode each driver that has registered with it. A CSIDriver object proves nothing:
it may be our own copy.
"""

import asyncio
from collections.abc import Callable, Iterable

import structlog
from structlog.typing import FilteringBoundLogger

from syncer.kube.client import Client, Json
from syncer.kube.errors import KubeError, OverLimit, parsing
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection, read_all
from syncer.runtime.scheduler import Priority, Scheduler
from syncer.runtime.signals import Signal, Wakeup

_PATH = "/apis/storage.k8s.io/v1/csinodes"
_NODES = Collection("CSINode objects", (_PATH,), limit=5000)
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
        self, client: Client, log: FilteringBoundLogger | None = None, scheduler: Scheduler | None = None
    ) -> None:
        self.names: frozenset[str] | None = None  # None while unknown, and in a tenant on super's nodes
        self.changed: Signal[[]] = Signal()  # `names` or `is_pending`
        self.is_pending = False  # the first list is under way
        self._client, self._log, self._scheduler = client, log or structlog.get_logger(), scheduler
        self._has_warned = False

    async def run(self, has_own_nodes: Callable[[], bool], policy_changed: Signal[[]]) -> None:
        while True:
            await policy_changed.until(has_own_nodes)
            self.is_pending, wakeup = True, Wakeup()
            informer = Informer(
                self._client,
                _NODES,
                _project,
                wakeup.set,
                wakeup.set,
                log=self._log,
                scheduler=self._scheduler,
                priority=Priority.HIGH,
            )
            with policy_changed.connected(wakeup.set):
                async with asyncio.TaskGroup() as tasks:
                    watching = tasks.create_task(informer.run())
                    while has_own_nodes():
                        if informer.has_answered:
                            self._set(self._names_in(informer))
                            await asyncio.sleep(_PACE)
                        await wakeup.wait()
                    watching.cancel()
            self._set(None)

    async def list_once(self) -> None:
        informer = Informer(self._client, _NODES, _project)
        await informer.list_once()
        self._set(self._names_in(informer))

    async def read(self) -> frozenset[str]:
        """From the server, and not from the watch."""
        nodes: list[str] = []
        await read_all(self._client, _NODES, _PATH, lambda node: nodes.append(_project(node)))
        return _union(nodes)

    def _names_in(self, informer: Informer[str]) -> frozenset[str] | None:
        """Through an outage, the last list still counts. Every delete that rests on it calls `read`."""
        error = informer.error
        is_lasting = isinstance(error, OverLimit) or (isinstance(error, KubeError) and error.status == 403)
        if informer.was_listed and not is_lasting:
            try:
                return _union(informer.items.values())
            except OverLimit as too_many:
                error = too_many
        if not self._has_warned:
            self._has_warned = True
            what = "cannot tell which storage drivers run in the tenant; its own classes stay meanwhile"
            self._log.warning(what, error=str(error))
        return None

    def _set(self, names: frozenset[str] | None) -> None:
        if self.is_pending or names != self.names:
            self.is_pending, self.names = False, names
            self.changed.fire()
