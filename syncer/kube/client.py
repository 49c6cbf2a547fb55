"""Requests to one apiserver, on plain dicts, each with a deadline and a size limit."""

import asyncio
import contextlib
import functools
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, Literal, Self
from urllib.parse import quote, urlencode

import aiohttp
import orjson
from prometheus_client import Counter
from yarl import URL

from syncer import __version__, telemetry
from syncer.kube.endpoint import Endpoint
from syncer.kube.errors import ApiError, OverLimit, Silent, Unreachable, Unusable, distrusting

Json = dict[str, Any]
Query = Mapping[str, str | int]

MAX_OBJECT = 4 * 2**20
OBJECT_TOO_LARGE = "an object is larger than the limit of 4 MiB"
DRY_RUN = {"dryRun": "All"}
CONNECT_TIMEOUT = 10
REQUEST_TIMEOUT = 30
_LONGEST_RETRY_AFTER = 60.0
_METHODS = {"get": "GET", "list": "GET", "watch": "GET", "create": "POST", "update": "PUT"}
_HEADERS = {
    "User-Agent": f"class-syncer/{__version__}",
    "Accept": "application/json",
    "Content-Type": "application/json",
    "X-Sleep-Mode-Ignore": "true",  # our requests must not wake a sleeping vcluster
}


def path_to(collection: str, name: str) -> str:
    return f"{collection}/{quote(name, safe='')}"


def core(resource: str, namespace: str) -> str:
    return f"{path_to('/api/v1/namespaces', namespace)}/{resource}"


