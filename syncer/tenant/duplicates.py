"""Finds the tenants that are one apiserver under several ids, even if their policies agree."""

import contextlib
import heapq
from collections.abc import Iterator

from syncer.rules.status.conditions import Condition, Type
from syncer.tenant.status import Status

SUBJECT = "registration"


class DuplicateTenants:
    """Stored statuses show the tenants of other shards, and those yet to connect after a restart."""

    def __init__(self) -> None:
        self._connected: dict[str, dict[str, Status]] = {}  # by cluster, then by tenant
        self._stored: dict[str, set[str]] = {}  # the tenants, by cluster

    @contextlib.contextmanager
    def connected(self, cluster: str, tenant: str, status: Status) -> Iterator[None]:
        self._connected.setdefault(cluster, {})[tenant] = status
        self._set_conditions(cluster)
        try:
            yield
        finally:
            self._connected[cluster].pop(tenant).set_condition(Type.REGISTERED_ONCE, SUBJECT, None)
            self._set_conditions(cluster)
            if not self._connected[cluster]:
                del self._connected[cluster]

    def set_stored(self, cluster: str, tenant: str, is_connected: bool) -> None:
        """Whether the tenant's status says that it is connected to this cluster."""
        if is_connected == (tenant in self._stored.get(cluster, ())):
            return
        tenants = self._stored.pop(cluster, set())
        (tenants.add if is_connected else tenants.discard)(tenant)
        if tenants:
            self._stored[cluster] = tenants
        self._set_conditions(cluster)

    def _set_conditions(self, cluster: str) -> None:
        """Each names the first of the others, which is the same after a restart."""
        connected = self._connected.get(cluster, {})
        first_two = heapq.nsmallest(2, {*connected, *self._stored.get(cluster, ())})
        for tenant, status in connected.items():
            other = next((each for each in first_two if each != tenant), None)
            status.set_condition(
                Type.REGISTERED_ONCE, SUBJECT, Condition("RegisteredTwice", other) if other else None
            )
