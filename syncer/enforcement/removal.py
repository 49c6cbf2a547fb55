"""Removes webhook configurations from super: all of them, or those of shards that no longer exist."""

import structlog

from syncer.kube.client import Client, Json, core
from syncer.kube.errors import ApiError
from syncer.kube.listing import Collection, read_all
from syncer.rules import claims_webhook, objects
from syncer.rules.shards import MAX_SHARDS
from syncer.runtime import timings
from syncer.runtime.controller import Controller, RequeueAfter, Result
from syncer.supercluster.reads import may
from syncer.tenant.webhook import PATH, Probe

PLURAL = "validatingwebhookconfigurations"
_FIND = "/find"  # a queue key that cannot be an object's name
log = structlog.get_logger()


async def remove_all(client: Client, namespace: str) -> list[str]:
    """Of every shard. Returns their names."""
    try:
        found = await _list(client)
    except ApiError as error:
        if error.status != 403:
            raise
        first = await client.get(PATH, claims_webhook.NAME)
        found = [*filter(None, [first]), *await _read_by_name(client, first_shard=1)]
    ours = [each for each in found if claims_webhook.belongs_to(each, namespace)]
    for each in ours:
        await client.delete(PATH, each)
    return [objects.name_of(each) for each in ours]


async def _list(client: Client) -> list[Json]:
    found: list[Json] = []
    await read_all(client, Collection(PLURAL, ()), PATH, found.append)
    return found


async def _read_by_name(client: Client, first_shard: int) -> list[Json]:
    """For an account like the chart's, which may touch only its own shards' names."""
    found = []
    for name in map(claims_webhook.name_for, range(first_shard, MAX_SHARDS)):
        if not await may(client, "delete", PATH, name):
            break
        found.append(await client.get(PATH, name))
    return list(filter(None, found))


class StaleShards:
    """For the first shard's leader. With the chart, super's garbage collector does this.

    A configuration stays while its shard still answers, as in a rollout: that shard would only put it back.
    """

    def __init__(self, client: Client, namespace: str, shards: int) -> None:
        self._client, self._namespace, self._shards = client, namespace, shards
        self._probes: dict[str, Probe] = {}
        failure = "cannot remove the webhook configuration of a former shard"
        self._controller = Controller("stale-shards", self._reconcile, log, failure_message=failure)

    async def run(self) -> None:
        await self._controller.run(_FIND)

    async def _reconcile(self, name: str) -> Result:
        if name == _FIND:
            await self._find()
            return None
        try:
            is_answered = await self._probes[name].send()
        except ApiError as error:
            if not error.is_refusal:
                raise
            is_answered = False  # nothing shows that it is in use
        if isinstance(is_answered, RequeueAfter):
            return is_answered
        if is_answered:
            return RequeueAfter(timings.CLAIMS_PROBE)
        found = await self._client.get(PATH, name)
        if found and claims_webhook.belongs_to(found, self._namespace):
            await self._client.delete(PATH, found)
            log.info("removed the webhook configuration of a former shard", name=name)
        return None

    async def _find(self) -> None:
        client = self._client
        may_list = await may(client, "list", PATH)
        found = await (_list(client) if may_list else _read_by_name(client, self._shards))
        for each in found:
            shard = claims_webhook.shard_of(name := objects.name_of(each))
            if shard and shard >= self._shards and claims_webhook.belongs_to(each, self._namespace):
                claims = core("persistentvolumeclaims", self._namespace)
                self._probes[name] = Probe(client, claims, claims_webhook.probe(shard))
                self._controller.queue.add(name)
