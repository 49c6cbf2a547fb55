"""The stored form of the `log` in a tenant's record: one JSON object a line, oldest first."""

from collections.abc import Iterable, Iterator

import orjson

from syncer.rules.objects import Json

MAX_LINES = 100
_LONGEST_LINE = 8192  # 100 of these fit in a ConfigMap, whatever the tenant has written there


def parse(log: str) -> list[Json]:
    return list(_entries(log.rsplit("\n", MAX_LINES + 1)[-MAX_LINES - 1 :]))


def _entries(lines: Iterable[str]) -> Iterator[Json]:
    for line in lines:
        try:
            entry = orjson.loads(line) if 0 < len(line.encode()) <= _LONGEST_LINE else None
            if isinstance(entry, dict) and orjson.dumps(entry):  # it reads deeper nesting than it writes
                yield entry
        except (ValueError, TypeError):  # a line that the tenant has damaged is dropped
            continue


def render(entries: Iterable[Json]) -> str:
    return b"".join(orjson.dumps(entry) + b"\n" for entry in entries).decode()


def append(entries: list[Json], new: Json) -> None:
    """A decision that repeats the last one about its object replaces that line, and is counted."""
    same_object = (i for i in reversed(range(len(entries))) if _object(entries[i]) == _object(new))
    if (index := next(same_object, None)) is not None and _decision(last := entries[index]) == _decision(new):
        if last.get("time") == new["time"]:
            return  # a write whose reply was lost has put it there already
        new = {**new, "count": _count(last) + _count(new)}
        del entries[index]
    elif new in entries:
        return
    entries.append(new)
    del entries[:-MAX_LINES]


def removed_classes(entries: Iterable[Json], since: str) -> list[str]:
    return [
        str(entry.get("name"))
        for entry in entries
        if entry.get("kind") == "StorageClass"
        and entry.get("reason") in ("Withdrawn", "Removed")
        and str(entry.get("time")) > since
    ]


def _object(entry: Json) -> tuple[object, object]:
    return entry.get("name"), entry.get("kind")


def _decision(entry: Json) -> tuple[object, object]:
    return entry.get("reason"), entry.get("message")


def _count(entry: Json) -> int:
    count = entry.get("count")
    return min(count, 2**31) if isinstance(count, int) and count > 0 else 1
