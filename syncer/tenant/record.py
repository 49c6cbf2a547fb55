"""The tenant's class-syncer ConfigMap: a summary, and a log that outlives Events."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime

import orjson

from syncer.kube.client import Json, core
from syncer.kube.errors import ApiError, KubeError, parsing
from syncer.kube.events import Event, timestamp
from syncer.kube.pacing import TokenBucket, Wakeup, retry_delay
from syncer.rules.objects import as_text, reference, slim
from syncer.tenant.context import Context

CONFIG_MAPS = core("configmaps", "kube-system")
NAME = "class-syncer"
ABOUT = reference("v1", "ConfigMap", NAME, namespace="kube-system")
_LOG_LINES = 100
_RECALLED_FOR = 600
_LARGEST_KEPT = 48 * 1024
_LONGEST_LINE = 8192  # 100 of these fit in a ConfigMap, whatever the tenant has written there

# Gets the stored summary, and returns the one to store.
Summarize = Callable[[str], str]


class Record:
    """Every replica appends to the log, so each write is conditional on the version that it builds on."""

    def __init__(self, context: Context) -> None:
        self.was_tried = False  # since this replica began to keep the summary
        self._context = context
        self._lines: list[str] = []
        self._summarize: Summarize | None = None
        self._summary = ""  # as last read or written
        self._last_seen: bytes | None = None  # the whole ConfigMap: it spares most writes a read
        self._patrol_at = 0.0
        self._must_recall = False  # this replica has taken over, and has yet to read what the last one did
        self._wakeup, self._lock = Wakeup(), asyncio.Lock()
        self.summary_changed = self._wakeup.ring

    @property
    def is_flushed(self) -> bool:
        return not self._lines

    def keep_summary(self, summarize: Summarize | None) -> None:
        self._summarize, self._summary = summarize, ""
        self.was_tried, self._must_recall = False, summarize is not None
        self._wakeup.ring()

    def patrol_now(self) -> None:
        self._patrol_at = 0.0
        self._wakeup.ring()

    def add(self, event: Event) -> None:
        line = {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "reason": event.reason,
            "kind": event.about["kind"],
            "name": event.about["name"],
            "message": event.message[:4000],
        }
        self._lines.append(orjson.dumps(line).decode())
        del self._lines[:-_LOG_LINES]
        self._wakeup.ring()

    async def run(self) -> None:
        shared, failures = self._context.shared, 0
        pace = TokenBucket(burst=10, per_second=1)
        while True:
            await self._wakeup.wait(
                max(self._patrol_at - time.monotonic(), 0.01) if self._summarize else None
            )
            await shared.give_way()
            self._wakeup.clear()
            if not self._lines and not self._summary_is_due():
                continue
            await pace.take()
            self._patrol_at = time.monotonic() + shared.until_next_patrol()
            try:
                await self.flush()
                failures = 0
                self.was_tried = bool(self._summarize and self._summary)
            except KubeError as error:
                failures += 1
                self.was_tried |= failures >= 3
                if failures == 3:
                    self._context.log.warning("cannot write the tenant's record", error=str(error))
                await asyncio.sleep(max(retry_delay(failures), error.retry_after))
                self.patrol_now()

    def _summary_is_due(self) -> bool:
        if self._summarize is None:
            return False
        return (
            self._must_recall
            or time.monotonic() >= self._patrol_at
            or self._summarize(self._summary) != self._summary
        )

    async def flush(self) -> None:
        async with self._lock:
            last_seen, self._last_seen = self._last_seen, None
            if last_seen and self._lines:
                try:
                    await self._bring_up_to_date(orjson.loads(last_seen))
                    return
                except ApiError as error:
                    if error.status not in (404, 409):
                        raise
            await self._bring_up_to_date(await self._context.client.get(CONFIG_MAPS, NAME))

    async def _bring_up_to_date(self, stored: Json | None) -> None:
        client, new_lines, is_recalling = self._context.client, list(self._lines), self._must_recall
        with parsing():
            before = dict((stored or {}).get("data") or {})
            data = self._updated(before, new_lines)
            if is_recalling:
                self._recall_removals(before.get("log", ""))
        if data != before and (stored or any(data.values())):
            body = {**slim(stored or {"metadata": {"name": NAME}}), "data": data}
            stored = await (client.update if stored else client.create)(CONFIG_MAPS, body)
        self._last_seen = as_text(stored, _LARGEST_KEPT) if stored else None
        self._must_recall &= not is_recalling
        self._summary = data["summary"]
        written = set(map(id, new_lines))
        self._lines = [line for line in self._lines if id(line) not in written]

    def _updated(self, data: dict[str, str], new_lines: list[str]) -> dict[str, str]:
        summary, log = data.get("summary", ""), data.get("log", "")
        if new_lines:
            kept = _entries(log)
            known = set(kept)  # a write whose reply was lost has put them there already
            lines = kept + [line for line in new_lines if line not in known]
            log = "\n".join(lines[-_LOG_LINES:]) + "\n"
        return {**data, "summary": self._summarize(summary) if self._summarize else summary, "log": log}

    def _recall_removals(self, log: str) -> None:
        """Our predecessor may have stopped before it told these classes' claims."""
        since = timestamp(time.time() - _RECALLED_FOR)
        for entry in map(orjson.loads, _entries(log)):
            is_removal = entry.get("kind") == "StorageClass" and entry.get("reason") in (
                "Withdrawn",
                "Removed",
            )
            if is_removal and str(entry.get("time")) > since:
                self._context.note_removal(str(entry.get("name")))

    def was_tampered_with(self, stored_summary: str) -> bool:
        return bool(self._summary) and stored_summary != self._summary


def _entries(log: str) -> list[str]:
    return [line for line in log.split("\n")[-_LOG_LINES - 1 :] if _is_entry(line)]


def _is_entry(line: str) -> bool:
    try:
        return len(line.encode()) <= _LONGEST_LINE and isinstance(orjson.loads(line), dict)
    except ValueError:
        return False
