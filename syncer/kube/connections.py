"""The connections to one apiserver: as few as will do, since each costs a handshake and 50 KiB."""

import asyncio
import contextlib
import re
import socket
import weakref
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from syncer import __version__
from syncer.kube.endpoint import Endpoint
from syncer.kube.errors import RequestTimeout, Unreachable, Unusable
from syncer.runtime import timings
from syncer.runtime.scheduler import Scheduler

T = TypeVar("T")
Verify = Callable[[], Awaitable[None]]
Read = Callable[[aiohttp.ClientResponse, asyncio.Timeout], Awaitable[T]]

_HEADERS = {
    "User-Agent": f"class-syncer/{__version__}",
    "Accept": "application/json",
    "Content-Type": "application/json",
    "X-Sleep-Mode-Ignore": "true",  # our requests must not wake a sleeping vcluster
}
_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, UnicodeError)
_is_verifying = ContextVar("is_verifying", default=False)


class _Pool(aiohttp.TCPConnector):
    """Hands out a connection only after `verify` has passed since the newest one was opened."""

    def __init__(self, verify: Verify | None) -> None:
        # Idle connections are kept longer than a watch lasts, so that writes can reuse theirs.
        super().__init__(limit=0, keepalive_timeout=600, socket_factory=_keepalive_socket)
        self.is_verified = False
        self._verify = verify
        self._known: weakref.WeakSet[Any] = weakref.WeakSet()

    async def verify(self) -> None:
        token = _is_verifying.set(True)
        try:
            if self._verify:
                await self._verify()
        finally:
            _is_verifying.reset(token)
        self.is_verified = True

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        connection = await self._connect(*args, **kwargs)
        if self.is_verified or self._verify is None or _is_verifying.get():
            return connection
        connection.release()  # so that the check goes over this same connection
        await self.verify()
        return await self._connect(*args, **kwargs)

    async def _connect(self, *args: Any, **kwargs: Any) -> Connection:
        connection = await super().connect(*args, **kwargs)
        if connection.protocol not in self._known:
            self._known.add(connection.protocol)
            self.is_verified = False
        return connection


class Connections:
    """An address can be reassigned to another cluster. So `verify` runs before the first request on each new
    connection, and before the next request after `verify_again`.
    """

    def __init__(self, endpoint: Endpoint, verify: Verify | None, *, one_at_a_time: bool) -> None:
        """With `one_at_a_time`, requests other than watches queue for one connection."""
        self._verify = verify
        self._queue = Scheduler(1, timings.SECOND_CONNECTION_AFTER) if one_at_a_time else None
        self._deadlines: dict[aiohttp.ClientSession, set[asyncio.Timeout]] = {}  # of each open session
        self.rotate(endpoint)

    async def close(self) -> None:
        for session in list(self._deadlines):
            await session.close()

    def rotate(self, endpoint: Endpoint) -> None:
        """Later requests use these credentials. Open watches keep the old ones until they end."""
        self.endpoint, self._pool = endpoint, _Pool(self._verify)
        self._session = aiohttp.ClientSession(
            connector=self._pool,
            timeout=aiohttp.ClientTimeout(connect=timings.CONNECT_TIMEOUT),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=_HEADERS,
            skip_auto_headers=["Accept-Encoding"],
            auto_decompress=False,
            read_bufsize=2**16,
        )
        self._deadlines[self._session] = set()

    async def verify(self) -> None:
        await self._pool.verify()

    def verify_again(self) -> None:
        self._pool.is_verified = False

    async def exchange(
        self,
        method: str,
        target: str,
        body: bytes | None,
        headers: Mapping[str, str] | None,
        read: Read[T],
        *,
        deadline: float,
        is_watch: bool,
    ) -> T:
        """The deadline covers `read` too, which may extend it."""
        slot = self._queue.slot() if self._queue and not _is_verifying.get() else None
        async with slot or contextlib.nullcontext():
            endpoint, session = self.endpoint, self._session
            timeout, response = asyncio.timeout(deadline), None
            self._deadlines[session].add(timeout)
            try:
                async with timeout:
                    response = await _send(session, endpoint, method, target, body, headers)
                    if is_watch and slot:  # it keeps its connection, and the next request opens another
                        slot.release()
                    return await read(response, timeout)
            except aiohttp.ClientConnectorCertificateError as error:
                why = str(error.certificate_error)
                raise Unusable(f"the server's certificate does not verify: {why}") from None
            except aiohttp.ConnectionTimeoutError:
                within = timings.CONNECT_TIMEOUT
                raise Unreachable(f"no connection to {endpoint.server} within {within} s") from None
            except TimeoutError:
                if session.closed:
                    why = "given up, since another request to it got no answer"
                    raise Unreachable(f"{endpoint.server}: {why}") from None
                await self._reconnect(session, timeout)
                raise RequestTimeout(f"no answer from {endpoint.server} within {deadline:.0f} s") from None
            except aiohttp.ClientResponseError as error:  # its text quotes a proxy's URL, password included
                raise Unreachable(f"{endpoint.server}: {error.status} {error.message[:300]}") from None
            except _NETWORK_ERRORS as error:
                why = re.sub(r" ssl:<[^>]*>", "", str(error))  # a memory address would make each try differ
                raise Unreachable(f"{endpoint.server}: {why[:300] or type(error).__name__}") from None
            finally:
                if response:
                    _release(response)
                self._deadlines[session].remove(timeout)
                if len(self._deadlines) > 1:
                    await self._close_unused_sessions()

    async def _close_unused_sessions(self) -> None:
        for session in list(self._deadlines):
            if self._deadlines.get(session) == set() and session is not self._session:
                del self._deadlines[session]
                await session.close()

    async def _reconnect(self, session: aiohttp.ClientSession, own: asyncio.Timeout) -> None:
        """After a timeout, close every connection: whatever dropped one has probably dropped them all."""
        if session is self._session:
            self.rotate(self.endpoint)
        for timeout in self._deadlines[session]:
            if timeout is not own and not timeout.expired():
                timeout.reschedule(0)  # closing the session does not wake whoever reads from it
        await session.close()


async def _send(
    session: aiohttp.ClientSession,
    endpoint: Endpoint,
    method: str,
    target: str,
    body: bytes | None,
    headers: Mapping[str, str] | None,
) -> aiohttp.ClientResponse:
    if endpoint.authorization and (authorization := await endpoint.authorization()):
        headers = {**(headers or {}), "Authorization": authorization}
    try:
        return await session.request(
            method,
            URL(endpoint.server + target, encoded=True),
            data=body,
            headers=headers,
            ssl=endpoint.tls,
            server_hostname=endpoint.server_name,
            proxy=endpoint.proxy,
            allow_redirects=False,
        )
    except RuntimeError:
        if session.closed:  # by `_reconnect`, a moment before this request's own timeout fires
            raise TimeoutError from None
        raise


def _release(response: aiohttp.ClientResponse) -> None:
    if response.connection and response.connection.transport and not response.content.is_eof():
        response.connection.transport.abort()  # a graceful TLS shutdown would wait for a hung server
        response.close()
    else:
        response.release()


def _keepalive_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """Keep-alive probes stop most load balancers from dropping an idle watch."""
    sock = socket.socket(*address[:3])
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if hasattr(socket, "TCP_KEEPIDLE"):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 45)
    return sock
