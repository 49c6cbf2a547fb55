"""Reading a whole collection, page by page."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import orjson

from syncer.kube.client import MAX_OBJECT, OBJECT_TOO_LARGE, Client, Json, Query
from syncer.kube.errors import OverLimit, Unreachable, parsing

_MAX_PAGE_BYTES = MAX_OBJECT + 2**16  # one object of the largest size, and its wrapping
_PAGE_SIZE, _SMALL_FIRST_PAGE = 500, 4
_MAX_EMPTY_PAGES = 1000
_METADATA_ONLY = {
    "Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
}


@dataclass(frozen=True)
class Collection:
    name: str  # for people
    paths: tuple[str, ...]  # the same objects in each API version that we can read, best first
    selectors: Mapping[str, str] = field(default_factory=dict)
    limit: int | None = None
    # An open TLS connection keeps buffers of twice its largest read, up to 600 KiB. So a bulky collection
    # begins with a small page, and if there is more, each full page closes its connection. Pages that
    # were shrunk to fit do not: there may be thousands, and each would cost a handshake.
    is_bulky: bool = False

    def check_size(self, count: int) -> None:
        if self.limit is not None and count > self.limit:
            raise OverLimit(f"there are more {self.name} than the limit of {self.limit:,}")


def key_of(obj: Json) -> str:
    metadata = obj["metadata"]
    name: str = "" + metadata["name"]
    return f"{metadata['namespace']}/{name}" if metadata.get("namespace") else name


async def read_all(
    client: Client,
    collection: Collection,
    path: str,
    take: Callable[[Json], None],
    metadata_only: bool = False,
) -> str:
    """Hand every object to `take`, and return the list's version. It raises unless the list was whole."""
    page_size, count, empty_pages = _PAGE_SIZE, 0, 0
    position: Query = {}
    while True:
        limit = min(page_size, _SMALL_FIRST_PAGE) if collection.is_bulky and not position else page_size
        headers = dict(_METADATA_ONLY) if metadata_only else {}
        if collection.is_bulky and limit == _PAGE_SIZE:
            headers["Connection"] = "close"
        query = {**collection.selectors, **position, "limit": limit}
        try:
            page = await client.request("list", path, query, headers=headers, max_bytes=_MAX_PAGE_BYTES)
        except OverLimit:
            if limit == 1:
                raise
            page_size = max(1, limit // 8)
            continue
        with parsing():
            items, metadata = page["items"] or [], page["metadata"]
            count += len(items)
            collection.check_size(count + (metadata.get("remainingItemCount") or 0))
            if len(items) == 1 and len(orjson.dumps(items[0])) > MAX_OBJECT:
                raise OverLimit(OBJECT_TOO_LARGE)
            for item in items:
                take(item)
            if not metadata.get("continue"):
                return str(int(metadata["resourceVersion"]))
            position = {"continue": str(metadata["continue"])}
        empty_pages += not items
        if empty_pages > _MAX_EMPTY_PAGES:
            raise Unreachable("the list never ends")
        await asyncio.sleep(0)
