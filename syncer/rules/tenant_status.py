"""The `status` of a TenantStatus. Each function takes the stored status, and returns the one to store.

What is not known now stays as stored, so a restart or an outage loses nothing.
"""

import heapq
from collections.abc import Container, Mapping
from typing import NamedTuple

from syncer.rules import decision_log
from syncer.rules.available import AvailableClasses
from syncer.rules.messages.text import plain
from syncer.rules.objects import Json, digest
from syncer.rules.offer import Ownership
from syncer.rules.readiness import READY, UNCHECKED, Verdict
from syncer.rules.status import State, Type

GROUP = "class-syncer.tenancy.x-k8s.io"
API_VERSION, KIND, PLURAL = f"{GROUP}/v1alpha1", "TenantStatus", "tenantstatuses"
UNHEALTHY = ("invalid", "unauthorized", "unreachable")
MOST_RECENT = MOST_REQUESTS = 20
_MOST_ABOUT_CLAIMS = 5  # of the recent decisions: a busy tenant's claims must not push out the rest
_MOST_OFFERED, _MOST_NOT_OFFERED = 1000, 100
_LONGEST_NAME, _LONGEST_MESSAGE = 253, 500
_INT64 = 2**63 - 1

Usage = Mapping[str, tuple[int, ...]]  # claims and bytes, by the class that the claims name


class Refusals(NamedTuple):
    times: int
    last: str


def object_name(tenant: str) -> str:
    name = tenant.replace("/", ".", 1)
    return name if len(name) <= _LONGEST_NAME else f"{name[:236].rstrip('.-')}-{digest(tenant)}"


def condition(status: Json, type_: str) -> Json:
    return next((each for each in status.get("conditions", []) if each["type"] == type_), {})


def decision(time: str, reason: str, about: Json, message: str) -> Json:
    """An entry of `recent`."""
    name = "/".join(filter(None, (about.get("namespace"), about["name"])))
    text = plain(message, _LONGEST_MESSAGE)
    return {"time": time, "reason": reason, "kind": about["kind"], "name": plain(name, 320), "message": text}


def with_conditions(stored: Json, verdicts: Mapping[str, Verdict], now: str) -> Json:
    """The transition time moves only with the status."""
    conditions, earlier = [], {each["type"]: each for each in stored.get("conditions", [])}
    for type_, verdict in verdicts.items():
        old = earlier.get(type_, {})
        if verdict != UNCHECKED:
            since = old["lastTransitionTime"] if old.get("status") == verdict.status else f"{now[:19]}Z"
            conditions.append({"type": type_, **verdict._asdict(), "lastTransitionTime": since})
        elif old:
            conditions.append(old)
    return {**stored, "conditions": conditions}


def with_unknown_registration(stored: Json, now: str) -> Json:
    why = "Its registration cannot be read in the super cluster. The daemon's log says why."
    kept = {each["type"]: UNCHECKED for each in stored.get("conditions", [])}
    return with_conditions(stored, kept | {READY: Verdict("Unknown", "RegistrationUnreadable", why)}, now)


def has_recovered(stored: Json, state: State) -> bool:
    return stored.get("state") in UNHEALTHY and state in ("syncing", "synced")


def with_state(stored: Json, state: State, cause: str, now: str) -> Json:
    """The start and the end of an outage also go into `recent`, which outlives Events."""
    about, news = {"kind": "Tenant", "name": stored["tenant"]}, []
    if state in UNHEALTHY and state != stored.get("state"):
        news.append(decision(now, "TenantUnhealthy", about, f"It is {state}: {cause}"))
    elif has_recovered(stored, state):
        news.append(decision(now, "TenantRecovered", about, f"It is no longer {stored['state']}."))
    return with_decisions({**stored, "state": state}, news)


def with_decisions(stored: Json, decisions: list[Json]) -> Json:
    recent = list(stored.get("recent", []))
    decision_log.merge(recent, decisions)
    return {**stored, "recent": newest(recent)}


