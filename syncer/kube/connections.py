"""The connections to one apiserver: as few as will do, since each costs a handshake and 60 KiB."""

import asyncio
import contextlib
import socket
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

import aiohttp
from yarl import URL

from syncer import __version__
from syncer.kube.endpoint import Endpoint
from syncer.kube.errors import RequestTimeout, Unreachable, Unusable
from syncer.kube.throttle import Throttle, Urgency

T = TypeVar("T")

CONNECT_TIMEOUT = 10
_LANE_PATIENCE = 0.5  # then a request opens a connection of its own
_HEADERS = {
    "User-Agent": f"class-syncer/{__version__}",
    "Accept": "application/json",
    "Content-Type": "application/json",
    "X-Sleep-Mode-Ignore": "true",  # our requests must not wake a sleeping vcluster
}
# A session closed by `_reconnect` gives RuntimeError, and a bad host name ValueError.
_BROKEN = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError, RuntimeError)


class Connections:
    """With a throttle, requests take turns with other clusters', and all but watches share one connection."""

    def __init__(self, endpoint: Endpoint, throttle: Throttle | None) -> None:
        self.endpoint, self._throttle = endpoint, throttle
        self._lane = asyncio.Lock()
        self._session = _session()
        # Every open session, with the deadlines of its requests.
        self._under_way: dict[aiohttp.ClientSession, set[asyncio.Timeout]] = {self._session: set()}

    async def close(self) -> None:
        for session in list(self._under_way):
            await session.close()

    def rotate(self, endpoint: Endpoint) -> None:
        """Later requests use these credentials. Watches under way run out on the old ones."""
        self.endpoint, self._session = endpoint, _session()
        self._under_way[self._session] = set()

    async def exchange(
        self,
        method: str,
        target: str,
        body: bytes | None,
        headers: Mapping[str, str] | None,
        read: Callable[[aiohttp.ClientResponse], Awaitable[T]],
        *,
        deadline: float,
        urgency: Urgency,
        is_watch: bool,
    ) -> T:
        """The deadline covers `read` too."""
        throttle, in_lane, session, timeout, response = self._throttle, False, None, None, None
        turn = await throttle.begin(urgency) if throttle else None
        try:
            in_lane = throttle is not None and not is_watch and await self._enter_lane()
            endpoint, session = self.endpoint, self._session
            async with asyncio.timeout(deadline) as timeout:
                self._under_way[session].add(timeout)
                if endpoint.authorization and (authorization := await endpoint.authorization()):
                    headers = {**(headers or {}), "Authorization": authorization}
                response = await session.request(
                    method,
                    URL(endpoint.server + target, encoded=True),
                    data=body,
                    headers=headers,
                    ssl=endpoint.tls,
                    server_hostname=endpoint.server_name,
                    proxy=endpoint.proxy,
                    allow_redirects=False,
                )
                if throttle:
                    throttle.end(turn)
                return await read(response)
        except aiohttp.ClientConnectorCertificateError as error:
            raise Unusable(f"the server's certificate does not verify: {error.certificate_error}") from None
        except aiohttp.ConnectionTimeoutError:
            raise Unreachable(f"no connection to {self.endpoint.server} within {CONNECT_TIMEOUT} s") from None
        except TimeoutError:
            if session is None or session.closed:
                raise Unreachable(f"{self.endpoint.server}: another connection was dead") from None
            await self._reconnect(session, timeout)
            raise RequestTimeout(f"no answer from {self.endpoint.server} within {deadline:.0f} s") from None
        except _BROKEN as error:
            raise Unreachable(f"{self.endpoint.server}: {str(error)[:300] or type(error).__name__}") from None
        finally:
            if response:
                _let_go(response)
            elif throttle:
                throttle.end(turn)
            if in_lane:
                self._lane.release()
            if session and timeout:
                self._under_way[session].remove(timeout)
            if len(self._under_way) > 1:
                await self._close_retired()

    async def _enter_lane(self) -> bool:
        if not self._lane.locked():
            return await self._lane.acquire()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LANE_PATIENCE):
                return await self._lane.acquire()
        return False

    async def _close_retired(self) -> None:
        for session in list(self._under_way):
            if self._under_way.get(session) == set() and session is not self._session:
                del self._under_way[session]
                await session.close()

    async def _reconnect(self, session: aiohttp.ClientSession, own: asyncio.Timeout | None) -> None:
        """Whatever swallowed one connection has probably swallowed the others, idle watches included."""
        if session is self._session:
            self.rotate(self.endpoint)
        for timeout in self._under_way[session]:
            if timeout is not own and not timeout.expired():
                timeout.reschedule(0)  # closing the session does not wake whoever reads from it
        await session.close()


def _let_go(response: aiohttp.ClientResponse) -> None:
    if response.connection and response.connection.transport and not response.content.is_eof():
        response.connection.transport.abort()  # a polite TLS close would wait on a frozen server
        response.close()
    else:
        response.release()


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
