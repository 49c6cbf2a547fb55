"""The requests that write a copy, signed so that our own webhook lets them pass."""

from syncer.kube.client import DRY_RUN, Client, Json, Query
from syncer.kube.errors import parsing
from syncer.rules import objects, signatures
from syncer.rules.classes import copies
from syncer.rules.kinds import Kind


class CopyRequests:
    def __init__(self, client: Client, kind: Kind, path: str, signing_key: str) -> None:
        self._client, self._kind, self._path, self._key = client, kind, path, signing_key

    async def create(self, body: Json) -> Json:
        return await self._client.create(self._path, self._typed(body), self._signature(body))

    async def update(self, body: Json) -> Json:
        return await self._client.update(self._path, self._typed(body), self._signature(body))

    async def check_create(self, body: Json) -> None:
        # The apiserver refuses a second default PriorityClass, even one of the same name.
        body = {key: value for key, value in body.items() if key != self._kind.default_field}
        await self._client.check_create(self._path, self._typed(body), self._signature(body))

    async def check_update(self, body: Json) -> None:
        await self._client.update(self._path, self._typed(body), {**self._signature(body), **DRY_RUN})

    async def would_change(self, obj: Json, body: Json) -> bool:
        """An older apiserver drops fields that it does not know, and a newer one fills in others."""
        if self._kind.same_in_every_version:
            return True
        outcome = await self._client.update(self._path, self._typed(body), DRY_RUN)
        with parsing():
            objects.check_metadata(outcome)
        return bool(copies.changes(self._kind, obj, outcome))

    def _typed(self, body: Json) -> Json:
        api_version = self._path.removeprefix("/apis/").rpartition("/")[0]
        return {**body, "apiVersion": api_version, "kind": self._kind.name}

    def _signature(self, body: Json) -> Query:
        if not self._kind.is_storage_class:  # only that kind passes through our webhook
            return {}
        version = body["metadata"].get("resourceVersion", "")
        return {"fieldManager": signatures.signed_manager(self._key, body, version)}
