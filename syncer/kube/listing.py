"""Reading a whole collection, page by page."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import orjson

from syncer.kube import shapes
from syncer.kube.client import Client, Json, Query
from syncer.kube.errors import OverLimit, Unreachable, parsing
from syncer.kube.responses import MAX_OBJECT
from syncer.runtime.tasks import TimeSlice

_PAGE_OVERHEAD = 2**16
_PAGE_SIZE, _SMALL_PAGE, _IN_SMALL_PAGES = 500, 4, 16
_MAX_EMPTY_PAGES = 1000
_LONGEST_KEY = 63 + 1 + 253
_METADATA_ONLY = {
    "Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
}
METADATA_EVENTS = {"Accept": _METADATA_ONLY["Accept"].replace("MetadataList", "Metadata")}


@dataclass(frozen=True)
class Collection:
    name: str  # as shown in messages
    paths: tuple[str, ...]  # the same objects in each API version that we can read, best first
    selectors: Mapping[str, str] = field(default_factory=dict)
    limit: int | None = None
    # An open TLS connection keeps buffers of twice its largest read, up to 600 KiB for each tenant. So a
    # bulky collection begins with a few small pages, and if there is more, each full page closes its
    # connection. Pages that were shrunk to fit do not: there may be thousands, each with a handshake.
    is_bulky: bool = False
    is_metadata_only: bool = False
    shape: type[shapes.Object] = shapes.Object

    def check_size(self, count: int) -> None:
        if self.limit is not None and count > self.limit:
            raise OverLimit(f"there are more {self.name} than the limit of {self.limit:,}")


def key_of(obj: Json) -> str:
    """`name` or `namespace/name`. Call it inside `parsing()`."""
    name, namespace = obj["metadata"]["name"], obj["metadata"].get("namespace")
    key: str = f"{namespace}/{name}" if namespace else name
    if not isinstance(name, str) or not 0 < len(key) <= _LONGEST_KEY:
        raise ValueError("an object's name is not valid")
    return key


async def read_all(client: Client, collection: Collection, path: str, take: Callable[[Json], None]) -> str:
    """Pass every object to `take`, and return the list's resourceVersion. Raises if the list is cut short."""
    page_size, count, empty_pages = _PAGE_SIZE, 0, 0
    position: Query = {}
    while True:
        limit = min(page_size, _SMALL_PAGE) if collection.is_bulky and count < _IN_SMALL_PAGES else page_size
        headers = dict(_METADATA_ONLY) if collection.is_metadata_only else {}
        if collection.is_bulky and limit == _PAGE_SIZE:
            headers["Connection"] = "close"
        max_bytes = (client.reader.max_object if limit == 1 else MAX_OBJECT) + _PAGE_OVERHEAD
        query = {**collection.selectors, **position, "limit": limit}
        try:
            page = await client.page(path, query, headers, max_bytes)
        except OverLimit:
            if limit == 1:
                raise
            page_size = max(1, limit // 8)
            continue
        time_slice = TimeSlice()
        with parsing():
            items, metadata = page["items"] or [], page["metadata"]
            count += len(items)
            collection.check_size(count + (metadata.get("remainingItemCount") or 0))
            if len(items) == 1 and len(orjson.dumps(items[0])) > client.reader.max_object:
                raise client.reader.too_large()
            token, version = metadata.get("continue"), metadata.get("resourceVersion")
            for item in items:
                key_of(item)
        for item in items:
            shapes.read(item, collection.shape, take)
            await time_slice.yield_if_used()
        if not token:
            with parsing():
                return str(int(version))
        position = {"continue": str(token)}
        empty_pages += not items
        if empty_pages > _MAX_EMPTY_PAGES:
            raise Unreachable("the list never ends")
        await asyncio.sleep(0)


async def has_reached(client: Client, collection: Collection, path: str, version: int) -> bool:
    """Whether the server is at this version or a later one. After an etcd restore it is not."""
    query: Query = {**collection.selectors, "limit": 1}
    page = await client.page(path, query, _METADATA_ONLY, client.reader.max_object + _PAGE_OVERHEAD)
    with parsing():
        is_partial = not page["items"] and page["metadata"].get("continue")
        return not is_partial and int(page["metadata"]["resourceVersion"]) >= version
