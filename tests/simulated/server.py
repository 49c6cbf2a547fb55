"""The simulator's process. A client certificate's name is the tenant, made when it first calls."""

import asyncio
import gc
import logging
import ssl
import sys
import time
from collections import Counter, defaultdict

import orjson
import uvloop
from aiohttp import web

from syncer import telemetry
from tests.simulated import api
from tests.simulated.kinds import Refusal
from tests.simulated.network import network
from tests.simulated.tenant import Tenant


class Server:
    def __init__(self):
        self._tenants = {}
        self._counts = Counter()
        self._arrivals = defaultdict(dict)

    def _tenant(self, name):
        if name not in self._tenants:
            self._tenants[name] = Tenant(name)
        return self._tenants[name]

    async def handle(self, request):
        if request.path.startswith("/control/"):
            action = getattr(self, f"control_{request.path.removeprefix('/control/')}")
            arguments = orjson.loads(await request.content.read())["arguments"]
            return api.reply(200, {"result": await action(**arguments)})
        tenant = self._tenant(request.get_extra_info("peercert")["subject"][-1][0][1])
        from_daemon = request.headers.get("User-Agent", "").startswith("class-syncer/")
        self._counts["requests"] += from_daemon
        if from_daemon:
            await network.connect(request.task)
            await network.travel()
        await tenant.awake.wait()
        if about_itself := api.discovery(tenant, request.path):
            return api.reply(200, about_itself)
        call = None
        try:
            call = api.call_for(tenant, request.path)
            response = await api.serve(tenant, call, request)
        except Refusal as refusal:
            response = api.reply(refusal.code, refusal.status)
        except ConnectionError:  # the client left
            return web.Response()
        if call and request.method in api.VERBS and not call.dry_run:
            if from_daemon:
                self._counts["writes"] += 1
                tenant.writes.append((api.VERBS[request.method], call.resource, call.name, response.status))
            if call.resource == "storageclasses" and response.status == 201:
                self._arrivals[call.name][tenant.name] = time.monotonic()
        if from_daemon:
            await network.travel()
        return response

    async def control_counts(self):
        return {key: self._counts[key] for key in ("requests", "writes")}

    async def control_writes(self, tenant):
        return self._tenant(tenant).writes

    async def control_watches(self, tenant, resource):
        return len(self._tenant(tenant).store.watches[resource])

    async def control_hang(self, tenants):
        for name in tenants:
            self._tenant(name).awake.clear()

    async def control_wake(self):
        for tenant in self._tenants.values():
            tenant.awake.set()

    async def control_empty(self):
        for tenant in self._tenants.values():
            await tenant.close()
        self._tenants.clear()
        gc.collect()

    async def control_delay(self, round_trip):
        network.round_trip = round_trip

    async def control_preload(self, tenant, path, body, names):
        found = self._tenant(tenant)
        found.preload(api.call_for(found, path), body, names)

    async def control_preload_each(self, tenant, path, bodies):
        for body in bodies:
            await self.control_preload(tenant, path, body, [body["metadata"]["name"]])

    async def control_arrivals(self, name, count, seconds):
        deadline = time.monotonic() + seconds
        while len(self._arrivals[name]) < count and time.monotonic() < deadline:
            await asyncio.sleep(0.002)
        return self._arrivals[name]


async def main(port, ca, pair):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=ca)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(pair)
    server = web.Server(Server().handle, handler_cancellation=True, access_log=None)
    listener = await asyncio.get_running_loop().create_server(
        server, "127.0.0.1", int(port), ssl=context, backlog=4096
    )
    await listener.serve_forever()


if __name__ == "__main__":
    gc.disable()  # a collection over every tenant's objects would pass for a delay of the daemon's
    logging.getLogger("asyncio").addFilter(telemetry.is_news)
    uvloop.run(main(*sys.argv[1:]))
