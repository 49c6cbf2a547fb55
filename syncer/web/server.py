"""An HTTP or HTTPS listener, and its /metrics, /healthz and /readyz. No tenant's health affects a probe."""

import asyncio
import contextlib
import ssl
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple

from aiohttp import web
from prometheus_client import generate_latest

from syncer import telemetry

# Seconds: longer than a burst of writes. An idle connection from every tenant would add 20% to memory.
_IDLE_TIMEOUT = 20

_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"
_TICK = 0.5


class Address(NamedTuple):
    host: str | None  # None for every interface, in each IP family that the kernel has
    port: int


class CannotListen(Exception):
    pass


@contextlib.asynccontextmanager
async def serving(
    handle: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]],
    address: Address,
    flag: str,
    tls: ssl.SSLContext | None = None,
) -> AsyncIterator[None]:
    server = web.Server(
        handle, access_log=None, keepalive_timeout=_IDLE_TIMEOUT, lingering_time=1, auto_decompress=False
    )
    runner = web.ServerRunner(server, shutdown_timeout=0.5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *address, ssl_context=tls, backlog=1024).start()
        except OSError as error:
            raise CannotListen(
                f"{flag}: cannot listen on {address.host or ''}:{address.port}: {error.strerror}"
            ) from None
        yield
    finally:
        await runner.cleanup()


class Probes:
    def __init__(self, is_ready: Callable[[], bool]) -> None:
        self._is_ready = is_ready

    async def handle(self, request: web.BaseRequest) -> web.Response:
        match request.path:
            case "/metrics":
                return web.Response(body=generate_latest(), headers={"Content-Type": _EXPOSITION})
            case "/readyz" if not self._is_ready():
                return web.Response(status=503, text="it has not read enough of super yet, or is stopping\n")
            case "/healthz" | "/readyz":
                return web.Response(text="ok\n")
        return web.Response(status=404, text="try /metrics, /healthz or /readyz\n")


async def measure_loop_lag() -> None:
    recent: deque[float] = deque([0.0], maxlen=int(30 / _TICK))
    telemetry.LOOP_LAG.set_function(lambda: max(recent))
    telemetry.TASKS.set_function(lambda: len(asyncio.all_tasks()))
    while True:
        before = time.monotonic()
        await asyncio.sleep(_TICK)
        recent.append(time.monotonic() - before - _TICK)
