"""A tenant's conditions, and what follows from them: its state, its readiness and the operator's Events."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Literal, NamedTuple, get_args

from syncer.rules.objects import Json
from syncer.rules.status import operator_messages
from syncer.rules.text import Notice, listed, plain, quoted

State = Literal["invalid", "unauthorized", "unreachable", "syncing", "synced", "paused"]
STATES: tuple[State, ...] = get_args(State)  # the worst first
UNHEALTHY = STATES[:3]
READY = "Ready"  # no controller sets this condition: `ready` derives it from the others
STARTING = "session"  # the subject that is pending until the leader has started its controllers
PROBE = "probe"  # the subject that is unchecked until the webhook has been probed
_LONGEST_MESSAGE = 800


class Type(StrEnum):
    CONNECTED = "Connected"  # its reasons are the states invalid, unauthorized and unreachable
    RECONCILED = "Reconciled"  # set while work is pending, or fails by a defect of ours
    COPIED = "Copied"  # set for each offered object that is not there as offered
    TENANT_MADE = "OnlySupportedClasses"  # set for each tenant-made class that stays and cannot work
    DEFAULT_OFFERED = "DefaultClassOffered"
    CLASSES_OFFERED = "ClassesOffered"  # set while it is offered none; under `safe`, its copies then stay
    DRIVERS_RUNNING = "DriversRunning"  # set for each copy whose driver the tenant's own nodes lack
    NOT_DEPRECATED = "NoDeprecatedClasses"  # set for each copy that is deprecated or retiring
    WEBHOOK_REACHABLE = "WebhookReachable"
    CLAIMS_EXPLAINED = "ClaimsExplained"
    CLAIMS_ENFORCED = "ClaimsEnforced"  # only with `claims: enforce`
    ONLY_OFFERED_VOLUMES = "OnlyOfferedVolumes"  # likewise
    REGISTERED_ONCE = "RegisteredOnce"


IN_SUPER = (Type.CLAIMS_ENFORCED, Type.ONLY_OFFERED_VOLUMES)  # they hold whatever the tenant's state


class Condition(NamedTuple):
    """Controllers mostly report only problems: a type with no condition set counts as true."""

    reason: str
    message: str = ""  # the cause, for the operator
    about: Json | None = None  # an ObjectReference in the tenant
    notice: Notice | None = None  # kept as an Event on `about`
    status: bool | None = False  # None is Unknown


# By type, then by subject: the controller or object that each concerns.
Conditions = Mapping[Type, Mapping[str, Condition]]
PENDING = Condition("Pending", "work is under way")
WORK_UNDER_WAY = (PENDING.reason, "Starting")  # the reasons of a false condition that is no problem
_PASSING = (PENDING.reason, "PolicyUnknown", "Paused")  # of ClaimsEnforced: they get no Event
_SYNCED = Condition("Synced", "Everything that is offered is there.", status=True)
_PAUSED = Condition("Paused", "The tenant is paused or asleep, so it is not contacted.", status=None)
_NOT_CONNECTED = Condition("NotConnected", status=None)
AS_EXPECTED = Condition("AsExpected", status=True)


def first(conditions: Conditions, type_: Type) -> Condition | None:
    return next(iter(conditions.get(type_, {}).values()), None)


def worst_connection(conditions: Conditions) -> Condition | None:
    found = conditions.get(Type.CONNECTED, {}).values()
    return min(found, key=lambda condition: STATES.index(_as_state(condition)), default=None)


def _as_state(connected: Condition) -> State:
    return next(state for state in STATES if state == connected.reason.lower())


def state(conditions: Conditions, is_paused: bool = False) -> State:
    if is_paused:
        return "paused"
    if worst := worst_connection(conditions):
        return _as_state(worst)
    return "syncing" if conditions.get(Type.RECONCILED) else "synced"


def webhook_reachable(conditions: Conditions) -> bool | None:
    """None until the webhook has been probed, and without admission."""
    found = first(conditions, Type.WEBHOOK_REACHABLE)
    return found.status if found else None


def verdict(conditions: Conditions, type_: Type) -> bool | None:
    """Of a type in IN_SUPER. None if it is not asked for, or not known."""
    found = first(conditions, type_)
    return found.status if found and found.reason not in _PASSING else None


def ready(conditions: Conditions, is_paused: bool = False) -> Condition:
    """False, with the cause, unless everything that is offered is there. The state may still be synced."""
    if is_paused:
        return _PAUSED
    if worst := worst_connection(conditions):
        return Condition(worst.reason, plain(worst.message, _LONGEST_MESSAGE))
    return _problem(conditions, Type.COPIED) or _problem(conditions, Type.RECONCILED) or _SYNCED


def by_type(tenant: str, policy: str, conditions: Conditions, is_paused: bool) -> dict[str, Condition | None]:
    """Ready, and one condition of each type that sums up its subjects. None for a type that has none."""
    found: dict[str, Condition | None] = {READY: ready(conditions, is_paused)}
    is_connected = Type.CONNECTED not in conditions
    for type_ in Type:
        if type_ in IN_SUPER:
            summed = first(conditions, type_)
            if summed and summed.status is False:
                summed = _problem(conditions, type_)
        elif type_ is Type.WEBHOOK_REACHABLE and (is_paused or not is_connected or type_ not in conditions):
            summed = None
        elif is_paused:
            summed = _PAUSED._replace(message="")
        elif not is_connected:
            summed = found[READY] if type_ is Type.CONNECTED else _NOT_CONNECTED
        else:
            summed = _problem(conditions, type_) or AS_EXPECTED
        is_false = summed is not None and summed.status is False
        if summed and is_false and (notice := lasting_notice(tenant, policy, conditions, type_)):
            summed = summed._replace(message=notice.message)  # it also says what to do
        found[type_] = summed
    return found


def _problem(conditions: Conditions, type_: Type) -> Condition | None:
    """Sorted by subject, so that the order in which they were found does not change the message."""
    if type_ not in conditions:
        return None
    false = {subject: each for subject, each in sorted(conditions[type_].items()) if not each.status}
    problems = [each for each in false.values() if each != PENDING]
    if not problems:
        return Condition(PENDING.reason, f"Work is under way: {listed(false)}.") if false else None
    shown, *others = problems
    message = plain(shown.message, _LONGEST_MESSAGE)
    if shown.about and quoted(shown.about["name"]) not in message:
        message = f"{shown.about['kind']} {quoted(shown.about['name'])}: {message}"
    if names := [each.about["name"] for each in others if each.about]:
        message += f" (Also: {listed(names, 5)}.)"
    return Condition(shown.reason, message)


def lasting_notice(tenant: str, policy: str, conditions: Conditions, type_: Type) -> Notice | None:
    """The Event to keep on the registering object, for this type of condition."""
    found = worst_connection(conditions) if type_ is Type.CONNECTED else first(conditions, type_)
    if found is None:
        return None
    match type_:
        case Type.CONNECTED:
            return operator_messages.tenant_unhealthy(tenant, _as_state(found), found.message)
        case Type.CLAIMS_EXPLAINED:
            return operator_messages.claims_unexplained(tenant, found.message)
        case Type.CLAIMS_ENFORCED if found.status is False and found.reason not in _PASSING:
            return operator_messages.not_enforced(tenant, found.reason, found.message)
        case Type.ONLY_OFFERED_VOLUMES if found.reason == "UnofferedVolume":
            return Notice("Warning", found.reason, found.message, found.message.partition(". ")[0])
        case Type.DEFAULT_OFFERED:
            return operator_messages.default_not_offered(tenant, policy, found.message)
        case Type.CLASSES_OFFERED if found.reason == "WithdrawalHeld":
            return operator_messages.withdrawal_held(tenant, policy)
        case Type.DRIVERS_RUNNING if summed := _problem(conditions, type_):
            return Notice(
                "Warning", summed.reason, f"In tenant {tenant}, claims will wait on {summed.message}"
            )
        case Type.REGISTERED_ONCE:
            return operator_messages.registered_twice(tenant, found.message)
    return None


def single_notice(tenant: str, old: Condition | None, new: Condition | None) -> Notice | None:
    """The Event to send to the registering object once, when one subject's condition changes."""
    if new and new.about and new.reason == "SyncFailed" and not (old and old.reason == new.reason):
        return operator_messages.sync_failed(tenant, new.about["kind"], new.about["name"], new.message)
    return None
