"""TenantStatus: the model of its `status`, and how each field follows from what the daemon sees.

The CRD is generated from the model by `make manifests`, and a string in `Annotated` is a field's description.
The `with_` functions take the stored status and return the one to store. What is not known now stays as
stored, so a restart or an outage loses nothing.
"""

import heapq
from collections.abc import Mapping, Set
from typing import Annotated, NamedTuple, NotRequired, Required, TypedDict, cast

from syncer.rules import enforcement
from syncer.rules.available import AvailableClasses
from syncer.rules.classes.retirement import UNUSED, Use
from syncer.rules.objects import Json, digest
from syncer.rules.offer import Ownership
from syncer.rules.policy import Policy
from syncer.rules.status import conditions as derive
from syncer.rules.status import decision_log
from syncer.rules.status.conditions import PENDING, READY, UNHEALTHY, Condition, Conditions, State, Type
from syncer.rules.text import plain

GROUP, VERSION, KIND, PLURAL = "class-syncer.tenancy.x-k8s.io", "v1alpha1", "TenantStatus", "tenantstatuses"
API_VERSION = f"{GROUP}/{VERSION}"
MOST_RECENT = MOST_REQUESTS = 20
_MOST_ABOUT_CLAIMS = 5  # of the recent decisions: a busy tenant's claims must not push out the rest
_MOST_OFFERED, _MOST_NOT_OFFERED = 1000, 100
_LONGEST_NAME, _LONGEST_MESSAGE = 253, 500
_INT64 = 2**63 - 1
_STATUS_TEXT = {True: "True", False: "False", None: "Unknown"}

Time = Annotated[str, {"format": "date-time"}]
Bytes = Annotated[int, {"format": "int64"}]


class Reference(TypedDict):
    apiVersion: str
    kind: str
    namespace: str
    name: str


class StatusCondition(TypedDict):
    type: str
    status: Annotated[str, {"enum": [*_STATUS_TEXT.values()]}]
    reason: str
    message: str
    lastTransitionTime: Time


class ClassEntry(TypedDict):
    name: str
    status: Annotated[str, "One of offered, retiring, blocked and tenant-made."]
    claims: NotRequired[Annotated[int, "Absent until the claims have been read."]]
    bytes: NotRequired[Annotated[Bytes, "What those claims ask for."]]


class RequestedClass(TypedDict):
    name: str
    count: Annotated[int, "The sum of refusals and claims."]
    refusals: NotRequired[Annotated[int, "Classes and claims that admission refused."]]
    claims: NotRequired[Annotated[int, "Claims that name it now."]]
    bytes: NotRequired[Bytes]
    last: Time


class RecentDecision(TypedDict):
    time: Time
    reason: str
    kind: str
    name: str
    message: str
    count: NotRequired[Annotated[int, "Present if it was repeated."]]


