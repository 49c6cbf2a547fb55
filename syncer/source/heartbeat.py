"""A Lease for each shard that says that its TenantStatus objects are being kept up to date.

The objects cannot say so, since they are written only on change. Nor can the leader's Lease: a daemon
may run without one, or hold one and be unable to write statuses.
"""

import asyncio
import contextlib
import re
import socket
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

import structlog

from syncer.kube import lease
from syncer.kube.client import Client, Json
from syncer.kube.errors import ApiError, KubeError
from syncer.kube.listing import Collection, read_all
from syncer.rules import objects
from syncer.rules.shards import LEASE, Shard
from syncer.runtime import timings
from syncer.runtime.controller import Controller, Failure, RequeueAfter, Result

_SHARD, _TENANTS = "class-syncer/shard", "class-syncer/tenants"
_LOGGED_AFTER = 3  # failures in a row
log = structlog.get_logger()


def lease_name(shard: Shard) -> str:
    return shard.lease.replace(LEASE, f"{LEASE}-status")


class Heartbeat:
    def __init__(
        self,
        client: Client,
        namespace: str,
        shard: Shard,
        is_alive: Callable[[], bool],
        count_tenants: Callable[[], int | None],
    ) -> None:
        """`count_tenants()` is None while some registrations cannot be read."""
        self._client, self._leases, self._shard = client, lease.leases(namespace), shard
        self._is_alive, self._count_tenants = is_alive, count_tenants
        self._name = lease_name(shard)
        self._version = ""  # of our last write
        backoff = timings.Backoff(timings.REQUEUE.first, timings.HEARTBEAT_EVERY)
        self.controller = Controller(
            "heartbeat", self._renew, log, backoff=backoff, on_result=self._on_result
        )
        self.renew_now()

    def renew_now(self) -> None:
        self.controller.queue.add(self._name)

    def renew_soon(self) -> None:
        self.controller.queue.add_after(self._name, timings.STATUS_DELAY / 2)

    async def release(self) -> None:
        """Unless another process has renewed it since. If this fails, the Lease runs out by itself."""
        if self._version:
            changes = {"metadata": {"resourceVersion": self._version}, "spec": {"holderIdentity": ""}}
            with contextlib.suppress(KubeError, TimeoutError):
                async with asyncio.timeout(timings.RELEASE_TIMEOUT):
                    await self._client.patch(self._leases, self._name, changes)

    async def _renew(self, name: str) -> Result:
        if self._is_alive():
            count = self._count_tenants()
            marks = {_SHARD: str(self._shard), _TENANTS: "unknown" if count is None else str(count)}
            body = {
                "metadata": {"name": name, "annotations": marks},
                "spec": {
                    "holderIdentity": socket.gethostname(),
                    "leaseDurationSeconds": timings.HEARTBEAT_DURATION,
                    "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
                },
            }
            try:
                written = await self._client.patch(self._leases, name, body)
            except ApiError as error:
                if not error.is_not_found(name):
                    raise
                written = await self._client.create(self._leases, body)
            self._version = written["metadata"]["resourceVersion"]
        return RequeueAfter(timings.HEARTBEAT_EVERY)

    def _on_result(self, name: str, failure: Failure | None) -> None:
        if failure and failure.in_a_row == _LOGGED_AFTER:
            what = "cannot renew the status Lease; `syncer status` will say that no daemon is running"
            log.warning(what, lease=name, error=str(failure.error))


class Liveness(NamedTuple):
    shard: Shard
    is_running: bool
    last_seen: str | None
    tenants: int | None = None  # None if it cannot read all registrations


async def read_liveness(client: Client, namespace: str) -> list[Liveness]:
    """One for each shard. The Lease that was renewed last says how many shards there are."""
    leases: list[Json] = []
    await read_all(client, Collection("leases", ()), lease.leases(namespace), leases.append)
    found = []
    for each in leases:
        parts = re.fullmatch(r"(\d{1,4})/([1-9]\d{0,3})", objects.annotations(each).get(_SHARD, ""))
        if parts and objects.name_of(each) == lease_name(shard := Shard(int(parts[1]), int(parts[2]))):
            is_running, last_seen = bool(lease.live_holder(each)), objects.dig(each, "spec.renewTime")
            tenants = re.fullmatch(r"\d{1,9}", objects.annotations(each).get(_TENANTS, ""))
            found.append(Liveness(shard, is_running, last_seen, int(tenants[0]) if tenants else None))
    count = max(found, key=lambda each: (each.is_running, each.last_seen or "")).shard.of if found else 1
    by_shard = {each.shard: each for each in found}
    shards = (Shard(number, count) for number in range(count))
    return [by_shard.get(shard, Liveness(shard, False, None)) for shard in shards]
