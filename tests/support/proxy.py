"""An unreliable network between the daemon and an apiserver."""

import asyncio
import contextlib
import socket
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass

import aiohttp
from aiohttp import web

from syncer import pki

_REQUEST_HEADERS = ("Accept", "Content-Type", "User-Agent")
_RESPONSE_HEADERS = ("Content-Type", "Retry-After", "Warning")


def _some(headers, names):
    return [(name, value) for name in names for value in headers.getall(name, ())]


class _Listener(socket.socket):
    """Knows every connection, even one in a TLS handshake or goodbye, which aiohttp has no hold of."""

    def __init__(self):
        super().__init__(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        self._connections = []

    def accept(self):
        connection, address = super().accept()
        self._connections.append(connection)
        return connection, address

    def outgoing(self, address):
        self._connections.append(socket.socket(*address[:3]))
        return self._connections[-1]

    def break_all(self):
        for connection in self._connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    async def wait_closed(self):
        async with asyncio.timeout(45):
            while any(connection.fileno() != -1 for connection in self._connections):
                self.break_all()
                await asyncio.sleep(0.005)


class Exchange:
    """One request. `status` is the apiserver's answer, or None while the request has not reached it."""

    def __init__(self, request, body, send):
        self.request, self.body, self._send = request, body, send
        self.method, self.path, self.query = request.method, request.path, request.query
        self.is_watch = self.query.get("watch") in ("true", "1")
        self.is_write = self.method != "GET" and "dryRun" not in self.query
        self.status = None
        self.client_port = (request.get_extra_info("peername") or (None, None))[1]

    @contextlib.asynccontextmanager
    async def upstream(self):
        headers = _some(self.request.headers, _REQUEST_HEADERS)
        async with self._send(self.method, self.request.rel_url, data=self.body, headers=headers) as answer:
            self.status = answer.status
            yield answer

    async def forward(self):
        """The apiserver's whole answer, not yet sent to the client."""
        async with self.upstream() as answer:
            headers = _some(answer.headers, _RESPONSE_HEADERS)
            return web.Response(status=answer.status, body=await answer.read(), headers=headers)

    def hang_up(self):
        if self.request.transport:
            self.request.transport.abort()
        return web.Response()


@dataclass
class Injection:
    fault: Callable
    when: Callable
    times: float
    hits: int = 0


class Proxy:
    """A context manager. Whoever has a certificate of the cluster's CA is forwarded as its administrator."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.exchanges = []
        self._injections = []
        self._watches, self._silenced = set(), set()
        self._thawed, self._released = asyncio.Event(), asyncio.Event()
        self._thawed.set()
        self._released.set()
        self._is_held = lambda watch: True

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._open(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def config(self):
        return self.cluster.config(self.server)

    def freeze(self):
        """Accept requests and say nothing, on open watches too."""
        self._in_loop(self._thawed.clear)

    def thaw(self):
        self._in_loop(self._thawed.set)

    def switch_to(self, cluster):
        """Break every connection, and forward new ones to this cluster, under the same certificate."""

        def switch():
            self._sockets.break_all()
            self._sessions.append(self._session_with(cluster.plane))

        self._in_loop(switch)

    def silence_watches(self):
        """The watches open now stay open, and never deliver or end. New ones work."""
        self._in_loop(lambda: self._silenced.update(self._watches))

    def hold_watches(self, which=lambda watch: True):
        """These watches do not deliver until `release_watches`. Other requests work."""
        self._is_held = which
        self._in_loop(self._released.clear)

    def release_watches(self):
        self._in_loop(self._released.set)

    def cut_watches(self):
        """Reset the connection of each open watch."""
        self._in_loop(lambda: [watch.hang_up() for watch in list(self._watches)])

    def watching(self, resource):
        """Whether a watch of this resource is open, and not silenced."""
        return self._in_loop(lambda: any(w.path.endswith(resource) for w in self._watches - self._silenced))

    def inject(self, fault, when=lambda exchange: True, times=1):
        """Let `await fault(exchange)` answer the next requests that match. The result counts its `hits`."""
        injection = Injection(fault, when, times)
        self._in_loop(lambda: self._injections.append(injection))
        return injection

    def writes(self):
        """The writes that were asked of it, as (method, path)."""
        return [(each.method, each.path) for each in self.exchanges if each.is_write]

    def heal(self):
        """Drop the injections, thaw, and release the watches."""
        self._in_loop(self._injections.clear)
        self.thaw()
        self.release_watches()

    def _in_loop(self, action):
        async def act():
            return action()

        return asyncio.run_coroutine_threadsafe(act(), self._loop).result()

    def _session_with(self, plane):
        outward = ssl.create_default_context(cadata=plane.ca.cert.decode())
        pki.load_into(outward, plane.admin)
        connector = aiohttp.TCPConnector(ssl=outward, limit=0, socket_factory=self._sockets.outgoing)
        return aiohttp.ClientSession(plane.server, connector=connector, timeout=aiohttp.ClientTimeout())

    async def _open(self):
        plane, self._sockets = self.cluster.plane, _Listener()
        inward = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=plane.ca.cert.decode())
        inward.verify_mode = ssl.CERT_REQUIRED
        pki.load_into(inward, plane.issue("proxy", hosts=["127.0.0.1", "localhost"]))
        self._sessions = [self._session_with(plane)]
        self._runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True, access_log=None))
        await self._runner.setup()
        self._sockets.bind(("127.0.0.1", 0))
        self.server = f"https://127.0.0.1:{self._sockets.getsockname()[1]}"
        await web.SockSite(self._runner, self._sockets, ssl_context=inward).start()

    async def _close(self):
        # asyncio never closes a connection whose server stops between its accept and its transport.
        self._loop.remove_reader(self._sockets)
        await asyncio.sleep(0)
        for site in self._runner.sites:
            await site.stop()
        self._sockets.break_all()
        await self._runner.cleanup()
        for session in self._sessions:
            await session.close()
        await self._sockets.wait_closed()

    async def _handle(self, request):
        send = self._sessions[-1].request  # a request that began before a switch stays with its cluster
        exchange = Exchange(request, await request.content.read(), send)
        self.exchanges.append(exchange)
        await self._thawed.wait()
        try:
            for injection in self._injections:
                if injection.hits < injection.times and injection.when(exchange):
                    injection.hits += 1
                    return await injection.fault(exchange)
            response = await (self._stream(exchange) if exchange.is_watch else exchange.forward())
        except (aiohttp.ClientError, ConnectionError):
            response = exchange.hang_up()
        await self._thawed.wait()
        return response

    async def _stream(self, watch):
        self._watches.add(watch)
        try:
            async with watch.upstream() as answer:
                headers = _some(answer.headers, _RESPONSE_HEADERS)
                response = web.StreamResponse(status=answer.status, headers=headers)
                await response.prepare(watch.request)
                async for chunk in answer.content.iter_any():
                    await self._may_deliver(watch)
                    await response.write(chunk)
            await self._may_deliver(watch)
            return response
        finally:
            self._watches.discard(watch)

    async def _may_deliver(self, watch):
        while not self._thawed.is_set() or (not self._released.is_set() and self._is_held(watch)):
            await (self._released if self._thawed.is_set() else self._thawed).wait()
        if watch in self._silenced:
            await asyncio.Future()  # until the client gives up
