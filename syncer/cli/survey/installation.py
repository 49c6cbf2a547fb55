"""What super shows of the daemon itself: its settings, and whether it runs."""

import asyncio
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from syncer import settings
from syncer.kube.client import Client, Json, core
from syncer.kube.errors import ApiError, KubeError, Unusable
from syncer.kube.listing import read_all
from syncer.rules.kinds import KINDS
from syncer.rules.status.model import object_name
from syncer.runtime import timings
from syncer.settings import Settings, SettingsFile
from syncer.status import heartbeat, store
from syncer.supercluster.platforms import PLATFORMS

# Where the chart keeps the settings, and where its pods see them.
CONFIG_MAP, KEY = "class-syncer-settings", "settings.yaml"
MOUNTED = Path("/etc/class-syncer") / KEY


class Chosen(NamedTuple):
    settings: Settings
    origin: str  # as shown in messages
    is_guess: bool = False  # no settings were found, and these are the defaults


async def choose_settings(client: Client, namespace: str, given: SettingsFile | None) -> Chosen:
    """The given file, else the installed settings, else the defaults. Raises SettingsError if invalid."""
    if given:
        return Chosen(given.settings, str(given.path))
    origin = f"ConfigMap {namespace}/{CONFIG_MAP}"
    try:
        found = await client.get(core("configmaps", namespace), CONFIG_MAP)
    except KubeError as error:
        if error.status != 403:
            raise Unusable(f"cannot read {origin} in the super cluster: {error}") from None
        if MOUNTED.is_file():  # in the daemon's pod, with RBAC that is not the chart's
            return Chosen(settings.load(MOUNTED, KINDS, PLATFORMS).settings, str(MOUNTED))
        return Chosen(Settings(), f"the defaults (no --config, and no permission to read {origin})", True)
    if found is None or (text := (found.get("data") or {}).get(KEY)) is None:
        return Chosen(Settings(), f"the defaults (no --config, and no {origin} with the key {KEY})", True)
    return Chosen(settings.parse(text.encode(), origin, KINDS, PLATFORMS), origin)


async def is_running(client: Client, namespace: str) -> bool | None:
    """Whether every shard has a daemon. None if we may not list Leases."""
    try:
        processes = await heartbeat.read_processes(client, namespace)
    except ApiError as error:
        if error.status != 403:
            raise
        return None
    if not (shards := {each.shard for each in processes if each.shard}):
        return bool(processes)
    return any(running == count for count, running in Counter(shard.of for shard in shards).items())


async def becomes_paused(client: Client, namespace: str, tenant: str) -> bool:
    """Wait for its TenantStatus to say so. Without a daemon that keeps one, there is nothing to wait for."""
    [path] = store.collection(namespace).paths
    deadline = time.monotonic() + timings.PAUSE_PATIENCE
    shards = await heartbeat.read_liveness(client, namespace)
    while any(each.is_running and each.shard.serves(tenant) for each in shards):
        found = await client.get(path, object_name(tenant))
        if found and found["status"].get("state") == "paused":
            break
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(timings.SETTINGS_POLL)
    return True


async def served_tenants(client: Client, namespace: str) -> set[str]:
    """Those that have a TenantStatus. Statuses outlive the daemon, and some installations keep none."""
    found: set[str] = set()

    def take(obj: Json) -> None:
        if obj.get("status"):
            found.add(obj["status"]["tenant"])

    statuses = store.collection(namespace)
    try:
        await read_all(client, statuses, statuses.paths[0], take)
    except ApiError as error:
        if error.status not in (403, 404):
            raise
    return found


async def lacks_namespace(client: Client, namespace: str) -> bool:
    try:
        return await client.get("/api/v1/namespaces", namespace) is None
    except ApiError as error:
        if error.status != 403:
            raise
        return False
