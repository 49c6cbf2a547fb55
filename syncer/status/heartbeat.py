"""A Lease for each shard that says which processes run, and whether its TenantStatus objects are kept up.

Every process, leader or not, renews an annotation of its own on it. Only the one that keeps the statuses
holds it. The objects cannot say so, since they are written only on change. Nor can the leader's Lease: a
daemon may run without one, or hold one and be unable to write statuses.

Times are by super's clock, which the daemon and the commands have in common.
"""

import asyncio
import contextlib
import re
import secrets
import socket
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

import structlog

from syncer.kube import lease
from syncer.kube.client import Client, Json
from syncer.kube.errors import ApiError
from syncer.rules import objects
from syncer.rules.shards import LEASE, Shard
from syncer.rules.slips import model as slips
from syncer.runtime import timings
from syncer.runtime.controller import Controller, RequeueAfter, Result
from syncer.runtime.retry import retrying

SHARD, TENANTS = "class-syncer/shard", "class-syncer/tenants"
_PROCESS = "process.class-syncer/"  # then a random id. The value is "SHARD RENEWED HOST"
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
        warnings: Callable[[], str | None],
    ) -> None:
        """`is_alive()` is whether this process keeps the statuses.

        `count_tenants()` is None while some registrations cannot be read. `warnings()` is the annotation
        that lists the slips, or None to leave that as it is.
        """
        self._client, self._leases, self._shard = client, lease.leases(namespace), shard
        self._is_alive, self._count_tenants = is_alive, count_tenants
        self._warnings = warnings
        self._stored_warnings: str | None = None
        self._name = lease_name(shard)
        id_ = secrets.token_hex(4)
        self._annotation, self._identity = _PROCESS + id_, f"{socket.gethostname()}_{id_}"
        self._writing = asyncio.Lock()  # so that no renewal lands after the release
        self._has_written = self._is_released = False
        self.controller = Controller(
            "heartbeat",
            self._renew,
            log,
            backoff=timings.Backoff(timings.REQUEUE.first, timings.HEARTBEAT_EVERY),
            failure_message="cannot renew the status Lease; `syncer status` will say that no daemon "
            "is running, and `syncer uninstall` may not notice this one",
        )
        self.renew_now()

    def renew_now(self) -> None:
        self.controller.queue.add(self._name)

    def renew_soon(self) -> None:
        self.controller.queue.add_after(self._name, timings.STATUS_DELAY / 2)

    async def release(self) -> None:
        """If this fails, what we wrote runs out by itself."""
        self._is_released = True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timings.RELEASE_TIMEOUT), self._writing:
                if self._has_written:
                    await retrying(log, "heartbeat", backoff=timings.REQUEUE)(self._leave)

    async def _leave(self) -> None:
        left = await self._patch({"metadata": {"annotations": {self._annotation: None}}})
        if objects.dig(left, "spec.holderIdentity") == self._identity:
            version = left["metadata"]["resourceVersion"]
            await self._patch({"metadata": {"resourceVersion": version}, "spec": {"holderIdentity": ""}})

    async def _renew(self, name: str) -> Result:
        async with self._writing:
            if self._is_released:
                return None
            body = self._renewal()
            try:
                written = await self._patch(body)
            except ApiError as error:
                if not error.is_not_found(name):
                    raise
                written = await self._client.create(self._leases, body)
            self._has_written, self._stored_warnings = (
                True,
                objects.annotations(written).get(slips.ANNOTATION),
            )
            await self._forget_crashed(written)
        return RequeueAfter(timings.HEARTBEAT_EVERY)

    def _renewal(self) -> Json:
        now = datetime.fromtimestamp(self._client.now(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        marks: Json = {self._annotation: f"{self._shard} {now} {socket.gethostname()}"}
        spec: Json = {}
        if self._is_alive():
            count = self._count_tenants()
            marks |= {SHARD: str(self._shard), TENANTS: "unknown" if count is None else str(count)}
            if (warnings := self._warnings()) not in (None, self._stored_warnings):  # they can be long
                marks[slips.ANNOTATION] = warnings
            spec = {
                "holderIdentity": self._identity,
                "leaseDurationSeconds": timings.HEARTBEAT_DURATION,
                "renewTime": now,
            }
        return {"metadata": {"name": self._name, "annotations": marks}, "spec": spec}

    async def _forget_crashed(self, found: Json) -> None:
        processes = processes_on(found, self._client.now())
        if crashed := {key: None for key, process in processes.items() if process is None}:
            version = found["metadata"]["resourceVersion"]
            await self._patch({"metadata": {"resourceVersion": version, "annotations": crashed}})

    async def _patch(self, changes: Json) -> Json:
        return await self._client.patch(self._leases, self._name, changes)


class RunningDaemon(NamedTuple):
    name: str
    lease: str  # the one that shows it
    shard: Shard | None  # a leader's Lease does not say
    is_holder: bool
    renewed: str


def processes_on(found: Json, now: float) -> dict[str, RunningDaemon | None]:
    """By each process's annotation. None for one that has stopped renewing it."""
    processes = {}
    for key, value in objects.annotations(found).items():
        if key.startswith(_PROCESS):
            shard, renewed, host, *_ = *value.split(" ", 2), "", ""
            process = RunningDaemon(host, objects.name_of(found), parse_shard(shard), False, renewed)
            processes[key] = process if lasts(renewed, timings.HEARTBEAT_DURATION, now) else None
    return processes


def lasts(renewed: str, seconds: float, now: float) -> bool:
    try:
        return datetime.fromisoformat(renewed).timestamp() + seconds > now
    except ValueError:  # never renewed, or edited by hand
        return False


def parse_shard(text: str) -> Shard | None:
    parts = re.fullmatch(r"(\d{1,4})/([1-9]\d{0,3})", text)
    return Shard(int(parts[1]), int(parts[2])) if parts else None
