"""Reading an apiserver's responses within limits, and checking that they are what was asked for."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any, NoReturn

import aiohttp
import orjson

from syncer import jsontext
from syncer.kube.errors import ApiError, OverLimit, Unreachable, parsing
from syncer.masking import masked
from syncer.runtime import timings
from syncer.runtime.ratelimit import TokenBucket

Json = dict[str, Any]

MIB = 2**20
MAX_OBJECT = 4 * MIB
# etcd stores up to 1.5 MiB, and JSON can take six bytes for one. Tenants' objects are reflected into
# super, so a limit that one of them could pass would let one tenant make super unreadable.
_MAX_OBJECT_IN_SUPER = 16 * MIB
_LARGE, _PAUSE_BEFORE_LARGE = 256 * 1024, 0.01


class Reader:
    """The limits for one cluster. Reads from a tenant are also rate-limited, to bound their CPU use."""

    def __init__(self, *, is_tenant: bool) -> None:
        self.max_object = MAX_OBJECT if is_tenant else _MAX_OBJECT_IN_SUPER
        self._pace = TokenBucket(burst=32 * MIB, per_second=16 * MIB) if is_tenant else None
        self._large = asyncio.Lock()

    def too_large(self) -> OverLimit:
        return OverLimit(f"an object is larger than the limit of {self.max_object // MIB} MiB")

    async def document(self, response: aiohttp.ClientResponse, max_bytes: int | None = None) -> Json:
        text = bytearray()
        while chunk := await self._next_chunk(response):
            text += chunk
            if len(text) > (max_bytes or self.max_object):
                raise self.too_large()
        return await self.parse(text)

    async def events(
        self, response: aiohttp.ClientResponse, timeout: asyncio.Timeout, handle: Callable[[Json], None]
    ) -> None:
        buffer = bytearray()
        while chunk := await self._next_chunk(response):
            buffer += chunk
            lines: list[bytearray] = []
            if b"\n" in chunk:
                *lines, buffer = buffer.split(b"\n")
            if max(map(len, [buffer, *lines])) > self.max_object:
                raise self.too_large()
            for line in filter(None, lines):
                handle(await self.parse(line))
                if self._pace:  # tenants take turns, since a thousand may each send a burst at once
                    await _take_turns(timeout)
            chunk, lines, line = b"", [], bytearray()  # an idle watch must not keep its last event
            await asyncio.sleep(0)  # on a busy watch the read never blocks, so other tasks would starve
        if buffer:
            raise Unreachable("the watch ended in the middle of an event")

    async def raise_error(self, response: aiohttp.ClientResponse) -> NoReturn:
        status: Json = {}
        with contextlib.suppress(Unreachable):  # a gateway answers in HTML or plain text
            status = await self.document(response)
        wait = response.headers.get("Retry-After", "")[:9]
        raise ApiError(
            response.status,
            error_text(status.get("message", response.reason or "")),
            min(int(wait), timings.LONGEST_RETRY_AFTER) if wait.isdecimal() else 0,
            str(status.get("reason", ""))[:64] if status.get("kind") == "Status" else "",
        )

    async def _next_chunk(self, response: aiohttp.ClientResponse) -> bytes:
        chunk = await response.content.readany()
        if self._pace and chunk:
            await self._pace.take(len(chunk))
        return chunk

    async def parse(self, text: bytearray, max_keys: int = jsontext.MAX_KEYS) -> Json:
        """A tenant's large objects are parsed one at a time, with a pause, so that other tasks can run."""
        if self._pace and len(text) > _LARGE:
            async with self._large:
                await asyncio.sleep(_PAUSE_BEFORE_LARGE)
            if why := jsontext.why_too_complex(text, max_keys):
                raise OverLimit(f"an object has {why}")
        with parsing():
            document = orjson.loads(text)
            if not isinstance(document, dict):
                raise TypeError("not a JSON object")
        return document


async def _take_turns(timeout: asyncio.Timeout) -> None:
    """Yield to other tasks. The server is not to blame for that wait, so its deadline moves."""
    clock = asyncio.get_running_loop().time
    began = clock()
    await asyncio.sleep(0)
    if deadline := timeout.when():
        timeout.reschedule(deadline + clock() - began)


def error_text(message: object) -> str:
    """An admission policy may quote the object that it refuses, and the text goes into Events and the log."""
    return masked(str(message)[:4000])[:1000]


def check_type(answer: Json, collection: str, suffix: str = "") -> None:
    """Raise unless the answer's apiVersion and kind fit this collection. A gateway may send any 200."""
    with parsing():
        version, kind = answer["apiVersion"], answer["kind"]
        is_metadata_only = kind == f"PartialObjectMetadata{suffix}"
        # A built-in resource's plural begins like its kind. A CRD's plural can be anything.
        is_built_in = "/" not in version or ".k8s.io/" in version
        stem = kind.removesuffix(suffix)[:-1].lower() if is_built_in else ""
        fits = f"/{version}/" in collection and collection.rpartition("/")[2].startswith(stem)
        if not (kind.endswith(suffix) and (fits or is_metadata_only) and type(answer["metadata"]) is dict):
            raise TypeError(f"a {kind:.60} in place of {collection.rpartition('/')[2]}")


def check_object(answer: Json, collection: str, name: str | None) -> Json:
    check_type(answer, collection)
    if name and answer["metadata"].get("name") != name:
        raise Unreachable(f"the answer is not what an apiserver sends (it is not about {name!r})")
    return answer
