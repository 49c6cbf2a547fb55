"""A tenant's status: its conditions, and the state and the operator's Events that follow from them."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Literal, NamedTuple, get_args

from syncer.rules.messages import enforcement, operator
from syncer.rules.messages.text import Notice
from syncer.rules.objects import Json

State = Literal["invalid", "unauthorized", "unreachable", "syncing", "synced", "paused"]
STATES: tuple[State, ...] = get_args(State)  # the worst first


class Type(StrEnum):
    CONNECTED = "Connected"  # its reasons are the states invalid, unauthorized and unreachable
    RECONCILED = "Reconciled"  # set while work is pending, or fails by a defect of ours
    COPIED = "Copied"  # set for each offered object that is not there as offered
    TENANT_MADE = "OnlySupportedClasses"  # set for each tenant-made class that stays and cannot work
    DEFAULT_OFFERED = "DefaultClassOffered"
    CLASSES_OFFERED = "ClassesOffered"  # set while it is offered none; `safe` then holds the withdrawal
    NOT_DEPRECATED = "NoDeprecatedClasses"  # set for each copy that is deprecated or retiring
    WEBHOOK_REACHABLE = "WebhookReachable"
    CLAIMS_EXPLAINED = "ClaimsExplained"
    CLAIMS_ENFORCED = "ClaimsEnforced"  # only with `claims: enforce`
    REGISTERED_ONCE = "RegisteredOnce"


class Condition(NamedTuple):
    """A problem, unless `status` is true. A type that has no condition is true."""

    reason: str
    message: str = ""  # the cause, for the operator
    about: Json | None = None  # an ObjectReference in the tenant
    notice: Notice | None = None  # kept as an Event on `about`
    status: bool = False


# By type, then by the controller or object that each concerns.
Conditions = Mapping[Type, Mapping[str, Condition]]
PENDING = Condition("Pending", "work is under way")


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


def first(conditions: Conditions, type_: Type) -> Condition | None:
    return next(iter(conditions.get(type_, {}).values()), None)


def webhook_reachable(conditions: Conditions) -> bool | None:
    """None until it has been checked, and without admission."""
    found = first(conditions, Type.WEBHOOK_REACHABLE)
    return found.status if found else None


def limits(conditions: Conditions) -> list[str]:
    """For the tenant's summary."""
    claims = first(conditions, Type.CLAIMS_EXPLAINED)
    return (
        [f"claims get no explanations: {claims.message}"] if claims and claims.reason == "OverLimit" else []
    )


def lasting_notice(tenant: str, policy: str, conditions: Conditions, type_: Type) -> Notice | None:
    """The Event to keep on the registering object, for this type of condition."""
    found = worst_connection(conditions) if type_ is Type.CONNECTED else first(conditions, type_)
    if found is None:
        return None
    match type_:
        case Type.CONNECTED:
            return operator.tenant_unhealthy(tenant, _as_state(found), found.message)
        case Type.CLAIMS_EXPLAINED:
            return operator.claims_unexplained(tenant, found.message)
        case Type.CLAIMS_ENFORCED if not found.status and found.reason not in ("Pending", "PolicyUnknown"):
            return enforcement.not_enforced(tenant, found.reason, found.message)
        case Type.DEFAULT_OFFERED:
            return operator.default_not_offered(tenant, policy, found.message)
        case Type.CLASSES_OFFERED if found.reason == "WithdrawalHeld":
            return operator.withdrawal_held(tenant, policy)
        case Type.REGISTERED_ONCE:
            return operator.registered_twice(tenant, found.message)
    return None


def single_notice(tenant: str, old: Condition | None, new: Condition | None) -> Notice | None:
    """The Event to send to the registering object once, as a condition of one object appears."""
    if new and new.about and new.reason == "SyncFailed" and not (old and old.reason == new.reason):
        return operator.sync_failed(tenant, new.about["kind"], new.about["name"], new.message)
    return None
