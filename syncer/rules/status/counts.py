"""The fields of a TenantStatus that count: its classes, its stuck claims and the names that it asks for.

Each `with_` function takes the stored status and returns the one to store. What is not known now stays as
stored, so a restart or an outage loses nothing.
"""

import heapq
import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, cast

from syncer.moments import timestamp
from syncer.rules.claims.claim import seconds_of
from syncer.rules.classes.retirement import UNUSED
from syncer.rules.offer import Ownership
from syncer.rules.status import size
from syncer.rules.status.conditions import Type
from syncer.rules.status.model import (
    ClassEntry,
    Observation,
    RequestedClass,
    StuckCause,
    StuckClaim,
    TenantStatus,
)
from syncer.rules.status.size import clip
from syncer.rules.status.stuck import Claims, Tally

MOST_REQUESTS = MOST_STUCK = 20
_MOST_NOT_OFFERED = 100
_MOST_CAUSES = 100  # more than ever fit, and more than there are reasons and actors
_LONGEST_MESSAGE = 1024  # as long as an Event's
_INT64 = 2**63 - 1
_CAUSE = ("class", "provisioner", "reason", "actor")


class Refusals(NamedTuple):
    times: int
    last: str


def _claims_to_store(stored: TenantStatus, seen: Observation) -> Claims | None:
    """None while the stored counts may be better than ours, which a first pass has yet to complete."""
    is_complete = seen.claims and seen.claims.is_diagnosed and "claims" not in seen.unchecked
    return seen.claims if is_complete or "stuck" not in stored else None


def with_classes(stored: TenantStatus, seen: Observation) -> TenantStatus:
    """The offered classes, and the most used of the others that the tenant or its claims have."""
    if (available := seen.available) is None or seen.is_catching_up:
        return stored
    offer, present, claims = available.offer, available.present, _claims_to_store(stored, seen)
    if claims is None and stored.get("omittedClaims"):
        return stored  # their classes are not stored, so nothing would add up
    failing = (each.about for each in seen.conditions.get(Type.COPIED, {}).values() if each.about)
    blocked = {about["name"] for about in failing if about["kind"] == offer.kind.name}
    earlier = {each["name"]: each for each in (*stored.get("classes", []), *stored.get("missingClasses", []))}
    stuck = Counter(each.class_name for each in claims.stuck.values()) if claims else Counter()

    def status_of(name: str) -> str:
        ownership = offer.ownership(present[name]) if name in present else None
        if name in offer.objects and not available.is_own(name):
            is_there = ownership in (Ownership.COPY, Ownership.ADOPTABLE, Ownership.ALLOWED)
            return "offered" if is_there and name not in blocked else "blocked"
        return (
            "missing" if ownership is None else "retiring" if ownership is Ownership.COPY else "tenant-made"
        )

    def entry(name: str) -> ClassEntry:
        new = ClassEntry(name=clip(name), status=status_of(name))
        if claims is None:
            return {**earlier.get(name, new), "status": new["status"]}
        tally = claims.by_class.get(name, Tally())
        return {
            **new,
            "claims": tally.claims,
            "bytes": min(tally.bytes, _INT64),
            "boundClaims": tally.bound_claims,
            "boundBytes": min(tally.bound_bytes, _INT64),
            "stuck": stuck[name],
        }

    if claims:
        used = {name: tally.claims for name, tally in claims.by_class.items()}
    else:
        used = {name: count for name, each in earlier.items() if (count := each.get("claims"))}
    others = (present.keys() | used.keys()) - offer.objects.keys()
    most_used = heapq.nsmallest(_MOST_NOT_OFFERED, others, key=lambda name: (-used.get(name, 0), name))
    omitted = others.difference(most_used)
    status: TenantStatus = {
        **stored,
        "defaultClass": clip(min(available.present_defaults, default="")),
        "omittedClasses": len(omitted),
        "omittedClaims": sum(used.get(name, 0) for name in omitted),
    }
    if claims:
        status = _with_stuck(status, claims)
    return size.with_listed_classes(status, [entry(name) for name in (*offer.objects, *most_used)], [])