class Client:
    def __init__(self, endpoint: Endpoint, target: Literal["super", "tenant"]) -> None:
        self.endpoint = endpoint
        self._target = target
        self._session = _session()
        self._users = {self._session: 0}  # every open session, with its number of requests under way

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for session in list(self._users):
            await session.close()

    def rotate(self, endpoint: Endpoint) -> None:
        """Later requests use these credentials. Watches under way run out on the old ones."""
        self.endpoint, self._session = endpoint, _session()
        self._users[self._session] = 0

    async def get(self, collection: str, name: str) -> Json | None:
        try:
            return await self.request("get", path_to(collection, name))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def create(self, collection: str, body: Json, query: Query | None = None) -> Json:
        return await self.request("create", collection, query, body)

    async def update(self, collection: str, body: Json, query: Query | None = None) -> Json:
        return await self.request("update", path_to(collection, body["metadata"]["name"]), query, body)

    async def patch(self, collection: str, name: str, changes: Json) -> Json:
        merge = {"Content-Type": "application/merge-patch+json"}
        return await self.request("patch", path_to(collection, name), body=changes, headers=merge)

    async def delete(self, collection: str, name: str, uid: str, version: str) -> Json:
        """Deletes only the object that the caller saw, as the caller saw it."""
        options = {"preconditions": {"uid": uid, "resourceVersion": version}}
        return await self.request("delete", path_to(collection, name), body=options)

    async def request(
        self,
        verb: str,
        path: str,
        query: Query | None = None,
        body: Json | None = None,
        headers: Mapping[str, str] | None = None,
        max_bytes: int = MAX_OBJECT,
    ) -> Json:
        async with self._exchange(verb, path, query, body, headers, REQUEST_TIMEOUT) as response:
            text = await _read(response, max_bytes)
        with distrusting():
            answer: Json = orjson.loads(text)
            if not isinstance(answer["metadata"], dict):
                raise TypeError("metadata")
        return answer

    async def watch(self, path: str, query: Query, deadline: float, handle: Callable[[Json], None]) -> None:
        """Hand each event to `handle`, until the server ends the watch."""
        async with self._exchange("watch", path, query, None, None, deadline) as response:
            buffer = bytearray()
            while chunk := await response.content.readany():
                buffer += chunk
                lines: list[bytearray] = []
                if b"\n" in chunk:
                    *lines, buffer = buffer.split(b"\n")
                if max(map(len, [buffer, *lines])) > MAX_OBJECT:
                    raise OverLimit(OBJECT_TOO_LARGE)
                with distrusting():
                    for line in filter(None, lines):
                        handle(orjson.loads(line))
                del chunk, lines  # an idle watch must not pin its last event
                await asyncio.sleep(0)  # a flood is always readable, and would never let others run
            if buffer:
                raise Unreachable("the watch ended in the middle of an event")

    @contextlib.asynccontextmanager
    async def _exchange(
        self,
        verb: str,
        path: str,
        query: Query | None,
        body: Json | None,
        headers: Mapping[str, str] | None,
        deadline: float,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        endpoint, session, response = self.endpoint, self._session, None
        url = URL(
            f"{endpoint.server}{path}?{urlencode(query)}" if query else endpoint.server + path, encoded=True
        )
        # A dry run is no write, and must not look like one on a dashboard.
        counted_as = "dry-run" if query and "dryRun" in query else verb
        self._users[session] += 1
        try:
            async with asyncio.timeout(deadline):
                if endpoint.authorization and (authorization := await endpoint.authorization()):
                    headers = {**(headers or {}), "Authorization": authorization}
                response = await session.request(
                    _METHODS.get(verb, verb),
                    url,
                    data=None if body is None else orjson.dumps(body),
                    headers=headers,
                    ssl=endpoint.tls,
                    server_hostname=endpoint.server_name,
                    proxy=endpoint.proxy,
                    allow_redirects=False,
                )
                _counter(self._target, counted_as, response.status).inc()
                if response.status >= 300:
                    raise await _api_error(response)
                yield response
        except aiohttp.ClientConnectorCertificateError as error:
            raise Unusable(f"the server's certificate does not verify: {error.certificate_error}") from None
        except aiohttp.ConnectionTimeoutError:
            raise Unreachable(f"no connection to {endpoint.server} within {CONNECT_TIMEOUT} s") from None
        except TimeoutError:
            await self._reconnect(session)
            raise Silent(f"no answer from {endpoint.server} within {deadline:.0f} s") from None
        except (
            aiohttp.ClientError,
            aiohttp.http.HttpProcessingError,
            OSError,
            ValueError,
            RuntimeError,
        ) as error:
            # A session closed by _reconnect gives RuntimeError, and a bad host name ValueError.
            raise Unreachable(f"{endpoint.server}: {str(error)[:300] or type(error).__name__}") from None
        finally:
            if response is None:
                _counter(self._target, counted_as, "error").inc()
            elif response.connection and response.connection.transport and not response.content.is_eof():
                response.connection.transport.abort()  # a polite TLS close would wait on a frozen server
                response.close()
            else:
                response.release()
            self._users[session] -= 1
            if len(self._users) > 1:
                await self._close_retired()

    async def _close_retired(self) -> None:
        retired = [old for old, users in self._users.items() if not users and old is not self._session]
        for session in retired:
            if self._users.pop(session, None) is not None:
                await session.close()

    async def _reconnect(self, session: aiohttp.ClientSession) -> None:
        """Whatever swallowed one connection has probably swallowed the others, idle watches included."""
        if session is self._session:
            self.rotate(self.endpoint)
        await session.close()


def _session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # Longer than a watch, so that the connection for writes stays warm.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=600, socket_factory=_keepalive_socket),
        timeout=aiohttp.ClientTimeout(connect=CONNECT_TIMEOUT),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers=_HEADERS,
        skip_auto_headers=["Accept-Encoding"],
        auto_decompress=False,
        read_bufsize=2**16,
    )


def _keepalive_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """Keep-alive probes stop most load balancers from dropping an idle watch."""
    sock = socket.socket(*address[:3])
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if hasattr(socket, "TCP_KEEPIDLE"):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 45)
    return sock


@functools.cache
def _counter(target: str, verb: str, code: int | str) -> Counter:
    return telemetry.API_REQUESTS.labels(target, verb, code)


async def _read(response: aiohttp.ClientResponse, max_bytes: int) -> bytearray:
    text = bytearray()
    while chunk := await response.content.readany():
        text += chunk
        if len(text) > max_bytes:
            raise OverLimit(OBJECT_TOO_LARGE)
    return text


async def _api_error(response: aiohttp.ClientResponse) -> ApiError:
    text = await _read(response, MAX_OBJECT)
    message, wait = response.reason or "", 0.0
    with contextlib.suppress(Unreachable), distrusting():
        message = str(orjson.loads(text)["message"])
    with contextlib.suppress(ValueError):
        wait = min(int(response.headers.get("Retry-After", "0")), _LONGEST_RETRY_AFTER)
    return ApiError(response.status, message[:1000], wait)
