"""Reads the fleet from super alone: the TenantStatus objects, and whether a daemon is keeping them."""

from typing import NamedTuple

from syncer.cli.common import CommandError
from syncer.cli.daemons import Liveness, read_liveness
from syncer.cli.output import age, warn
from syncer.kube import discovery
from syncer.kube.client import Client, Json
from syncer.kube.errors import ApiError
from syncer.kube.listing import Collection, read_all
from syncer.rules import objects
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.slips.model import did_you_mean
from syncer.rules.status.model import API_VERSION, GROUP, PLURAL, TenantStatus, is_counted, object_name
from syncer.rules.text import listed, quoted
from syncer.spelling import closest
from syncer.status import store
from syncer.supercluster.platforms import is_reflected

ALL_STATUSES = f"/apis/{API_VERSION}/{PLURAL}"


class Snapshot(NamedTuple):
    namespace: str
    tenants: list[TenantStatus]
    shards: list[Liveness]
    is_one_tenant: bool = False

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

    def has_counts(self, status: TenantStatus) -> bool:
        return is_counted(status) and not self.is_stale(status)

    def why_incomplete(self) -> str | None:
        if self.is_one_tenant or not self.is_running:
            return None
        if any(each.tenants is None for each in self.shards):
            return "The daemon has not read all registrations, so tenants may be missing. Its log says why."
        missing = sum(each.tenants or 0 for each in self.shards) - len(self.tenants)
        return f"Tenants that are registered and have no status yet: {missing:,}." if missing > 0 else None

    def warn_if_unreliable(self) -> None:
        self._warn_if_stopped()
        if why := self.why_incomplete():
            warn(why)

    def only(self, wanted: str | None) -> "Snapshot":
        """Narrowed to one tenant, if one is wanted."""
        if wanted is None:
            return self
        found = self._find(wanted)
        shards = [each for each in self.shards if each.shard.serves(found["tenant"])]
        return Snapshot(self.namespace, [found], shards, is_one_tenant=True)

    def _find(self, wanted: str) -> TenantStatus:
        """By its id, by its object's name, or by its name alone if no other tenant has that."""
        by_id = {each["tenant"]: each for each in self.tenants}
        matches = [id_ for id_ in by_id if wanted in (id_, object_name(id_))] or [
            id_ for id_ in by_id if id_.partition("/")[2] == wanted
        ]
        if len(matches) == 1:
            return by_id[matches[0]]
        if matches:
            raise CommandError(f"{quoted(wanted)} is the name of several tenants: {listed(matches)}.")
        self._warn_if_stopped()
        hint = did_you_mean(closest(wanted[:320], by_id)) or " An id is NAMESPACE/NAME."
        raise CommandError(
            f"Tenant {quoted(wanted)} has no TenantStatus in namespace {self.namespace}.{hint}"
        )

    def _warn_if_stopped(self) -> None:
        for shard, is_running, last_seen, _ in self.shards:
            if is_running:
                continue
            which = f" for shard {shard}" if shard.of > 1 else ""
            when = (
                f"It was last seen {age(last_seen)} ago" if last_seen else "None was ever seen (--namespace?)"
            )
            warn(
                f"No daemon is running{which} in namespace {self.namespace}, or it cannot write statuses. "
                f"{when}, so what is shown of its tenants is old or missing."
            )


async def read_snapshot(client: Client, namespace: str) -> Snapshot:
    if (found := await read_statuses(client, namespace)) is None:
        raise CommandError(
            f"This cluster lacks the CRD {PLURAL}.{GROUP}. If it is the super cluster, upgrade the chart or "
            "apply the manifests again. `syncer plan` works without it."
        )
    tenants = sorted((obj["status"] for obj in found), key=lambda each: each["tenant"])
    return Snapshot(namespace, tenants, await read_liveness(client, namespace))


async def read_statuses(client: Client, namespace: str | None) -> list[Json] | None:
    """Those of one namespace, or of all. None if super lacks the CRD."""
    found: list[Json] = []
    path = store.collection(namespace).paths[0] if namespace else ALL_STATUSES
    try:
        await read_all(client, Collection(PLURAL, ()), path, found.append)
    except ApiError as error:
        if error.status != 404 or await discovery.serves_any(client, [path]):
            raise
        return None
    return [obj for obj in found if obj.get("status")]


async def read_classes(client: Client) -> dict[str, Json]:
    """Super's StorageClasses, without those that a platform copied there from a tenant."""
    classes: dict[str, Json] = {}

    def take(obj: Json) -> None:
        if not is_reflected(obj):
            classes[objects.name_of(obj)] = obj

    await read_all(client, Collection(STORAGE_CLASS.plural, ()), STORAGE_CLASS.paths[0], take)
    return classes
