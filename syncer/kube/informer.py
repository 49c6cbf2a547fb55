"""A cache of one collection, kept current by list and watch."""

import asyncio
import contextlib
import math
import random
import time
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from syncer.kube.client import Client, Json
from syncer.kube.errors import ApiError, KubeError, OverLimit, RequestTimeout, parsing
from syncer.kube.listing import Collection, key_of, read_all
from syncer.kube.pacing import Wakeup, reconnect_delay, to_the_beat
from syncer.kube.signals import Signal

T = TypeVar("T")

_WATCH_GRACE = 5
# A new list now and then repairs what no watch reports, such as an etcd restore under a running apiserver.
_RELIST_AFTER = (1500, 2100)
_BLIND_FOR = 3.0
_STEADY_AFTER = 20  # a watch that lasted this long ends the backoff


class Cadence(NamedTuple):
    # A watch is asked to end after this long. One that does not is dead, so this bounds how late we notice.
    seconds: tuple[int, int] = (68, 78)
    on_the_beat: bool = False  # a watch begins up to a second late, together with others
    after_list: float = 0.0  # the pause before the first watch


PROMPT = Cadence()
# For collections that share a client with a prompt watch, whose death restarts them too.
RELAXED = Cadence((280, 320))


class Informer(Generic[T]):
    """`project` keeps what the caller needs of each object, or None to forget it.

    `on_change(key, old)` follows each change, and `on_status()` each change of `is_current` or `error`.
    """

    def __init__(
        self,
        client: Client,
        collection: Collection,
        project: Callable[[Json], T | None],
        on_change: Callable[[str, T | None], None] = lambda *_: None,
        on_status: Callable[[], None] = lambda: None,
        cadence: Cadence = PROMPT,
    ) -> None:
        self.items: dict[str, T] = {}
        self.path = collection.paths[0]
        self.was_listed = False
        self.watch_began: Signal[[]] = Signal()  # the first one after each list
        self.error: KubeError | None = None
        self.last_contact = 0.0  # on the wall clock
        self._client, self._collection, self._project = client, collection, project
        self._on_change, self._on_status, self._cadence = on_change, on_status, cadence
        self._version = 0
        # Keys that `learn` moved past the watch, with the version up to which events for them are old news.
        self._ahead: dict[str, int] = {}
        self._watching: asyncio.Timeout | None = None
        self._pause = Wakeup()

    @property
    def is_current(self) -> bool:
        return self.was_listed and self.error is None

    @property
    def is_absent(self) -> bool:
        """The server does not have this API."""
        return self.error is not None and self.error.status == 404

    @property
    def has_answered(self) -> bool:
        return self.was_listed or self.error is not None

    async def run(self) -> None:
        failures = 0
        while True:
            began, longest = time.monotonic(), math.inf
            if await self.list_once():
                listed = time.monotonic()
                await self._watch_until_broken()
                if self.error is None:  # we still count as current, so must not stay blind for long
                    longest = max(_BLIND_FOR, 10 * (listed - began))
                if time.monotonic() - listed > _STEADY_AFTER and not isinstance(self.error, OverLimit):
                    failures = 0
            failures += 1
            asked = self.error.retry_after if self.error else 0
            await self._pause.wait(max(min(reconnect_delay(failures), longest), asked))

    async def list_once(self) -> bool:
        """Build the new content aside, and swap it in only when it is whole."""
        fresh: dict[str, T] = {}
        self._ahead.clear()

        def take(obj: Json) -> None:
            if (item := self._project(obj)) is not None:
                fresh[key_of(obj)] = item

        for path in self._collection.paths:
            try:
                self._version = int(await read_all(self._client, self._collection, path, take))
                break
            except KubeError as error:
                if error.status != 404 or path == self._collection.paths[-1]:
                    self._fail(error)
                    return False
        # What we wrote while the list was on its way is newer than the list.
        self._ahead = {key: version for key, version in self._ahead.items() if version > self._version}
        fresh |= {key: self.items[key] for key in self._ahead if key in self.items}
        stale, self.items = self.items, fresh
        self.path, self.was_listed, self.error, self.last_contact = path, True, None, time.time()
        for key in stale.keys() - fresh.keys():
            self._on_change(key, stale[key])
        for key, item in fresh.items():
            if (old := stale.get(key)) != item:
                self._on_change(key, old)
        self._on_status()
        return True

    def relist(self) -> None:
        """For a caller that has found the cache to be wrong, or has mended what kept it from being read."""
        self._pause.ring()
        if self._watching and not self._watching.expired():
            self._watching.reschedule(0)

    def learn(self, obj: Json) -> None:
        """Take in what a write or a read returned, so that the next decision need not wait for the watch."""
        with parsing():
            key, version = key_of(obj), int(obj["metadata"]["resourceVersion"])
            if version > max(self._version, self._ahead.get(key, 0)):
                self._ahead[key] = version
                self._store(key, self._project(obj))

    def learn_gone(self, key: str, version: str) -> None:
        """The object that had this version no longer exists."""
        self._ahead[key] = max(int(version), self._ahead.get(key, 0))
        self._store(key, None)

    async def _watch_until_broken(self) -> None:
        with contextlib.suppress(TimeoutError):
            try:
                async with asyncio.timeout(None) as self._watching:
                    relist_at = time.monotonic() + random.uniform(*_RELIST_AFTER)
                    await asyncio.sleep(self._cadence.after_list)
                    is_first = True
                    while time.monotonic() < relist_at and await self._watch(is_first):
                        self.last_contact, is_first = time.time(), False
            except KubeError as error:
                # A cut connection or an expired version is routine: the next list shows how things stand.
                if isinstance(error, RequestTimeout | OverLimit) or error.status in (401, 403, 429):
                    self._fail(error)
            finally:
                self._watching = None

    async def _watch(self, is_first: bool) -> bool:
        """True if it ran its time. If not, the server may have restarted with older data: do not resume."""
        if self._cadence.on_the_beat:
            await asyncio.sleep(to_the_beat())
        seconds, began = random.randint(*self._cadence.seconds), time.monotonic()
        query = {
            **self._collection.selectors,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": str(self._version),
            "timeoutSeconds": str(seconds),
        }
        if is_first:
            self.watch_began.fire()
        await self._client.watch(self.path, query, seconds + _WATCH_GRACE, self._handle)
        return time.monotonic() - began > seconds - _WATCH_GRACE

    def _handle(self, event: Json) -> None:
        kind, obj = event["type"], event["object"]
        if kind == "ERROR":
            raise ApiError(int(obj["code"]), str(obj.get("message"))[:1000])
        self._version = version = int(obj["metadata"]["resourceVersion"])
        self.last_contact = time.time()
        if kind == "BOOKMARK":
            return
        key = key_of(obj)
        ahead = self._ahead.get(key, 0)
        if version >= ahead:
            self._ahead.pop(key, None)
        if kind == "DELETED":
            if version >= ahead:
                self._store(key, None)
        elif version > ahead:
            self._store(key, self._project(obj))

    def _store(self, key: str, item: T | None) -> None:
        old = self.items.get(key)
        if item is None:
            self.items.pop(key, None)
        else:
            self._collection.check_size(len(self.items) + (old is None))
            self.items[key] = item
        if item != old:
            self._on_change(key, old)

    def _fail(self, error: KubeError) -> None:
        self.error = error.fit_to_keep()
        if self.is_absent:
            self.last_contact = time.time()
        self._on_status()
