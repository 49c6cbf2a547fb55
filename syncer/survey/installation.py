"""What super shows of the daemon itself: its settings, and whether it runs."""

import asyncio
import re
import time
from pathlib import Path
from typing import NamedTuple

from syncer import settings
from syncer.kube import lease
from syncer.kube.client import Client, Json, core
from syncer.kube.errors import ApiError, KubeError, Unusable
from syncer.kube.listing import Collection, read_all
from syncer.rules.kinds import KINDS
from syncer.rules.shards import LEASE
from syncer.rules.tenant_status import object_name
from syncer.runtime import timings
from syncer.settings import Settings, SettingsFile
from syncer.source import heartbeat, statuses
from syncer.source.platforms import PLATFORMS

# Where the chart keeps the settings, and where its pods see them.
CONFIG_MAP, KEY = "class-syncer-settings", "settings.yaml"
MOUNTED = Path("/etc/class-syncer") / KEY
_OUR_LEASE = re.compile(rf"{LEASE}(-status)?(-\d+)?")


class Chosen(NamedTuple):
    settings: Settings
    origin: str  # for people


async def choose_settings(client: Client, namespace: str, given: SettingsFile | None) -> Chosen:
    """The given file, else the installed settings, else the defaults. Raises SettingsError if invalid."""
    if given:
        return _from_file(given)
    origin = f"ConfigMap {namespace}/{CONFIG_MAP}"
    try:
        found = await client.get(core("configmaps", namespace), CONFIG_MAP)
    except KubeError as error:
        if error.status != 403:
            raise Unusable(f"cannot read {origin} in the super cluster: {error}") from None
        if MOUNTED.is_file():  # the daemon's own account has no need to read its ConfigMap
            return _from_file(settings.load(MOUNTED, KINDS, PLATFORMS))
        return Chosen(Settings(), f"the defaults (no --config, and no permission to read {origin})")
    if found is None or (text := (found.get("data") or {}).get(KEY)) is None:
        return Chosen(Settings(), f"the defaults (no --config, and no {origin} with the key {KEY})")
    parsed = settings.parse(text.encode(), origin, KINDS, PLATFORMS)
    return Chosen(parsed, origin) if parsed else Chosen(Settings(), f"the defaults ({origin} is empty)")


def _from_file(file: SettingsFile) -> Chosen:
    return Chosen(file.settings, f"the defaults ({file.path} is empty)" if file.is_empty else str(file.path))


async def lease_holders(client: Client, namespace: str) -> dict[str, str]:
    """Each shard's leader, by the names of its Leases. One without --leader-elect holds the status Lease."""
    leases: list[Json] = []
    await read_all(client, Collection("leases", ()), lease.leases(namespace), leases.append)
    holders = {found["metadata"]["name"]: lease.live_holder(found) for found in leases}
    return {name: who for name, who in holders.items() if who and _OUR_LEASE.fullmatch(name)}


async def is_running(client: Client, namespace: str) -> bool | None:
    """Whether every shard has a daemon. None if we may read no Lease."""
    try:
        shards = await heartbeat.read_liveness(client, namespace)
    except ApiError as error:
        if error.status != 403:
            raise
        shards = []
    if any(each.is_running for each in shards):
        return all(each.is_running for each in shards)
    try:  # a daemon that keeps no statuses has only this one
        leader = await client.get(lease.leases(namespace), LEASE)
    except ApiError as error:
        if error.status != 403:
            raise
        return None
    return bool(leader and lease.live_holder(leader))


async def becomes_paused(client: Client, namespace: str, tenant: str) -> bool:
    """Wait for its TenantStatus to say so. Without a daemon that keeps one, there is nothing to wait for."""
    [path] = statuses.collection(namespace).paths
    deadline = time.monotonic() + timings.PAUSE_PATIENCE
    try:
        shards = await heartbeat.read_liveness(client, namespace)
        while any(each.is_running and each.shard.serves(tenant) for each in shards):
            found = await client.get(path, object_name(tenant))
            if found and found["status"].get("state") == "paused":
                break
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(timings.SETTINGS_POLL)
    except ApiError as error:
        if error.status not in (403, 404):
            raise
    return True
