"""A cache of one collection, kept current by list and watch."""

import asyncio
import contextlib
import random
import time
from collections.abc import Callable
from typing import Generic, TypeVar

import structlog
from structlog.typing import FilteringBoundLogger

from syncer.kube import discovery, shapes
from syncer.kube.client import Client, Json
from syncer.kube.errors import (
    ApiError,
    KubeError,
    NotServed,
    OverLimit,
    RequestTimeout,
    Unreachable,
    Unusable,
    parsing,
)
from syncer.kube.listing import METADATA_EVENTS, Collection, has_reached, key_of, read_all
from syncer.kube.responses import check_type, error_text
from syncer.runtime import timings
from syncer.runtime.retry import Defect, Retryable, retrying
from syncer.runtime.scheduler import Priority, Scheduler
from syncer.runtime.signals import Wakeup
from syncer.runtime.tasks import TimeSlice

T = TypeVar("T")

_SHORT_WATCHES_REPORTED = 3  # in a row


class Informer(Generic[T]):
    """`project` parses an object into what the caller keeps of it, or None to leave it out.

    `on_change(key, old)` follows each change, and `on_status()` each list and each change of `error`.
    """

    def __init__(
        self,
        client: Client,
        collection: Collection,
        project: Callable[[Json], T | None],
        on_change: Callable[[str, T | None], None] = lambda *_: None,
        on_status: Callable[[], None] = lambda: None,
        *,
        log: FilteringBoundLogger | None = None,
        watch_seconds: tuple[int, int] = timings.WATCH,
        scheduler: Scheduler | None = None,
        priority: Priority = Priority.NORMAL,
    ) -> None:
        self.items: dict[str, T] = {}
        self.path = collection.paths[0]
        self.was_listed = False
        self.last_contact = 0.0  # on the wall clock
        self._client, self._collection, self._project = client, collection, project
        self._on_change, self._on_status, self._log = on_change, on_status, log or structlog.get_logger()
        self._watch_seconds, self._scheduler, self._priority = watch_seconds, scheduler, priority
        self._version = 0
        # Keys that `learn` cached before their watch event came, with the resourceVersion that it cached.
        self._ahead: dict[str, int] = {}
        self._list_error: Retryable | None = None  # the next list that works clears it
        self._watch_error: Retryable | None = None  # cleared by a watch that lasts STABLE_WATCH
        self._short_watches = 0
        self._may_resume = False
        self._relist_at = 0.0
        self._watching: asyncio.Timeout | None = None
        self._wakeup = Wakeup()

    @property
    def error(self) -> Retryable | None:
        return self._list_error or self._watch_error

    @property
    def is_readable(self) -> bool:
        """The last list worked. If watches keep failing, the items are as old as that list."""
        return self.was_listed and self._list_error is None

    @property
    def is_current(self) -> bool:
        return self.was_listed and self.error is None

    @property
    def is_absent(self) -> bool:
        """The server does not have this API."""
        return isinstance(self.error, NotServed)

    @property
    def has_answered(self) -> bool:
        return self.was_listed or self.error is not None

    async def run(self) -> None:
        self.was_listed = False  # the items of an earlier run are old
        while True:  # each round resets the backoff
            attempts = retrying(self._log, "informer", on_failure=self._note_defect, sleep=self._wakeup.wait)
            await attempts(self._list_and_watch)

    async def list_once(self) -> None:
        """A failure is left in `error`."""
        with contextlib.suppress(KubeError):
            await self._catch_up()

    def relist(self) -> None:
        """List again now, because the cache was found to be stale, or the cause of an error was fixed."""
        self._may_resume, self._relist_at = False, 0.0
        self._wakeup.set()
        if self._watching and not self._watching.expired():
            self._watching.reschedule(0)

    def learn(self, obj: Json) -> None:
        """Cache the result of a write or a GET, so that the next reconcile need not wait for the watch."""
        with parsing():
            key, version = key_of(obj), int(obj["metadata"]["resourceVersion"])
        item = shapes.read(obj, self._collection.shape, self._project)
        if version > max(self._version, self._ahead.get(key, 0)):
            self._ahead[key] = version
            self._store(key, item)

    def learn_gone(self, key: str, version: str) -> None:
        """The object that had this version no longer exists."""
        self._ahead[key] = max(int(version), self._ahead.get(key, 0))
        self._store(key, None)

    async def _list_and_watch(self) -> None:
        """Raises if the watch fails before STABLE_WATCH has passed, so that the caller backs off."""
        async with self._slot(self._priority):
            await self._catch_up()
        if self._priority is not Priority.LOW:
            # A watch occupies its connection, so the next request needs a new TLS handshake. Starting it at
            # low priority lets a busy daemon write the first copies on the connection that the list used.
            async with self._slot(Priority.LOW):
                if not self._relist_at:
                    return
        self._short_watches += 1
        stable = asyncio.get_running_loop().call_later(timings.STABLE_WATCH, self._watch_is_stable)
        try:
            async with asyncio.timeout(None) as self._watching:
                while time.monotonic() < self._relist_at:
                    await self._watch()
                    if self._scheduler:  # restart on a whole second, so that an idle process wakes less often
                        await asyncio.sleep(-time.monotonic() % 1)
        except TimeoutError:  # `relist` was called
            self._short_watches = 0
        except KubeError as error:
            self._watch_failed(error.without_frames())
            if self._short_watches:
                raise
            await self._wakeup.wait(max(timings.RECONNECT.delay(1), error.retry_after))
        finally:
            self._watching = None
            stable.cancel()

    def _slot(self, priority: Priority) -> contextlib.AbstractAsyncContextManager[None]:
        return self._scheduler.slot(priority) if self._scheduler else contextlib.nullcontext()

    async def _catch_up(self) -> None:
        may_resume, self._may_resume = self._may_resume, False
        try:
            # A watch from a version that the server has not reached gets a 200, and misses events.
            if not (
                may_resume and await has_reached(self._client, self._collection, self.path, self._version)
            ):
                await self._list_any_version()
        except KubeError as error:
            self._fail(error)
            raise

    async def _list_any_version(self) -> None:
        paths = self._collection.paths
        if await self._list_first_served(paths):
            return
        if not await discovery.serves_any(self._client, paths):
            raise NotServed(f"the server does not serve {self._collection.name}")
        if not await self._list_first_served(paths):  # the API may have been installed just now
            raise Unreachable(f"the list of {self._collection.name} gets a 404, although that API exists")

    async def _list_first_served(self, paths: tuple[str, ...]) -> bool:
        for path in paths:
            try:
                await self._list(path)
                return True
            except ApiError as error:
                if error.status != 404:
                    raise
        return False

    async def _list(self, path: str) -> None:
        """The cache changes only after the last page has arrived."""
        fresh: dict[str, T] = {}
        self._ahead.clear()

        def take(obj: Json) -> None:
            if (item := self._project(obj)) is not None:
                fresh[key_of(obj)] = item

        self._version = int(await read_all(self._client, self._collection, path, take))
        # What we wrote during the list request may be newer than the list.
        self._ahead = {key: version for key, version in self._ahead.items() if version > self._version}
        self.path, self.last_contact = path, time.time()
        self._relist_at = time.monotonic() + random.uniform(*timings.RELIST)
        time_slice = TimeSlice()
        for key in [*(self.items.keys() - fresh.keys()), *fresh]:
            if self._ahead.get(key, 0) <= self._version:
                self._store(key, fresh.get(key))
            await time_slice.yield_if_used()
        self.was_listed, self._list_error = True, None
        self._on_status()

    async def _watch(self) -> None:
        seconds, began = random.randint(*self._watch_seconds), time.monotonic()
        query = {
            **self._collection.selectors,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": str(self._version),
            "timeoutSeconds": str(seconds),
        }
        headers = METADATA_EVENTS if self._collection.is_metadata_only else None
        await self._client.watch(self.path, query, seconds + timings.WATCH_GRACE, self._handle, headers)
        if time.monotonic() - began < seconds - timings.WATCH_GRACE:
            raise Unreachable(f"the watch of {self._collection.name} ended early")
        self.last_contact = time.time()

    def _handle(self, event: Json) -> None:
        with parsing():
            change, obj = event["type"], event["object"]
            if change == "ERROR":
                raise ApiError(int(obj["code"]), error_text(obj.get("message")))
            check_type(obj, self.path)
            version = int(obj["metadata"]["resourceVersion"])
            key = None if change == "BOOKMARK" else key_of(obj)
        ahead, item = self._ahead.get(key or "", 0), None
        if change in ("ADDED", "MODIFIED") and version > ahead:
            item = shapes.read(obj, self._collection.shape, self._project)
        self._version, self.last_contact = version, time.time()
        if key and version >= ahead:
            self._ahead.pop(key, None)
            if version > ahead or change == "DELETED":
                self._store(key, item)

    def _store(self, key: str, item: T | None) -> None:
        if item == (old := self.items.get(key)):
            return
        self._collection.check_size(len(self.items) + (old is None))
        self._put(key, item)
        try:
            self._on_change(key, old)
        except Exception:
            self._put(key, old)  # so that the next list shows this change again
            raise

    def _put(self, key: str, item: T | None) -> None:
        if item is None:
            del self.items[key]
        else:
            self.items[key] = item

    def _watch_is_stable(self) -> None:
        self._short_watches = 0
        if self._watch_error:
            self._watch_error = None
            self._on_status()

    def _watch_failed(self, error: KubeError) -> None:
        """A cut connection or an expired version is routine, unless it keeps happening."""
        self._client.connections.verify_again()
        self._may_resume = type(error) is Unreachable and not self._short_watches
        if self._short_watches >= _SHORT_WATCHES_REPORTED:
            self._watch_error = error
            self._on_status()
        if isinstance(error, RequestTimeout | OverLimit | Unusable) or error.status in (401, 403, 429):
            self._fail(error)

    def _note_defect(self, error: Retryable) -> None:
        if isinstance(error, Defect):
            self._fail(error)

    def _fail(self, error: Retryable) -> None:
        self._list_error = error.without_frames()
        if self.is_absent:
            self.last_contact = time.time()
        self._on_status()
