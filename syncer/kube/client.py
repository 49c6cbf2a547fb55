"""Requests to one apiserver, on plain dicts, each with a deadline and a size limit."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, NoReturn, Self, TypeVar
from urllib.parse import quote, urlencode

import aiohttp
import orjson
from prometheus_client import Counter

from syncer import telemetry
from syncer.kube.connections import Connections
from syncer.kube.endpoint import Endpoint
from syncer.kube.errors import ApiError, OverLimit, Unreachable, parsing
from syncer.kube.throttle import Throttle, Urgency

T = TypeVar("T")
Json = dict[str, Any]
Query = Mapping[str, str | int]

MAX_OBJECT = 4 * 2**20
OBJECT_TOO_LARGE = "an object is larger than the limit of 4 MiB"
DRY_RUN = {"dryRun": "All"}
REQUEST_TIMEOUT = 30
_LONGEST_RETRY_AFTER = 60.0
_METHODS = {"get": "GET", "list": "GET", "watch": "GET", "create": "POST", "update": "PUT"}


def path_to(collection: str, name: str) -> str:
    return f"{collection}/{quote(name, safe='')}"


def core(resource: str, namespace: str) -> str:
    return f"{path_to('/api/v1/namespaces', namespace)}/{resource}"


class Client:
    def __init__(
        self, endpoint: Endpoint, target: Literal["super", "tenant"], throttle: Throttle | None = None
    ) -> None:
        self._connections, self._target = Connections(endpoint, throttle), target
        self.rotate = self._connections.rotate

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connections.close()

    @property
    def endpoint(self) -> Endpoint:
        return self._connections.endpoint

    async def get(self, collection: str, name: str) -> Json | None:
        try:
            return await self.request("get", path_to(collection, name))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def create(self, collection: str, body: Json, query: Query | None = None) -> Json:
        return await self.request("create", collection, query, body)

    async def check_create(self, collection: str, body: Json, query: Query | None = None) -> None:
        """Raise unless the create half of a replacement would pass: a name is found taken only last."""
        try:
            await self.create(collection, body, {**(query or {}), **DRY_RUN})
        except ApiError as error:
            if error.status != 409:
                raise

    async def update(self, collection: str, body: Json, query: Query | None = None) -> Json:
        return await self.request("update", path_to(collection, body["metadata"]["name"]), query, body)

    async def patch(self, collection: str, name: str, changes: Json) -> Json:
        merge = {"Content-Type": "application/merge-patch+json"}
        return await self.request("patch", path_to(collection, name), body=changes, headers=merge)

    async def delete(self, collection: str, name: str, uid: str, version: str) -> Json:
        """Deletes only the object that the caller saw, as the caller saw it."""
        options = {"preconditions": {"uid": uid, "resourceVersion": version}}
        return await self.request("delete", path_to(collection, name), body=options)

    async def version(self) -> str:
        text = await self._exchange("get", "/version", None, None, None, REQUEST_TIMEOUT, _read)
        with parsing():
            return str(orjson.loads(text)["gitVersion"])

    async def request(
        self,
        verb: str,
        path: str,
        query: Query | None = None,
        body: Json | None = None,
        headers: Mapping[str, str] | None = None,
        max_bytes: int = MAX_OBJECT,
    ) -> Json:
        read = functools.partial(_read, max_bytes=max_bytes)
        text = await self._exchange(verb, path, query, body, headers, REQUEST_TIMEOUT, read)
        with parsing():
            answer: Json = orjson.loads(text)
            if not isinstance(answer["metadata"], dict):
                raise TypeError("metadata")
        return answer

    async def watch(self, path: str, query: Query, deadline: float, handle: Callable[[Json], None]) -> None:
        """Hand each event to `handle`, until the server ends the watch."""
        read = functools.partial(_read_events, handle=handle)
        await self._exchange("watch", path, query, None, None, deadline, read)

    async def _exchange(
        self,
        verb: str,
        path: str,
        query: Query | None,
        body: Json | None,
        headers: Mapping[str, str] | None,
        deadline: float,
        read: Callable[[aiohttp.ClientResponse], Awaitable[T]],
    ) -> T:
        # A dry run is no write, and must not look like one on a dashboard.
        counted_as = "dry-run" if query and "dryRun" in query else verb
        was_answered = False

        def answered(response: aiohttp.ClientResponse) -> Awaitable[T]:
            nonlocal was_answered
            was_answered = True
            _counter(self._target, counted_as, response.status).inc()
            return read(response) if response.status < 300 else _raise_api_error(response)

        try:
            return await self._connections.exchange(
                _METHODS.get(verb, verb),
                f"{path}?{urlencode(query)}" if query else path,
                None if body is None else orjson.dumps(body),
                headers,
                answered,
                deadline=deadline,
                # Core objects are Events, records and claims. They can wait for the copies.
                urgency=Urgency.OTHER_REQUEST if path.startswith("/api/") else Urgency.COPY,
                is_watch=verb == "watch",
            )
        finally:
            if not was_answered:
                _counter(self._target, counted_as, "error").inc()


@functools.cache
def _counter(target: str, verb: str, code: int | str) -> Counter:
    return telemetry.API_REQUESTS.labels(target, verb, code)


async def _read(response: aiohttp.ClientResponse, max_bytes: int = MAX_OBJECT) -> bytearray:
    text = bytearray()
    while chunk := await response.content.readany():
        text += chunk
        if len(text) > max_bytes:
            raise OverLimit(OBJECT_TOO_LARGE)
    return text


async def _read_events(response: aiohttp.ClientResponse, handle: Callable[[Json], None]) -> None:
    buffer = bytearray()
    while chunk := await response.content.readany():
        buffer += chunk
        lines: list[bytearray] = []
        if b"\n" in chunk:
            *lines, buffer = buffer.split(b"\n")
        if max(map(len, [buffer, *lines])) > MAX_OBJECT:
            raise OverLimit(OBJECT_TOO_LARGE)
        with parsing():
            for line in filter(None, lines):
                handle(orjson.loads(line))
        del chunk, lines  # an idle watch must not pin its last event
        await asyncio.sleep(0)  # a flood is always readable, and would never let others run
    if buffer:
        raise Unreachable("the watch ended in the middle of an event")


async def _raise_api_error(response: aiohttp.ClientResponse) -> NoReturn:
    text = await _read(response)
    message, wait = response.reason or "", 0.0
    with contextlib.suppress(Unreachable), parsing():
        message = str(orjson.loads(text)["message"])
    with contextlib.suppress(ValueError):
        wait = min(int(response.headers.get("Retry-After", "0")), _LONGEST_RETRY_AFTER)
    raise ApiError(response.status, message[:1000], wait)
