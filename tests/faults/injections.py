"""Faults for `Proxy.inject`, and the requests to aim them at."""

import asyncio
import json

from aiohttp import web

from tests.support.objects import CLASSES

_TOO_DEEP = b"[" * 200_000 + b"]" * 200_000


def class_list(exchange):
    return exchange.method == "GET" and exchange.path == CLASSES and not exchange.is_watch


def class_watch(exchange):
    return exchange.path == CLASSES and exchange.is_watch


def write(exchange):
    return exchange.is_write


def anything(exchange):
    return True


def class_create(exchange):
    return exchange.is_write and exchange.path == CLASSES


def about_class(name):
    """Every request for this one class: its get, create, update and delete."""

    def matches(exchange):
        is_create = exchange.method == "POST" and exchange.path == CLASSES
        return purpose(exchange)[2] == name if is_create else exchange.path == f"{CLASSES}/{name}"

    return matches


def manifest_write(exchange):
    return exchange.is_write and "/configmaps" in exchange.path and b"manifest.yaml" in exchange.body


def purpose(exchange):
    """What stays the same when a write is tried again. An Event's own name may not."""
    body = json.loads(exchange.body or "{}")
    about = body.get("involvedObject") or body.get("metadata", {})
    return exchange.method, exchange.path, about.get("name"), body.get("reason")


def _status(code):
    return {"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": "injected", "code": code}


def status(code, headers=None):
    async def fault(exchange):
        return web.json_response(_status(code), status=code, headers=headers)

    return fault


def answer(body):
    async def fault(exchange):
        return web.json_response(body)

    return fault


def page(code, text, content_type):
    async def fault(exchange):
        return web.Response(status=code, text=text, content_type=content_type)

    return fault


def refusal(code, reason):
    """A Status that names the class of a create, as an apiserver's does."""

    async def fault(exchange):
        details = {"name": purpose(exchange)[2], "group": "storage.k8s.io", "kind": "storageclasses"}
        return web.json_response({**_status(code), "reason": reason, "details": details}, status=code)

    return fault


def slow(seconds):
    """Not for watches."""

    async def fault(exchange):
        await asyncio.sleep(seconds)
        return await exchange.forward()

    return fault


_ELSEWHERE = {"name": "elsewhere", "uid": "00000000-0000-0000-0000-000000000001", "resourceVersion": "1"}
_NO_ROUTE = {
    **_status(404),
    "metadata": {},
    "reason": "NotFound",
    "message": "no such cluster",
    "details": {},
}
# What a gateway may say in place of the apiserver. None of it shows that an object exists, or does not.
GATEWAY_ANSWERS = {
    "404-html": page(404, "<html><body><h1>404 Not Found</h1></body></html>", "text/html"),
    "404-text": page(404, "404 page not found\n", "text/plain"),
    "404-status": page(404, json.dumps(_NO_ROUTE), "application/json"),
    "200-html": page(200, "<html><body>Sign in</body></html>", "text/html"),
    "200-empty": answer({"metadata": {}}),
    "200-other-object": answer({"kind": "Service", "apiVersion": "v1", "metadata": _ELSEWHERE}),
    "200-other-list": answer(
        {"kind": "ServiceList", "apiVersion": "v1", "metadata": {"resourceVersion": "1"}, "items": []}
    ),
}


async def lost_reply(exchange):
    await exchange.forward()
    return exchange.hang_up()


async def error_after_the_write(exchange):
    await exchange.forward()
    return web.Response(status=502, text="<html>Bad Gateway</html>")


async def no_reply(exchange):
    await asyncio.Future()


async def half_a_body(exchange):
    whole = (await exchange.forward()).body
    return web.Response(body=whole[: len(whole) // 2], content_type="application/json")


async def second_page_expired(exchange):
    """Takes two hits: a first page with none of the items, then a 410 for the rest."""
    if "continue" in exchange.query:
        return await status(410)(exchange)
    page = json.loads((await exchange.forward()).body)
    return web.json_response({**page, "items": [], "metadata": {**page["metadata"], "continue": "more"}})


async def list_too_deep(exchange):
    return web.Response(body=b'{"metadata":{"resourceVersion":"1"},"items":' + _TOO_DEEP + b"}")


def _watch_that_sends(*chunks, ends=False):
    async def fault(exchange):
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(exchange.request)
        for chunk in chunks:
            await response.write(chunk)
        if not ends:
            await asyncio.Future()  # so only the daemon's own judgement gets it a new watch
        return response

    return fault


watch_expired = _watch_that_sends(json.dumps({"type": "ERROR", "object": _status(410)}).encode() + b"\n")
truncated_line = _watch_that_sends(b'{"type":"DELETED","object":{"metadata":{"name":"kept"', ends=True)
line_too_deep = _watch_that_sends(b'{"type":"ADDED","object":' + _TOO_DEEP + b"}\n")
# A gibibyte without a newline.
oversized_line = _watch_that_sends(b'{"type":"ADDED","object":"', *[b"x" * 2**20] * 1024)
