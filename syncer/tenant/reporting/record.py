"""The tenant's class-syncer ConfigMap: a summary, and a log that outlives Events."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator

import orjson

from syncer.kube.client import Json, core
from syncer.kube.errors import ApiError, parsing
from syncer.kube.events import Event, precise_timestamp
from syncer.moments import timestamp
from syncer.rules.objects import annotations, as_text, reference, slim
from syncer.rules.status import decision_log
from syncer.runtime import timings
from syncer.runtime.controller import Failure, RequeueAfter, Result
from syncer.runtime.ratelimit import TokenBucket
from syncer.runtime.scheduler import Priority
from syncer.runtime.signals import Signal
from syncer.tenant.context import Tenant

CONFIG_MAPS = core("configmaps", "kube-system")
NAME = "class-syncer"
ABOUT = reference("v1", "ConfigMap", NAME, namespace="kube-system")
# On the record, from before the shared catalogue is written until after it is removed.
CATALOGUE_SHARED = "class-syncer/catalogue-shared"
CHANGES, _RESYNC = "changes", "resync"  # the controller's keys; a resync always reads the ConfigMap
_RECENT = 600  # seconds for which a new leader follows up on the last one's removals
_LARGEST_KEPT = 48 * 1024

# Gets the stored summary, and returns the one to store.
Summarize = Callable[[str], str]


class Record:
    """Every replica appends to the log, so each write is conditional on the version that it builds on."""

    def __init__(self, tenant: Tenant, resync_interval: Callable[[], float]) -> None:
        self.class_removed: Signal[[str]] = Signal()  # by this replica, or lately by the last leader
        self.changed: Signal[[]] = Signal()  # `summary` or `is_catalogue_shared`
        self.controller = tenant.controller(
            "record",
            self._reconcile,
            Priority.LOW,
            debounce=timings.DEBOUNCE,
            failure_message="cannot write the tenant's record",
            on_result=self._on_result,
        )
        self._tenant, self._resync_interval = tenant, resync_interval
        self._unwritten: list[Json] = []
        self._summarize: Summarize | None = None
        self._is_new_leader = False  # true until this leader has read the ConfigMap
        self.summary = ""  # as last read or written
        self.is_catalogue_shared = False  # likewise
        self._mark_to_keep: bool | None = None  # None leaves CATALOGUE_SHARED as it is stored
        self._last_seen: bytes | None = None  # the whole ConfigMap, which spares most writes a read
        self._lock, self._pace = asyncio.Lock(), TokenBucket(burst=10, per_second=1)

    @property
    def is_flushed(self) -> bool:
        return not self._unwritten and not self._lock.locked()

    @contextlib.contextmanager
    def summarizing(self, summarize: Summarize) -> Iterator[None]:
        """Only the leader keeps the summary."""
        self._summarize, self.summary, self._is_new_leader = summarize, "", True
        self._tenant.status.begin_check("record")
        self.controller.priority = Priority.NORMAL  # `synced` waits for this
        self.controller.queue.add_now(_RESYNC)
        try:
            yield
        finally:
            self._summarize, self._is_new_leader, self._mark_to_keep = None, False, None

    async def set_catalogue_shared(self, is_shared: bool) -> None:
        """It is stored when this returns."""
        self._mark_to_keep = is_shared
        if is_shared != self.is_catalogue_shared:
            await self.flush()

    def add(self, event: Event) -> None:
        entry = {
            "time": precise_timestamp(),
            "reason": event.reason,
            "kind": event.about["kind"],
            "name": event.about["name"],
            "message": event.message[:4000],
        }
        decision_log.append(self._unwritten, entry)
        self.controller.queue.add(CHANGES)
        for name in decision_log.removed_classes([entry], since=""):
            self.class_removed.fire(name)

    async def flush(self, *, read_first: bool = False) -> None:
        async with self._lock:
            entries, self._unwritten = self._unwritten, []
            last_seen, self._last_seen = self._last_seen, None
            try:
                if read_first or last_seen is None or not await self._try_update(last_seen, entries):
                    await self._update(await self._tenant.client.get(CONFIG_MAPS, NAME), entries)
                entries = []
            finally:  # what was not written goes back, ahead of what has come since
                self._unwritten = [*entries, *self._unwritten][-decision_log.MAX_LINES :]

    async def _reconcile(self, key: str) -> Result:
        self.controller.priority = Priority.LOW
        is_resync = key == _RESYNC and self._summarize is not None
        if is_resync or self._unwritten or self._summary_is_outdated():
            await self._pace.take()
            await self.flush(read_first=is_resync)
        return RequeueAfter(self._resync_interval()) if is_resync else None

    def _summary_is_outdated(self) -> bool:
        return self._summarize is not None and self._summarize(self.summary) != self.summary

    def _on_result(self, _: str, failure: Failure | None) -> None:
        if failure and failure.is_lasting:  # a record that cannot be written does not hold up `synced`
            self._tenant.status.end_check("record")

    async def _try_update(self, last_seen: bytes, entries: list[Json]) -> bool:
        try:
            await self._update(orjson.loads(last_seen), entries)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            return False
        return True

    async def _update(self, stored: Json | None, entries: list[Json]) -> None:
        client, is_new_leader = self._tenant.client, self._is_new_leader
        with parsing():
            before = dict((stored or {}).get("data") or {})
            summary, log = "" + before.get("summary", ""), "" + before.get("log", "")  # raises unless text
            marks = dict(annotations(stored)) if stored else {}
        was_shared = marks.pop(CATALOGUE_SHARED, None) is not None
        is_shared = was_shared if self._mark_to_keep is None else self._mark_to_keep
        lines = decision_log.parse(log) if entries or is_new_leader else []
        if is_new_leader:  # the last leader may have stopped before these classes' claims got their Events
            for name in decision_log.removed_classes(lines, since=timestamp(time.time() - _RECENT)):
                self.class_removed.fire(name)
        decision_log.merge(lines, entries)
        summary = self._summarize(summary) if self._summarize else summary
        data = {**before, "summary": summary, "log": decision_log.render(lines) if entries else log}
        if is_shared != was_shared or (data != before and (stored or any(data.values()))):
            body = {**slim(stored or {"metadata": {"name": NAME}}), "data": data}
            body["metadata"]["annotations"] = marks | ({CATALOGUE_SHARED: "true"} if is_shared else {})
            stored = await (client.update if stored else client.create)(CONFIG_MAPS, body)
        with parsing():
            self._last_seen = as_text(stored, _LARGEST_KEPT) if stored else None
        if (summary, is_shared) != (self.summary, self.is_catalogue_shared):
            self.summary, self.is_catalogue_shared = summary, is_shared
            self.changed.fire()
        if is_new_leader:
            self._is_new_leader = False
            self._tenant.status.end_check("record")