def newest(decisions: list[Json]) -> list[Json]:
    """Oldest first. Replicas write theirs in any order."""
    ordered = sorted(decisions, key=lambda each: each["time"])
    about_claims = [index for index, each in enumerate(ordered) if each["kind"] == "PersistentVolumeClaim"]
    dropped = set(about_claims[:-_MOST_ABOUT_CLAIMS])
    return [each for index, each in enumerate(ordered) if index not in dropped][-MOST_RECENT:]


def with_classes(
    stored: Json, available: AvailableClasses, usage: Usage | None, blocked: Container[str]
) -> Json:
    """`usage` is None while the claims are unknown. `blocked` has the names whose copy is in trouble."""
    offer, present = available.offer, available.present
    earlier = {each["name"]: each for each in stored.get("classes", [])}

    def counts(name: str) -> Json:
        if usage is not None:
            return _counts(*usage.get(name, (0, 0))[:2])
        return {key: value for key, value in earlier.get(plain(name), {}).items() if key in _counts(0, 0)}

    def status(name: str) -> str:
        ownership = offer.ownership(present[name]) if name in present else None
        if name not in offer.objects:
            return "retiring" if ownership is Ownership.COPY else "tenant-made"
        is_there = ownership in (Ownership.COPY, Ownership.ADOPTABLE, Ownership.ALLOWED)
        return "offered" if is_there and name not in blocked else "blocked"

    others = present.keys() - offer.objects.keys()
    most_used = heapq.nsmallest(_MOST_NOT_OFFERED, others, key=lambda n: (-counts(n).get("claims", 0), n))
    names = sorted([*list(offer.objects)[:_MOST_OFFERED], *most_used])
    return {
        **stored,
        "defaultClass": plain(min(available.present_defaults, default="")),
        "classes": [{"name": plain(name), "status": status(name), **counts(name)} for name in names],
        "omittedClasses": len(offer.objects) + len(others) - len(names),
    }


def with_refusals(stored: Json, refusals: Mapping[str, Refusals]) -> Json:
    requests = {each["name"]: each for each in stored.get("requests", [])}
    for name, (times, last) in refusals.items():
        old = requests.get(name, {"name": name, "last": ""})
        if old["last"] != last:  # or a write whose reply was lost has counted them already
            requests[name] = {
                **old,
                "refusals": old.get("refusals", 0) + times,
                "last": max(last, old["last"]),
            }
    return _with_requests(stored, requests)


def with_demand(stored: Json, available: AvailableClasses, usage: Usage | None, now: str, since: str) -> Json:
    """Counts the claims that name a missing class. Drops offered names, and refusals from before `since`."""
    requests = {each["name"]: each for each in stored.get("requests", [])}
    if usage is not None:
        present, offered = available.present, available.offer.objects
        lacking = ((-use[0], n) for n, use in usage.items() if n not in present and n not in offered)
        missing = {plain(name): usage[name][:2] for _, name in heapq.nsmallest(MOST_REQUESTS, lacking)}
        for name in requests.keys() | missing.keys():
            old, counts = requests.get(name, {"name": name}), _counts(*missing.get(name, (0, 0)))
            last = now if counts["claims"] > old.get("claims", 0) else old["last"]
            requests[name] = {**old, **counts, "last": last}
    wanted = {
        name: each
        for name, each in requests.items()
        if name not in available.offer.objects and (each.get("claims") or each["last"] >= since)
    }
    return _with_requests(stored, wanted)


def outage_began(stored: Json) -> str:
    return str(condition(stored, Type.CONNECTED).get("lastTransitionTime", ""))


def _with_requests(stored: Json, requests: Mapping[str, Json]) -> Json:
    counted = (
        {**each, "count": each.get("refusals", 0) + each.get("claims", 0)} for each in requests.values()
    )
    ranked = sorted((each for each in counted if each["count"]), key=lambda each: each["name"])
    # Of equal counts, the latest refusal stays, so that old ones do not keep a new name out for good.
    ranked.sort(
        key=lambda r: (r["count"], r.get("claims", 0), "" if r.get("claims") else r["last"]), reverse=True
    )
    return {**stored, "requests": ranked[:MOST_REQUESTS]}


def _counts(claims: int, size: int) -> Json:
    return {"claims": claims, "bytes": min(size, _INT64)}
