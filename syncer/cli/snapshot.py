"""Reads the fleet from super alone: the TenantStatus objects, and whether a daemon is keeping them."""

from typing import NamedTuple

import click

from syncer.cli.common import CommandError
from syncer.cli.output import age
from syncer.kube import discovery
from syncer.kube.client import Client, Json
from syncer.kube.errors import ApiError
from syncer.kube.listing import Collection, read_all
from syncer.rules import objects
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.status.model import GROUP, PLURAL, TenantStatus
from syncer.status import heartbeat, store
from syncer.status.heartbeat import Liveness
from syncer.supercluster.platforms import is_reflected


class Snapshot(NamedTuple):
    namespace: str
    tenants: list[TenantStatus]
    shards: list[Liveness]

    @property
    def is_running(self) -> bool:
        return all(each.is_running for each in self.shards)

    def is_stale(self, status: TenantStatus) -> bool:
        """Whether no daemon keeps it up to date."""
        return any(not each.is_running and each.shard.serves(status["tenant"]) for each in self.shards)

    def daemon(self) -> Json:
        shards = [
            {"shard": str(shard), "running": runs, "lastSeen": seen} for shard, runs, seen, _ in self.shards
        ]
        return {"running": self.is_running, "shards": shards}

    def why_incomplete(self) -> str | None:
        if not self.is_running:
            return None
        if any(each.tenants is None for each in self.shards):
            return "The daemon has not read all registrations, so tenants may be missing. Its log says why."
        missing = sum(each.tenants or 0 for each in self.shards) - len(self.tenants)
        return f"Tenants that are registered and have no status yet: {missing:,}." if missing > 0 else None

    def warn_if_stopped(self) -> None:
        for shard, is_running, last_seen, _ in self.shards:
            if is_running:
                continue
            which = f" for shard {shard}" if shard.of > 1 else ""
            when = (
                f"It was last seen {age(last_seen)} ago" if last_seen else "None was ever seen (--namespace?)"
            )
            text = (
                f"No daemon is running{which} in namespace {self.namespace}, or it cannot write statuses. "
                f"{when}, so what is shown of its tenants is old or missing."
            )
            click.secho(text, fg="yellow", err=True)


async def read(client: Client, namespace: str) -> Snapshot:
    found: list[Json] = []
    paths = store.collection(namespace).paths
    try:
        await read_all(client, Collection(PLURAL, paths), paths[0], found.append)
    except ApiError as error:
        if error.status != 404 or await discovery.serves_any(client, paths):
            raise
        raise CommandError(
            f"This cluster lacks the CRD {PLURAL}.{GROUP}. If it is the super cluster, upgrade the chart or "
            "apply the manifests again. `syncer plan` works without it."
        ) from None
    tenants = sorted((obj["status"] for obj in found if obj.get("status")), key=lambda each: each["tenant"])
    return Snapshot(namespace, tenants, await heartbeat.read_liveness(client, namespace))


async def read_classes(client: Client) -> dict[str, Json]:
    """Super's StorageClasses, without those that a platform copied there from a tenant."""
    classes: dict[str, Json] = {}

    def take(obj: Json) -> None:
        if not is_reflected(obj):
            classes[objects.name_of(obj)] = obj

    await read_all(client, Collection(STORAGE_CLASS.plural, ()), STORAGE_CLASS.paths[0], take)
    return classes
