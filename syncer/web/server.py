"""An HTTP or HTTPS listener."""

import contextlib
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple

from aiohttp import web

# Seconds. It outlasts a burst of writes. A connection kept open by every tenant would add a fifth to memory.
_IDLE_TIMEOUT = 20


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
