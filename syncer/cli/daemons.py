"""What the Leases in super show of the daemon: whether it runs, and what it last knew."""

import asyncio
import re
import time
from collections import Counter
from typing import NamedTuple

from syncer.cli.common import unless_forbidden
from syncer.cli.output import warn
from syncer.kube import lease
from syncer.kube.client import Client, Json
from syncer.kube.listing import Collection, read_all
from syncer.rules import objects
from syncer.rules.shards import LEASE, Shard
from syncer.rules.slips import model as slips
from syncer.rules.text import plain
from syncer.runtime import timings
from syncer.status.heartbeat import (
    SHARD,
    TENANTS,
    RunningDaemon,
    lasts,
    lease_name,
    parse_shard,
    processes_on,
)

_OUR_LEASE = re.compile(rf"{LEASE}(-status)?(-\d+)?")
_LONGEST_WAIT = timings.LEASE_DURATION + 5  # the clocks may differ by a few seconds


class Liveness(NamedTuple):
    shard: Shard
    is_running: bool
    last_seen: str | None
    tenants: int | None = None  # None if it cannot read all registrations


async def read_liveness(client: Client, namespace: str) -> list[Liveness]:
    """Whether each shard's statuses are kept. The Lease renewed last says how many shards there are."""
    found = []
    for each in await _read_leases(client, namespace):
        shard = parse_shard(objects.annotations(each).get(SHARD, ""))
        if shard and objects.name_of(each) == lease_name(shard):
            is_running, last_seen = bool(_holder(each, client.now())), objects.dig(each, "spec.renewTime")
            tenants = re.fullmatch(r"\d{1,9}", objects.annotations(each).get(TENANTS, ""))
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


async def daemon_is_running(client: Client, namespace: str) -> bool | None:
    """Whether every shard has a daemon. None if we may not list Leases."""
    if (processes := await unless_forbidden(_read_processes(client, namespace))) is None:
        return None
    if not (shards := {each.shard for each in processes if each.shard}):
        return bool(processes)
    return any(running == count for count, running in Counter(shard.of for shard in shards).items())


async def confirm_running(client: Client, namespace: str) -> RunningDaemon | None:
    """Wait for a renewal, since a daemon that crashed or lost its RBAC could not release its Leases."""
    first = found = await _read_processes(client, namespace)
    if first:
        warn(f"Waiting up to {_LONGEST_WAIT} s to see whether {plain(first[0].name)} still renews its Lease.")
    deadline = time.monotonic() + _LONGEST_WAIT
    while found and set(found) <= set(first) and time.monotonic() < deadline:
        await asyncio.sleep(1)
        found = await _read_processes(client, namespace)
    return next(iter(found), None)


async def _read_processes(client: Client, namespace: str) -> list[RunningDaemon]:
    """Whoever has a live annotation on one of our Leases, or holds one. A process may come up twice."""
    found = []
    for each in await _read_leases(client, namespace):
        if holder := _holder(each, client.now()):
            shard = parse_shard(objects.annotations(each).get(SHARD, ""))
            found.append(RunningDaemon(holder, objects.name_of(each), shard, True, each["spec"]["renewTime"]))
        found += filter(None, processes_on(each, client.now()).values())
    return found


async def _read_leases(client: Client, namespace: str) -> list[Json]:
    found: list[Json] = []
    await read_all(client, Collection("leases", ()), lease.leases(namespace), found.append)
    return [each for each in found if _OUR_LEASE.fullmatch(objects.name_of(each))]


def _holder(found: Json, now: float) -> str | None:
    spec = found.get("spec") or {}
    is_held = lasts(spec.get("renewTime") or "", spec.get("leaseDurationSeconds", 0), now)
    return spec.get("holderIdentity") if is_held else None