def _with_stuck(stored: TenantStatus, claims: Claims) -> TenantStatus:
    earlier = {
        (f"{each['namespace']}/{each['name']}", each["reason"]): seconds_of(each["since"])
        for each in stored.get("stuckClaims", [])
    }

    def since(key: str) -> int:
        stuck = claims.stuck[key]
        if stuck.since is not None:
            return int(stuck.since)
        return int(earlier.get((key, stuck.reason), claims.first_seen[key]))

    def entry(key: str) -> StuckClaim:
        stuck, (namespace, _, name) = claims.stuck[key], key.partition("/")
        return {
            "namespace": clip(namespace),
            "name": clip(name),
            "class": clip(stuck.class_name),
            "provisioner": clip(stuck.provisioner),
            "reason": stuck.reason,
            "actor": stuck.actor,
            "since": timestamp(since(key)),
            "message": clip(stuck.message, _LONGEST_MESSAGE),
        }

    oldest = heapq.nsmallest(MOST_STUCK, claims.stuck, key=lambda key: (since(key), key))
    return {
        **stored,
        "stuck": len(claims.stuck),
        "stuckClaims": [entry(key) for key in oldest],
        "stuckByCause": _by_cause(Counter(each.cause for each in claims.stuck.values())),
    }


def _by_cause(counts: Counter[tuple[str, ...]]) -> list[StuckCause]:
    """Those that do not fit are summed over their classes, and then over their provisioners too."""
    rows: list[StuckCause] = []
    for dropped, room in enumerate((size.CAUSES, size.CAUSES / 5, math.inf)):
        ranks = ((cause[-1] != "operator", -count, cause) for cause, count in counts.items())
        ranked = [cause for *_, cause in heapq.nsmallest(_MOST_CAUSES, ranks)]
        fields = _CAUSE[dropped:]
        kept = size.within(
            (dict(zip(fields, map(clip, cause), strict=True), count=counts[cause]) for cause in ranked), room
        )
        rows += cast(list[StuckCause], kept)
        listed, summed = set(ranked[: len(kept)]), Counter[tuple[str, ...]]()
        for cause, count in counts.items():
            if cause not in listed:
                summed[cause[1:]] += count
        counts = summed
    return rows


def with_refusals(stored: TenantStatus, refusals: Mapping[str, Refusals]) -> TenantStatus:
    requests = {each["name"]: each for each in stored.get("requests", [])}
    for name, (times, last) in refusals.items():
        old = requests.get(name, RequestedClass(name=name, count=0, last=""))
        if old["last"] != last:  # if equal, a write whose reply was lost has counted them already
            total = old.get("refusals", 0) + times
            requests[name] = {**old, "refusals": total, "last": max(last, old["last"])}
    return _with_requests(stored, list(requests.values()))


def with_demand(stored: TenantStatus, seen: Observation, now: str, since: str) -> TenantStatus:
    """Counts the claims that name a missing class. Drops offered names, and refusals from before `since`."""
    if (available := seen.available) is None:
        return stored
    requests = {each["name"]: each for each in stored.get("requests", [])}
    if (usage := seen.usage) is not None:
        lacking = ((-use.claims, name) for name, use in usage.items() if available.lacks(name))
        missing = {clip(name): usage[name] for _, name in heapq.nsmallest(MOST_REQUESTS, lacking)}
        for name in requests.keys() | missing.keys():
            old = requests.get(name, RequestedClass(name=name, count=0, last=""))
            use = missing.get(name, UNUSED)
            last = now if use.claims > old.get("claims", 0) else old["last"]
            requests[name] = {**old, "claims": use.claims, "bytes": min(use.bytes, _INT64), "last": last}
    wanted = (each for name, each in requests.items() if name not in available.offer.objects)
    return _with_requests(stored, [each for each in wanted if each.get("claims") or each["last"] >= since])


def _with_requests(stored: TenantStatus, requests: list[RequestedClass]) -> TenantStatus:
    counted: list[RequestedClass] = [
        {**each, "count": count}
        for each in sorted(requests, key=lambda each: each["name"])
        if (count := each.get("refusals", 0) + each.get("claims", 0))
    ]
    # Of equal counts, the latest refusal stays, so that old ones do not keep a new name out for good.
    counted.sort(
        key=lambda r: (r["count"], r.get("claims", 0), "" if r.get("claims") else r["last"]), reverse=True
    )
    return {**stored, "requests": size.within(counted[:MOST_REQUESTS], size.REQUESTS)}
