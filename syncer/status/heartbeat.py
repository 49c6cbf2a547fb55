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
from syncer.kube.listing import Collection, read_all
from syncer.rules import objects
from syncer.rules.shards import LEASE, Shard
from syncer.rules.slips import model as slips
from syncer.runtime import timings
from syncer.runtime.controller import Controller, RequeueAfter, Result
from syncer.runtime.retry import retrying

_SHARD, _TENANTS = "class-syncer/shard", "class-syncer/tenants"
_PROCESS = "process.class-syncer/"  # then a random id. The value is "SHARD RENEWED HOST"
_OUR_LEASE = re.compile(rf"{LEASE}(-status)?(-\d+)?")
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
            marks |= {_SHARD: str(self._shard), _TENANTS: "unknown" if count is None else str(count)}
            if (warnings := self._warnings()) not in (None, self._stored_warnings):  # they can be long
                marks[slips.ANNOTATION] = warnings
            spec = {
                "holderIdentity": self._identity,
                "leaseDurationSeconds": timings.HEARTBEAT_DURATION,
                "renewTime": now,
            }
        return {"metadata": {"name": self._name, "annotations": marks}, "spec": spec}

    async def _forget_crashed(self, found: Json) -> None:
        processes = _annotated(found, self._client.now())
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


class Liveness(NamedTuple):
    shard: Shard
    is_running: bool
    last_seen: str | None
    tenants: int | None = None  # None if it cannot read all registrations


async def read_liveness(client: Client, namespace: str) -> list[Liveness]:
    """Whether each shard's statuses are kept. The Lease renewed last says how many shards there are."""
    found = []
    for each in await _read_leases(client, namespace):
        shard = _shard(objects.annotations(each).get(_SHARD, ""))
        if shard and objects.name_of(each) == lease_name(shard):
            is_running, last_seen = bool(_holder(each, client.now())), objects.dig(each, "spec.renewTime")
            tenants = re.fullmatch(r"\d{1,9}", objects.annotations(each).get(_TENANTS, ""))
            found.append(Liveness(shard, is_running, last_seen, int(tenants[0]) if tenants else None))
    count = max(found, key=lambda each: (each.is_running, each.last_seen or "")).shard.of if found else 1
    by_shard = {each.shard: each for each in found}
    shards = (Shard(number, count) for number in range(count))
    return [by_shard.get(shard, Liveness(shard, False, None)) for shard in shards]


async def read_warnings(client: Client, namespace: str) -> slips.Warnings:
    """Empty if the daemon has left none."""
    by_name = {objects.name_of(each): each for each in await _read_leases(client, namespace)}
    first = by_name.get(lease_name(Shard(0, 1)))
    return (first and slips.Warnings.from_annotations(objects.annotations(first))) or slips.Warnings()


async def read_processes(client: Client, namespace: str) -> list[RunningDaemon]:
    """Whoever has a live annotation on one of our Leases, or holds one. A process may come up twice."""
    found = []
    for each in await _read_leases(client, namespace):
        if holder := _holder(each, client.now()):
            shard = _shard(objects.annotations(each).get(_SHARD, ""))
            found.append(RunningDaemon(holder, objects.name_of(each), shard, is_holder=True))
        found += filter(None, _annotated(each, client.now()).values())
    return found


async def _read_leases(client: Client, namespace: str) -> list[Json]:
    found: list[Json] = []
    await read_all(client, Collection("leases", ()), lease.leases(namespace), found.append)
    return [each for each in found if _OUR_LEASE.fullmatch(objects.name_of(each))]


def _holder(found: Json, now: float) -> str | None:
    spec = found.get("spec") or {}
    is_held = _lasts(spec.get("renewTime") or "", spec.get("leaseDurationSeconds", 0), now)
    return spec.get("holderIdentity") if is_held else None


def _annotated(found: Json, now: float) -> dict[str, RunningDaemon | None]:
    """By each process's annotation. None for one that has stopped renewing it."""
    processes = {}
    for key, value in objects.annotations(found).items():
        if key.startswith(_PROCESS):
            shard, renewed, host, *_ = *value.split(" ", 2), "", ""
            process = RunningDaemon(host, objects.name_of(found), _shard(shard), is_holder=False)
            processes[key] = process if _lasts(renewed, timings.HEARTBEAT_DURATION, now) else None
    return processes


def _lasts(renewed: str, seconds: float, now: float) -> bool:
    try:
        return datetime.fromisoformat(renewed).timestamp() + seconds > now
    except ValueError:  # never renewed, or edited by hand
        return False


def _shard(text: str) -> Shard | None:
    parts = re.fullmatch(r"(\d{1,4})/([1-9]\d{0,3})", text)
    return Shard(int(parts[1]), int(parts[2])) if parts else None
