"""Keeps a TenantStatus small, whatever names and messages its tenant brings about.

Conditions, decisions and requests build on what is stored, so each has a fixed room. The stuck claims and
the classes are derived afresh, and share what is left. Thus fitting a status twice changes nothing.
"""

import bisect
import json
from collections.abc import Iterable
from typing import TypeVar

from syncer.rules.status.model import ClassEntry, StatusCondition, StuckClaim, TenantStatus
from syncer.rules.text import plain

T = TypeVar("T")
WithMessage = TypeVar("WithMessage", StatusCondition, StuckClaim)

# In bytes. With its metadata, the object stays under 32 KiB.
LARGEST = 30 * 1024
CONDITIONS, RECENT, REQUESTS, CAUSES = 6 * 1024, 13 * 1024, 4 * 1024, 3 * 1024


def of(value: object) -> int:
    """As JSON with everything escaped that an encoder may escape. The apiserver's escapes <, > and &."""
    text = json.dumps(value)
    return len(text) + 5 * sum(map(text.count, "<>&"))


def clip(text: str, limit: int = 253) -> str:
    """Like `plain`, with a limit in bytes."""
    text = plain(text, limit)
    if of(text) <= limit + of("..."):
        return text
    return text[: bisect.bisect(range(len(text)), limit + of(""), key=lambda end: of(text[:end])) - 1] + "..."


def within(entries: Iterable[T], room: float) -> list[T]:
    """The first ones, as many as fit."""
    kept = []
    for each in entries:
        if (room := room - of(each) - len(", ")) < 0:
            break
        kept.append(each)
    return kept


def shortened(entries: list[WithMessage], room: int) -> list[WithMessage]:
    """With their messages cut, if they need more room than this."""
    for limit in (600, 300, 100):
        if of(entries) > room:
            entries = [{**each, "message": clip(each["message"], limit)} for each in entries]
    return entries


def most_used_first(entry: ClassEntry) -> tuple[int, bool, str]:
    return -entry.get("claims", 0), entry["status"] != "blocked", entry["name"]


def with_listed_classes(
    status: TenantStatus, listed: list[ClassEntry], omitted: list[ClassEntry]
) -> TenantStatus:
    """Adds what is `omitted` to the counts of what was left out before."""
    listed = sorted(listed, key=lambda each: each["name"])
    return {
        **status,
        "classes": [each for each in listed if each["status"] != "missing"],
        "missingClasses": [each for each in listed if each["status"] == "missing"],
        "omittedClasses": status.get("omittedClasses", 0) + len(omitted),
        "omittedClaims": status.get("omittedClaims", 0) + sum(each.get("claims", 0) for each in omitted),
    }


def fitted(status: TenantStatus) -> TenantStatus:
    if of(status) <= LARGEST:
        return status
    entries = sorted([*status.get("classes", []), *status.get("missingClasses", [])], key=most_used_first)
    rest = with_listed_classes({**status, "stuckClaims": []}, [], entries)
    room = LARGEST - of(rest)
    if stuck := status.get("stuckClaims"):
        for_stuck = room - min(of(entries), room // 3)
        status = {**status, "stuckClaims": within(shortened(stuck, for_stuck), for_stuck)}
        room -= of(status["stuckClaims"])
    offered = [each for each in entries if each["status"] in ("offered", "blocked")]
    others = [each for each in entries if each["status"] not in ("offered", "blocked")]
    kept_others = within(others, max(room // 2, room - of(offered)))
    kept_offered = within(offered, room - of(kept_others))
    omitted = offered[len(kept_offered) :] + others[len(kept_others) :]
    return with_listed_classes(status, kept_offered + kept_others, omitted)
