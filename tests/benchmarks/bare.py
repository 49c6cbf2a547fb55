"""What a write costs a client that does nothing else: the least that the daemon could spend on one."""

import asyncio
import contextlib
import time

import aiohttp
import orjson

from syncer.kube.endpoint import tls_context
from tests.support.objects import NAMESPACES

_AT_ONCE = 16
_EVENT = orjson.dumps({"metadata": {"generateName": "bare-"}, "message": "x" * 200})


async def cpu_of_a_bare_write(tenants):
    """Seconds of CPU for each POST, with one to each tenant on a warm connection."""

    async def post_to_each(pending):
        for session, url in pending:
            async with session.post(url, data=_EVENT, raise_for_status=True) as response:
                orjson.loads(await response.read())

    async with contextlib.AsyncExitStack() as stack:
        targets = []
        for plane in (tenant.plane for tenant in tenants):
            tls = tls_context(plane.ca.cert.decode(), plane.admin)
            session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=tls, keepalive_timeout=600))
            url = f"{plane.server}{NAMESPACES}/default/events?dryRun=All"
            targets.append((await stack.enter_async_context(session), url))
        costs = []
        for _ in range(4):  # the first round connects
            began, pending = time.thread_time(), iter(targets)
            await asyncio.gather(*(post_to_each(pending) for _ in range(_AT_ONCE)))
            costs.append((time.thread_time() - began) / len(targets))
    return min(costs)