class TenantStatus(TypedDict, total=False):
    tenant: Required[Annotated[str, "The tenant's id, as namespace/name."]]
    registeredBy: Annotated[Reference, "The object that registers the tenant, and gets its Events."]
    state: Required[
        Annotated[State, "One of invalid, unauthorized, unreachable, syncing, synced and paused."]
    ]
    policy: Annotated[str, "Empty if no policy matches."]
    mode: Annotated[str, "What happens to tenant-made classes."]
    defaultClass: Annotated[str, "The default class in the tenant."]
    conditions: Annotated[
        list[StatusCondition],
        "Ready is true when everything that is offered is there.",
        {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    ]
    classes: Annotated[list[ClassEntry], "The classes that the tenant has or is offered, as last seen."]
    omittedClasses: Annotated[int, "How many classes did not fit in the list."]
    requests: Annotated[
        list[RequestedClass], "The 20 names that the tenant asks for most, and is not offered."
    ]
    recent: Annotated[list[RecentDecision], "The last 20 decisions, oldest first."]


_READY = f'.status.conditions[?(@.type=="{READY}")]'
PRINTER_COLUMNS: list[Json] = [
    {"name": "Ready", "type": "string", "jsonPath": f"{_READY}.status"},
    {"name": "State", "type": "string", "jsonPath": ".status.state"},
    {"name": "Reason", "type": "string", "jsonPath": f"{_READY}.reason"},
    {"name": "Since", "type": "date", "jsonPath": f"{_READY}.lastTransitionTime"},
    {"name": "Policy", "type": "string", "jsonPath": ".status.policy"},
    {"name": "Mode", "type": "string", "jsonPath": ".status.mode"},
    {"name": "Default", "type": "string", "jsonPath": ".status.defaultClass"},
    {"name": "Message", "type": "string", "jsonPath": f"{_READY}.message", "priority": 1},
]


class Observation(NamedTuple):
    """What the leader sees of one tenant now."""

    tenant: str
    registered_by: Json
    policy: Policy | None  # None while the labels that decide it are unknown
    conditions: Conditions
    is_paused: bool = False
    unchecked: Set[str] = frozenset()  # the controllers that have yet to finish their first pass
    available: AvailableClasses | None = None  # None while its classes or super's are unknown
    usage: Mapping[str, Use] | None = None  # by class; None while its claims are unknown
    has_webhook: bool = False
    super_error: str | None = None  # why super's classes cannot be read

    @property
    def is_catching_up(self) -> bool:
        """Whether its copies are still unchecked. The three named here each delay only one condition."""
        return bool(self.unchecked - {"removal", "claims", derive.PROBE})


class Refusals(NamedTuple):
    times: int
    last: str


def object_name(tenant: str) -> str:
    name = tenant.replace("/", ".", 1)
    return name if len(name) <= _LONGEST_NAME else f"{name[:236].rstrip('.-')}-{digest(tenant)}"


def condition(status: TenantStatus, type_: str) -> StatusCondition | None:
    return next((each for each in status.get("conditions", []) if each["type"] == type_), None)


def is_true(status: TenantStatus, type_: str) -> bool:
    found = condition(status, type_)
    return found is not None and found["status"] == "True"


def with_conditions(stored: TenantStatus, seen: Observation, now: str) -> TenantStatus:
    """The fields that are written promptly: the state, the conditions and the policy."""
    earlier = {each["type"]: each for each in stored.get("conditions", [])}
    found, state = _found_conditions(seen), derive.state(seen.conditions, seen.is_paused)
    conditions = []
    for type_, new in found.items():
        old = earlier.get(type_)
        is_problem = new is not None and new.status is False and new.reason not in derive.WORK_UNDER_WAY
        if old and not _is_checked(type_, seen) and not (is_problem and old["status"] != "False"):
            conditions.append(old)
            state = stored["state"] if type_ == READY else state
        elif new:
            conditions.append(_status_condition(type_, new, old, now))
    by, policy = seen.registered_by, seen.policy
    status: TenantStatus = {
        **stored,
        "registeredBy": Reference(
            apiVersion=by["apiVersion"], kind=by["kind"], namespace=by["namespace"], name=by["name"]
        ),
        "policy": plain(policy.name) if policy else "",
        "mode": policy.mode if policy else "",
        "conditions": conditions,
    }
    return _with_state(status, state, derive.ready(seen.conditions).message, now)


def _found_conditions(seen: Observation) -> dict[str, Condition | None]:
    policy = seen.policy.name if seen.policy else ""
    found = derive.by_type(seen.tenant, policy, seen.conditions, seen.is_paused)
    if found[Type.CLAIMS_EXPLAINED] == derive.AS_EXPECTED and seen.usage is None:
        found[Type.CLAIMS_EXPLAINED] = None
    if seen.is_paused or Type.CONNECTED in seen.conditions:
        return found
    if derive.STARTING in seen.unchecked:
        unknown = Condition("Starting", status=None)
        found |= {type_: unknown for type_, each in found.items() if each and type_ != Type.CLAIMS_ENFORCED}
        waits_for = "a first answer from the tenant" if seen.policy else "the labels that decide its policy"
        found[READY] = Condition("Starting", f"Waiting for {waits_for}.")
    if seen.super_error:
        found[READY] = Condition("SuperUnreadable", seen.super_error)
    return found


def _is_checked(type_: str, seen: Observation) -> bool:
    """Whether this leader has looked for the problems of this type, so that none found means none exist."""
    conditions = seen.conditions
    if type_ == Type.CLAIMS_ENFORCED and enforcement.applies(seen.policy):
        return derive.first(conditions, Type.CLAIMS_ENFORCED) not in (None, PENDING)
    if seen.is_paused or seen.policy is None or Type.CONNECTED in conditions:
        return True  # no controller is going to look
    if seen.is_catching_up:
        return type_ == READY and seen.super_error is not None
    match type_:
        case Type.TENANT_MADE:
            return "removal" not in seen.unchecked
        case Type.CLAIMS_EXPLAINED:
            return type_ in conditions or seen.usage is not None
        case Type.WEBHOOK_REACHABLE:
            return type_ in conditions or not seen.has_webhook
    return True


def _status_condition(type_: str, new: Condition, old: StatusCondition | None, now: str) -> StatusCondition:
    status = _STATUS_TEXT[new.status]
    since = old["lastTransitionTime"] if old and old["status"] == status else f"{now[:19]}Z"
    return StatusCondition(
        type=type_, status=status, reason=new.reason, message=new.message, lastTransitionTime=since
    )


def _with_state(stored: TenantStatus, state: State, cause: str, now: str) -> TenantStatus:
    """The start and the end of an outage also go into `recent`, which outlives Events."""
    about, news = {"kind": "Tenant", "name": stored["tenant"]}, []
    if state in UNHEALTHY and state != stored["state"]:
        news.append(decision(now, "TenantUnhealthy", about, f"It is {state}: {cause}"))
    elif stored["state"] in UNHEALTHY and state in ("syncing", "synced"):
        news.append(decision(now, "TenantRecovered", about, f"It is no longer {stored['state']}."))
    return with_decisions({**stored, "state": state}, news)


def with_unknown_registration(stored: TenantStatus, now: str) -> TenantStatus:
    why = "Its registration cannot be read in the super cluster. The daemon's log says why."
    unknown = Condition("RegistrationUnreadable", why, status=None)
    ready = _status_condition(READY, unknown, condition(stored, READY), now)
    others = [each for each in stored.get("conditions", []) if each["type"] != READY]
    return {**stored, "conditions": [ready, *others]}


def decision(time: str, reason: str, about: Json, message: str) -> RecentDecision:
    name = plain("/".join(filter(None, (about.get("namespace"), about["name"]))), 320)
    text = plain(message, _LONGEST_MESSAGE)
    return RecentDecision(time=time, reason=reason, kind=about["kind"], name=name, message=text)


def with_decisions(stored: TenantStatus, decisions: list[RecentDecision]) -> TenantStatus:
    recent = list(stored.get("recent", []))
    decision_log.merge(cast(list[Json], recent), cast(list[Json], decisions))
    return {**stored, "recent": newest(recent)}


def newest(decisions: list[RecentDecision]) -> list[RecentDecision]:
    """Those that fit in `recent`, sorted by time, since replicas write theirs in any order."""
    ordered = sorted(decisions, key=lambda each: each["time"])
    about_claims = [index for index, each in enumerate(ordered) if each["kind"] == "PersistentVolumeClaim"]
    dropped = set(about_claims[:-_MOST_ABOUT_CLAIMS])
    return [each for index, each in enumerate(ordered) if index not in dropped][-MOST_RECENT:]


def with_classes(stored: TenantStatus, seen: Observation) -> TenantStatus:
    """The offered classes, and the most used of the tenant's others."""
    if (available := seen.available) is None or seen.is_catching_up:
        return stored
    offer, present = available.offer, available.present
    failing = (each.about for each in seen.conditions.get(Type.COPIED, {}).values() if each.about)
    blocked = {about["name"] for about in failing if about["kind"] == offer.kind.name}
    earlier = {each["name"]: each for each in stored.get("classes", [])}

    def entry(name: str) -> ClassEntry:
        ownership = offer.ownership(present[name]) if name in present else None
        if name in offer.objects:
            is_there = ownership in (Ownership.COPY, Ownership.ADOPTABLE, Ownership.ALLOWED)
            status = "offered" if is_there and name not in blocked else "blocked"
        else:
            status = "retiring" if ownership is Ownership.COPY else "tenant-made"
        new = ClassEntry(name=plain(name), status=status)
        if seen.usage is None:
            return {**earlier.get(new["name"], new), "status": status}
        use = seen.usage.get(name, UNUSED)
        return {**new, "claims": use.claims, "bytes": min(use.bytes, _INT64)}

    others = present.keys() - offer.objects.keys()
    most_used = heapq.nsmallest(
        _MOST_NOT_OFFERED, map(entry, others), key=lambda each: (-each.get("claims", 0), each["name"])
    )
    entries = [*map(entry, list(offer.objects)[:_MOST_OFFERED]), *most_used]
    return {
        **stored,
        "defaultClass": plain(min(available.present_defaults, default="")),
        "classes": sorted(entries, key=lambda each: each["name"]),
        "omittedClasses": len(offer.objects) + len(others) - len(entries),
    }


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
        missing = {plain(name): usage[name] for _, name in heapq.nsmallest(MOST_REQUESTS, lacking)}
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
    return {**stored, "requests": counted[:MOST_REQUESTS]}
