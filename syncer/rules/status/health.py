"""The fields of a TenantStatus that say how the tenant is: its state, conditions and recent decisions.

Each `with_` function takes the stored status and returns the one to store. What is not known now stays as
stored, so a restart or an outage loses nothing.
"""

from typing import cast

from syncer.rules import enforcement
from syncer.rules.objects import Json
from syncer.rules.status import conditions as derive
from syncer.rules.status import decision_log, size
from syncer.rules.status.conditions import IN_SUPER, PENDING, READY, UNHEALTHY, Condition, State, Type
from syncer.rules.status.model import (
    STATUS_TEXT,
    Observation,
    RecentDecision,
    Reference,
    StatusCondition,
    TenantStatus,
    condition,
)
from syncer.rules.status.size import clip
from syncer.rules.text import plain

MOST_RECENT = 20
_MOST_ABOUT_CLAIMS = 5  # of the recent decisions: a busy tenant's claims must not push out the rest
_LONGEST_MESSAGE = 500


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
        "conditions": size.shortened(conditions, size.CONDITIONS),
    }
    if policy and not enforcement.is_asked_for(policy):
        status.pop("everOffered", None)
    elif seen.ever_offered is not None:
        status["everOffered"] = list(seen.ever_offered)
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
        found |= {type_: unknown for type_, each in found.items() if each and type_ not in IN_SUPER}
        waits_for = "a first answer from the tenant" if seen.policy else "the labels that decide its policy"
        found[READY] = Condition("Starting", f"Waiting for {waits_for}.")
    if seen.super_error:
        found[READY] = Condition("SuperUnreadable", seen.super_error)
    return found


def _is_checked(type_: str, seen: Observation) -> bool:
    """Whether this leader has looked for the problems of this type, so that none found means none exist."""
    conditions = seen.conditions
    if type_ in IN_SUPER and enforcement.is_asked_for(seen.policy):
        return derive.first(conditions, Type(type_)) not in (None, PENDING)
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
    status = STATUS_TEXT[new.status]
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
    name = clip("/".join(filter(None, (about.get("namespace"), about["name"]))), 320)
    text = clip(message, _LONGEST_MESSAGE)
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
    latest = [each for index, each in enumerate(ordered) if index not in dropped][-MOST_RECENT:]
    return size.within(reversed(latest), size.RECENT)[::-1]
