"""/metrics, /healthz and /readyz. No tenant's health affects a probe."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

from aiohttp import web
from prometheus_client import generate_latest

from syncer import telemetry

_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"
_TICK = 0.5


class Probes:
    def __init__(self, is_ready: Callable[[], bool]) -> None:
        self._is_ready = is_ready

    async def handle(self, request: web.BaseRequest) -> web.Response:
        match request.path:
            case "/metrics":
                return web.Response(body=generate_latest(), headers={"Content-Type": _EXPOSITION})
            case "/readyz" if not self._is_ready():
                return web.Response(status=503, text="super has not been read yet\n")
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
