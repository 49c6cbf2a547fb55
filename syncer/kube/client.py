"""Requests to one apiserver, on plain dicts, each with a deadline and a size limit."""

import asyncio
import functools
import time
from collections.abc import Awaitable, Callable, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Literal, Self, TypeVar
from urllib.parse import quote, urlencode

import aiohttp
import orjson
from prometheus_client import Counter

from syncer import telemetry
from syncer.kube.connections import Connections, Read
from syncer.kube.endpoint import Endpoint
from syncer.kube.errors import ApiError, KubeError, parsing
from syncer.kube.responses import Json as Json
from syncer.kube.responses import Reader, check_object, check_type
from syncer.runtime import timings

T = TypeVar("T")
Query = Mapping[str, str | int]

DRY_RUN = {"dryRun": "All"}
_CLOCK_TOLERANCE = 5  # seconds; a Date header has no fractions, and takes a moment to arrive
_METHODS = {"get": "GET", "list": "GET", "watch": "GET", "create": "POST", "update": "PUT"}


def path_to(collection: str, name: str) -> str:
    return f"{collection}/{quote(name, safe='')}"


def core(resource: str, namespace: str) -> str:
    return f"{path_to('/api/v1/namespaces', namespace)}/{resource}"


class Client:
    def __init__(
        self,
        endpoint: Endpoint,
        target: Literal["super", "tenant"],
        verify: Callable[["Client"], Awaitable[None]] | None = None,
    ) -> None:
        """`verify` raises unless the server is the right one. See `Connections` for when it runs."""
        self._target, self.reader = target, Reader(is_tenant=target == "tenant")
        check = functools.partial(verify, self) if verify else None
        self.connections = Connections(endpoint, check, one_at_a_time=target == "tenant")
        self._date, self._date_at = "", 0.0  # the last Date header, and when it came

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.connections.close()

    @property
    def endpoint(self) -> Endpoint:
        return self.connections.endpoint

    def now(self) -> float:
        """Unix time, from super's Date header if our clock is skewed. For irreversible decisions."""
        ours = time.time()
        if date := parsedate_tz(self._date):
            theirs = mktime_tz(date) + 0.5 + time.monotonic() - self._date_at
            return theirs if abs(theirs - ours) > _CLOCK_TOLERANCE else ours
        return ours

    async def get(self, collection: str, name: str) -> Json | None:
        """None only if the apiserver itself says that there is no such object."""
        try:
            return check_object(await self.request("get", path_to(collection, name)), collection, name)
        except ApiError as error:
            if error.is_not_found(name):
                return None
            raise

    async def create(self, collection: str, body: Json, query: Query | None = None) -> Json:
        answer = await self.request("create", collection, query, body)
        return check_object(answer, collection, body["metadata"].get("name"))

    async def check_create(self, collection: str, body: Json, query: Query | None = None) -> None:
        """A dry run of a create, for an object that may still exist because it is about to be replaced.

        The apiserver checks for a duplicate name after validation and admission, so a 409 means that
        both passed.
        """
        try:
            await self.create(collection, body, {**(query or {}), **DRY_RUN})
        except ApiError as error:
            if not error.is_already_exists:
                raise

    async def update(self, collection: str, body: Json, query: Query | None = None) -> Json:
        name = body["metadata"]["name"]
        answer = await self.request("update", path_to(collection, name), query, body)
        return check_object(answer, collection, name)

    async def patch(self, collection: str, name: str, changes: Json) -> Json:
        merge = {"Content-Type": "application/merge-patch+json"}
        answer = await self.request("patch", path_to(collection, name), body=changes, headers=merge)
        return check_object(answer, collection, name)

    async def delete(self, collection: str, seen: Json) -> Json | None:
        """Delete the object only if it is still as `seen`. Returns it if finalizers keep it for now."""
        with parsing():
            name, uid, version = (seen["metadata"][key] for key in ("name", "uid", "resourceVersion"))
        options = {"preconditions": {"uid": uid, "resourceVersion": version}}
        answer = await self.request("delete", path_to(collection, name), body=options)
        details = answer.get("details")
        if answer.get("status") == "Success" and isinstance(details, dict) and details.get("name") == name:
            return None
        return answer if check_object(answer, collection, name)["metadata"].get("finalizers") else None

    async def page(self, collection: str, query: Query, headers: Mapping[str, str], max_bytes: int) -> Json:
        answer = await self.request("list", collection, query, headers=headers, max_bytes=max_bytes)
        check_type(answer, collection, "List")
        return answer

    async def request(
        self,
        verb: str,
        path: str,
        query: Query | None = None,
        body: Json | None = None,
        headers: Mapping[str, str] | None = None,
        max_bytes: int | None = None,
    ) -> Json:
        """Any JSON object that comes with a 2xx. The methods above also check what it is."""

        def read(response: aiohttp.ClientResponse, _: asyncio.Timeout) -> Awaitable[Json]:
            return self.reader.document(response, max_bytes)

        return await self._exchange(verb, path, query, body, headers, timings.REQUEST_TIMEOUT, read)

    async def watch(
        self,
        path: str,
        query: Query,
        deadline: float,
        handle: Callable[[Json], None],
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """Hand each event to `handle`, until the server ends the watch."""
        read = functools.partial(self.reader.events, handle=handle)
        await self._exchange("watch", path, query, None, headers, deadline, read)

    async def _exchange(
        self,
        verb: str,
        path: str,
        query: Query | None,
        body: Json | None,
        headers: Mapping[str, str] | None,
        deadline: float,
        read: Read[T],
    ) -> T:
        # A dry run is no write, and must not look like one on a dashboard.
        counted_as = "dry-run" if query and "dryRun" in query else verb
        was_answered = False

        def answered(response: aiohttp.ClientResponse, timeout: asyncio.Timeout) -> Awaitable[T]:
            nonlocal was_answered
            was_answered = True
            if self._target == "super" and (date := response.headers.get("Date")):
                self._date, self._date_at = date, time.monotonic()
            _counter(self._target, counted_as, response.status).inc()
            return read(response, timeout) if response.status < 300 else self.reader.raise_error(response)

        try:
            return await self.connections.exchange(
                _METHODS.get(verb, verb),
                f"{path}?{urlencode(query)}" if query else path,
                None if body is None else orjson.dumps(body),
                headers,
                answered,
                deadline=deadline,
                is_watch=verb == "watch",
            )
        except KubeError as error:
            if not isinstance(error, ApiError) or not error.reason or error.status > 500:
                self.connections.verify_again()  # a gateway may now route to another cluster
            if not was_answered:
                _counter(self._target, counted_as, "error").inc()
            raise


@functools.cache
def _counter(target: str, verb: str, code: int | str) -> Counter:
    return telemetry.API_REQUESTS.labels(target, verb, code)
