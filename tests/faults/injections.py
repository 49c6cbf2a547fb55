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
