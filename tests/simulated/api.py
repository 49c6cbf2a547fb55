"""The Kubernetes HTTP interface of a simulated tenant."""

import asyncio
import contextlib
import itertools
import re
import time

import orjson
from aiohttp import web

from syncer.sandbox import binaries
from tests.simulated.kinds import Refusal, typed
from tests.simulated.store import Selection
from tests.simulated.tenant import Call

_PATH = re.compile(
    r"/(?:api|apis(?=/[^/]+/v))/((?:[^/]+/)??v\d\w*)(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?(/status)?"
)
_BOOKMARK_SECONDS = 60
VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}


def call_for(tenant, path):
    match = _PATH.fullmatch(path)
    if not (kind := match and tenant.kind(match[1], match[3])):
        raise Refusal(404, "NotFound", "the server could not find the requested resource", {})
    return Call(kind, match[2] or "", match[4] or "", match[5] or "")


def discovery(tenant, path):
    """What the server says of itself at this path, if anything."""
    if path == "/version":
        return {"gitVersion": f"v{binaries.KUBERNETES}"}
    if path == "/apis":
        served = sorted({(kind.group, kind.api_version) for kind in tenant.served() if kind.group})
        return {
            "groups": [
                {"name": group, "versions": [{"groupVersion": version} for _, version in versions]}
                for group, versions in itertools.groupby(served, key=lambda each: each[0])
            ]
        }
    resources = [{"name": kind.plural} for kind in tenant.served() if path == f"/apis/{kind.api_version}"]
    return {"resources": resources} if resources else None


def reply(status, body, warnings=()):
    headers = [("Warning", f"299 - {orjson.dumps(warning).decode()}") for warning in warnings]
    return web.Response(
        status=status, body=orjson.dumps(body), content_type="application/json", headers=headers
    )


async def serve(tenant, call, request):
    query = request.query
    if request.method == "GET" and query.get("watch") in ("true", "1"):
        return await _watch(tenant, call.kind, Selection(call.namespace, query), request)
    body = orjson.loads(await request.content.read() or b"{}")
    call.manager = request.headers.get("User-Agent", "").partition("/")[0]
    call.is_apply = request.headers.get("Content-Type") == "application/apply-patch+yaml"
    return reply(*await answer(tenant, call, request.method, query, body), call.warnings)


async def answer(tenant, call, method, query, body):
    """The status and the body, for any request but a watch."""
    if method in VERBS:
        call.options = {key: query[key] for key in query if key == "fieldManager"}
        call.manager = query.get("fieldManager") or call.manager
        call.dry_run = "dryRun" in query or "dryRun" in body
        item = await getattr(tenant, "apply" if call.is_apply else VERBS[method])(call, body)
        return 201 if method == "POST" else 200, typed(call.kind, item)
    if call.name:
        return 200, typed(call.kind, tenant.get(call))
    selection, limit = Selection(call.namespace, query), int(query.get("limit", 0))
    metadata, items = tenant.store.page(call.resource, selection, limit, query.get("continue"))
    if "labelSelector" in query or "fieldSelector" in query:
        metadata.pop("remainingItemCount", None)
    if call.kind.is_custom:
        items = [typed(call.kind, item) for item in items]
    return 200, {**typed(call.kind, {"metadata": metadata, "items": items}), "kind": f"{call.kind.name}List"}


async def _watch(tenant, kind, selection, request):
    response = web.StreamResponse(headers={"Content-Type": "application/json"})
    await response.prepare(request)

    async def send(event, item):
        await tenant.awake.wait()
        await response.write(orjson.dumps({"type": event, "object": item}) + b"\n")

    end = time.monotonic() + int(request.query.get("timeoutSeconds", 1800))
    seen = int(request.query["resourceVersion"])
    try:
        with tenant.store.changes_since(kind.resource, seen) as changes:
            while (left := end - time.monotonic()) > 0.01:  # uvloop's timers count whole milliseconds
                pause = time.monotonic() + min(left, _BOOKMARK_SECONDS)
                while change := await _next(changes, pause):
                    seen, old, new = change
                    if event := selection.event(old, new):
                        item = old if event == "DELETED" else new
                        metadata = {**item["metadata"], "resourceVersion": str(seen)}
                        await send(event, typed(kind, {**item, "metadata": metadata}))
                if request.query.get("allowWatchBookmarks") == "true":
                    await send("BOOKMARK", typed(kind, {"metadata": {"resourceVersion": str(seen)}}))
    except Refusal as refusal:
        await send("ERROR", refusal.status)
    await tenant.awake.wait()
    return response


async def _next(changes, deadline):
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(deadline - time.monotonic()):
            return await changes.get()
    return None
