"""The Kubernetes HTTP interface of a simulated tenant."""

import asyncio
import contextlib
import re
import time

import orjson
from aiohttp import web

from tests.simulated.kinds import KINDS, Refusal, typed
from tests.simulated.store import Selection
from tests.simulated.tenant import Call

_PATH = re.compile(r"/(?:api|apis/[^/]+)/v1(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?")
_BOOKMARK_SECONDS = 60
VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}


def call_for(path):
    match = _PATH.fullmatch(path)
    if not match or match[2] not in KINDS:
        raise Refusal(404, "NotFound", "the server could not find the requested resource", {})
    return Call(match[2], match[1] or "", match[3] or "")


def reply(status, body, warnings=()):
    headers = [("Warning", f"299 - {orjson.dumps(warning).decode()}") for warning in warnings]
    return web.Response(
        status=status, body=orjson.dumps(body), content_type="application/json", headers=headers
    )


async def serve(tenant, call, request):
    query = request.query
    if request.method in VERBS:
        body = orjson.loads(await request.content.read() or b"{}")
        call.options = {key: query[key] for key in query if key == "fieldManager"}
        call.manager = query.get("fieldManager") or request.headers.get("User-Agent", "").partition("/")[0]
        call.dry_run = "dryRun" in query or "dryRun" in body
        item = await getattr(tenant, VERBS[request.method])(call, body)
        return reply(201 if request.method == "POST" else 200, typed(call.resource, item), call.warnings)
    if call.name:
        return reply(200, typed(call.resource, tenant.get(call)))
    selection = Selection(call.namespace, query)
    if query.get("watch") in ("true", "1"):
        return await _watch(tenant, call.resource, selection, request)
    limit = int(query.get("limit", 0))
    metadata, items = tenant.store.page(call.resource, selection, limit, query.get("continue"))
    if "labelSelector" in query or "fieldSelector" in query:
        metadata.pop("remainingItemCount", None)
    version, kind = KINDS[call.resource]
    return reply(200, {"kind": f"{kind}List", "apiVersion": version, "metadata": metadata, "items": items})


async def _watch(tenant, resource, selection, request):
    response = web.StreamResponse(headers={"Content-Type": "application/json"})
    await response.prepare(request)

    async def send(kind, item):
        await tenant.awake.wait()
        await response.write(orjson.dumps({"type": kind, "object": item}) + b"\n")

    end = time.monotonic() + int(request.query.get("timeoutSeconds", 1800))
    seen = int(request.query["resourceVersion"])
    try:
        with tenant.store.changes_since(resource, seen) as changes:
            while (left := end - time.monotonic()) > 0.01:  # uvloop's timers count whole milliseconds
                pause = time.monotonic() + min(left, _BOOKMARK_SECONDS)
                while change := await _next(changes, pause):
                    seen, old, new = change
                    if kind := selection.event(old, new):
                        item = old if kind == "DELETED" else new
                        metadata = {**item["metadata"], "resourceVersion": str(seen)}
                        await send(kind, typed(resource, {**item, "metadata": metadata}))
                if request.query.get("allowWatchBookmarks") == "true":
                    await send("BOOKMARK", typed(resource, {"metadata": {"resourceVersion": str(seen)}}))
    except Refusal as refusal:
        await send("ERROR", refusal.status)
    await tenant.awake.wait()
    return response


async def _next(changes, deadline):
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(deadline - time.monotonic()):
            return await changes.get()
    return None
