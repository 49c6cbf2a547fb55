"""The stored form of the `log` in a tenant's record: one JSON object a line, oldest first."""

import contextlib
import itertools
from collections.abc import Iterable

import orjson

from syncer.rules.objects import Json

MAX_LINES = 100
_LONGEST_LINE = 8192  # 100 of these fit in a ConfigMap, whatever the tenant has written there


def parse(log: str) -> list[Json]:
    entries = []
    for line in log.rsplit("\n", MAX_LINES + 1)[-MAX_LINES - 1 :]:
        with contextlib.suppress(ValueError, TypeError):  # a line that the tenant has damaged is dropped
            entry = orjson.loads(line) if 0 < len(line.encode()) <= _LONGEST_LINE else None
            orjson.dumps(entry)  # raises if nested too deeply: orjson parses more than it can write
            if isinstance(entry, dict):
                entries.append(entry)
    return entries


def render(entries: Iterable[Json]) -> str:
    return b"".join(orjson.dumps(entry) + b"\n" for entry in entries).decode()


def merge(stored: list[Json], unwritten: Iterable[Json]) -> None:
    """Appends those that are not there yet. Some may be, after a write whose reply was lost."""
    earlier = list(stored)
    for entry in unwritten:
        same_time = (each for each in earlier if each.get("time") == entry["time"])
        if (_object(entry), _decision(entry)) not in ((_object(each), _decision(each)) for each in same_time):
            append(stored, entry)


def append(entries: list[Json], new: Json) -> None:
    """A repeated decision becomes one line with a `count`, so that it cannot crowd the others out.

    One repeat with other lines in between keeps a line of its own, which shows the order of events.
    """
    about = _object(new)
    about_it = [entry for entry in entries if _object(entry) == about]
    repeats = list(itertools.takewhile(lambda entry: _decision(entry) == _decision(new), reversed(about_it)))
    count = sum(map(_count, [*repeats, new]))
    if repeats and (count > 2 or repeats[0] is entries[-1]):
        entries[:] = [entry for entry in entries if not any(entry is repeat for repeat in repeats)]
        new = {**new, "count": count}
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
