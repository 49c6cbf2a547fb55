"""The stuck claims of the fleet that match a filter, from the tenants' statuses."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from syncer.rules.objects import Json
from syncer.rules.status.model import TenantStatus

_CAUSE = ("class", "provisioner", "reason", "actor")


class Selection(NamedTuple):
    causes: list[Json]  # the operator's first, then the largest. A class or provisioner of None is not known
    claims: list[Json]  # the oldest first
    omitted: int  # counted in `causes`, and not among `claims`
    uncounted: list[str]  # the tenants that may have more


def select(statuses: Iterable[TenantStatus], wanted: Mapping[str, str]) -> Selection:
    """`wanted` may name a class, a provisioner, or both."""
    by_cause: dict[tuple[object, ...], list[tuple[str, int]]] = defaultdict(list)
    claims: list[Json] = []
    omitted, uncounted = 0, []
    for status in statuses:
        tenant = status["tenant"]
        listed = [each for each in status.get("stuckClaims", []) if wanted.items() <= each.items()]
        causes, is_whole = _causes(status, wanted)
        for cause in causes:
            by_cause[tuple(map(cause.get, _CAUSE))].append((tenant, cause["count"]))
        claims += ({"tenant": tenant, **each} for each in listed)
        omitted += max(sum(cause["count"] for cause in causes) - len(listed), 0)
        if not is_whole:
            uncounted.append(tenant)
    rows: list[Json] = [
        {
            **dict(zip(_CAUSE, cause, strict=True)),
            "count": sum(count for _, count in found),
            "tenants": [tenant for tenant, _ in sorted(found, key=lambda each: (-each[1], each[0]))],
        }
        for cause, found in by_cause.items()
    ]
    rows.sort(key=lambda row: (row["actor"] != "operator", -row["count"], [row[key] or "" for key in _CAUSE]))
    claims.sort(key=lambda each: (each["since"], each["tenant"], each["namespace"], each["name"]))
    return Selection(rows, claims, omitted, uncounted)


def _causes(status: TenantStatus, wanted: Mapping[str, str]) -> tuple[list[Json], bool]:
    """Those that match, and whether that is all: a sum over several classes may hide more."""
    rows: list[Json] = [{**each} for each in status.get("stuckByCause", [])]
    possible = [row for row in rows if all(row.get(key, value) == value for key, value in wanted.items())]
    matching = [row for row in possible if wanted.keys() <= row.keys()]
    if len(matching) == len(possible):
        return matching, "stuck" in status
    if not (name := wanted.get("class")) or (on_class := _stuck_on(status, name)) is None:
        return matching, False
    hidden = on_class - sum(row["count"] for row in rows if row.get("class") == name)
    if hidden and "provisioner" not in wanted:
        return [*matching, {"class": name, "count": hidden}], True
    return matching, not hidden


def _stuck_on(status: TenantStatus, class_name: str) -> int | None:
    for entry in (*status.get("classes", []), *status.get("missingClasses", [])):
        if entry["name"] == class_name:
            return entry.get("stuck")
    return None if status.get("omittedClaims") else 0
