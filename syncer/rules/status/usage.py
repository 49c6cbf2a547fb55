"""Who uses which class, and which missing classes tenants ask for: sums over the tenants' statuses."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from syncer.rules import objects
from syncer.rules.classes import aliases, copies
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.objects import ALIASES, PUBLIC, Json
from syncer.rules.status.counts import MOST_REQUESTS
from syncer.rules.status.model import ClassEntry, RequestedClass, TenantStatus
from syncer.rules.text import listed, plain, quoted
from syncer.settings import OBJECT_NAME
from syncer.spelling import closest


def _is_published(source: Json | None) -> bool:
    return source is not None and copies.asks_to_be_published(STORAGE_CLASS, source)


def _entries(status: TenantStatus) -> dict[str, ClassEntry]:
    """The tenant's classes, and those that it lacks and its claims have."""
    if (missing := status.get("missingClasses")) is None:  # the daemon or the CRD is of an earlier release
        missing = [
            ClassEntry(name=each["name"], status="missing", claims=claims, bytes=each.get("bytes", 0))
            for each in status.get("requests", [])
            if (claims := each.get("claims"))
        ]
    return {each["name"]: each for each in (*missing, *status.get("classes", []))}


def may_omit(status: TenantStatus, name: str | None) -> bool:
    """Whether claims of this class, or with None of any, may be among those that did not fit."""
    if "omittedClaims" in status:
        is_cut = status["omittedClaims"] > 0
    else:
        is_cut = bool(status.get("omittedClasses")) or len(status.get("requests", [])) >= MOST_REQUESTS
    return is_cut and name not in _entries(status)


def totals(entries: Sequence[Mapping[str, Any]]) -> Json:
    """What is bound and what waits are None if an earlier release wrote one of the entries."""
    claims, size, bound_claims, bound_size, stuck = (
        None if None in (values := [each.get(key) for each in entries]) else sum(filter(None, values))
        for key in ("claims", "bytes", "boundClaims", "boundBytes", "stuck")
    )
    return {
        "claims": claims,
        "bytes": size,
        "boundClaims": bound_claims,
        "boundBytes": bound_size,
        "waitingClaims": None if claims is None or bound_claims is None else claims - bound_claims,
        "waitingBytes": None if size is None or bound_size is None else size - bound_size,
        "stuck": stuck,
    }


def by_class(statuses: Sequence[TenantStatus], in_super: Mapping[str, Json]) -> list[Json]:
    """Every published class, and every other name that claims use. The largest first."""
    published = {name for name, source in in_super.items() if _is_published(source)}
    used: dict[str, list[ClassEntry]] = {name: [] for name in published}
    for status in statuses:
        for name, entry in _entries(status).items():
            if entry.get("claims"):
                used.setdefault(name, []).append(entry)
    rows: list[Json] = [
        {
            "name": name,
            "published": name in published,
            "aliasOf": aliases.source_of(in_super[name]) or None if name in in_super else None,
            "tenants": len(entries),
            **totals(entries),
        }
        for name, entries in used.items()
    ]
    return sorted(rows, key=lambda row: (-row["bytes"], row["name"]))


def by_tenant(statuses: Sequence[TenantStatus], name: str) -> list[Json]:
    """The tenants whose claims have this class. The largest first."""
    rows: list[Json] = [
        {"tenant": status["tenant"], "status": entry["status"], **totals([entry])}
        for status in statuses
        if (entry := _entries(status).get(name)) and entry.get("claims")
    ]
    return sorted(rows, key=lambda row: (-row["bytes"], row["tenant"]))


def demand(statuses: Sequence[TenantStatus], in_super: Mapping[str, Json], now: float) -> list[Json]:
    """The names that the most tenants ask for come first."""
    asked: dict[str, list[tuple[TenantStatus, RequestedClass]]] = defaultdict(list)
    for status in statuses:
        for request in status.get("requests", []):
            asked[request["name"]].append((status, request))
    rows: list[Json] = []
    for name, pairs in asked.items():
        askers, requests = zip(*pairs, strict=True)
        tenants, last = sorted(each["tenant"] for each in askers), max(each["last"] for each in requests)
        sums = {key: sum(each.get(key, 0) for each in requests) for key in ("count", "refusals", "claims")}
        advice = suggestion(name, askers, in_super, now)
        rows.append({"name": name, "tenants": tenants, **sums, "last": last, "suggestion": advice})
    return sorted(rows, key=lambda row: (-len(row["tenants"]), -row["count"], row["name"]))


def suggestion(name: str, askers: Sequence[TenantStatus], in_super: Mapping[str, Json], now: float) -> str:
    """What the operator can do about this name. A tenant chose it, so only a valid one is quoted."""
    if not re.fullmatch(OBJECT_NAME, name):
        return "no class can have this name"
    if name in in_super and (item := copies.publish(STORAGE_CLASS, in_super[name])) and item.is_retired(now):
        successor = objects.annotations(item.source).get(objects.SUCCESSOR)
        return f"it is past its {objects.RETIRE_ON}: they should use {plain(successor or 'another class')}"
    if _is_published(in_super.get(name)):
        policies = sorted({each.get("policy") or "(none)" for each in askers})
        return (
            f"it is published: offer it with an exception, or in the classSelector of {listed(policies, 3)}"
        )
    if name in in_super:
        return f"it is private: `syncer usage {name} --users` shows whose claims have or name it"
    if meant := closest(name, _mistyped_as(name, sorted(in_super)), cutoff=0):
        if _is_published(in_super[meant]):
            return f"probably a typo of {meant}: they should correct it"
        return f"probably a typo of {meant}, which is private"
    if (source := _best_source(name, askers, in_super)) is None:
        return f"create a class of this name, with the label {PUBLIC}=true"
    if ALIASES in objects.annotations(in_super[source]):  # a command would replace its other aliases
        return f"add {name} to the annotation {ALIASES} of {source}"
    return f"kubectl annotate storageclass {shlex.quote(source)} {ALIASES}={name}"


def no_such_class(name: str, in_super: Iterable[str]) -> str:
    near = closest(name[:253].lower(), in_super)
    return f"Super has no class {quoted(name)}." + (f" Did you mean {quoted(near)}?" if near else "")


def _mistyped_as(name: str, classes: Iterable[str]) -> Iterator[str]:
    """The classes that are one slip of the finger away, or two in a long name. gp3 is no typo of gp2."""
    digits = re.findall(r"\d+", name)
    for each in classes:
        if abs(len(each) - len(name)) <= 2 and re.findall(r"\d+", each) == digits:
            unshared = 4 if len(each) >= 8 else 2  # a wrong or a swapped letter leaves one in each name
            if closest(name, [each], cutoff=1 - (unshared + 0.5) / (len(name) + len(each))):
                yield each


def _best_source(name: str, askers: Sequence[TenantStatus], in_super: Mapping[str, Json]) -> str | None:
    """Of the classes that these tenants are offered: the closest in spelling, else their default."""
    offered = Counter(
        each["name"]
        for status in askers
        for each in status.get("classes", [])
        if each["status"] == "offered" and _is_published(in_super.get(each["name"]))
    )
    defaults = Counter(status.get("defaultClass") for status in askers)
    ranked = sorted(offered, key=lambda each: (-defaults[each], -offered[each], each))
    if not ranked:
        return None
    best = closest(name, ranked) or ranked[0]
    source = aliases.source_of(in_super[best]) if aliases.is_twin(in_super[best]) else best
    return source if source in in_super else None
