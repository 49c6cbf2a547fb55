"""Whether a tenant has all that it is offered, and its conditions as Kubernetes writes them."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from syncer.rules import status as derive
from syncer.rules.messages.text import listed, plain, quoted
from syncer.rules.status import PENDING, Condition, Conditions, Type

READY = "Ready"
_LONGEST_MESSAGE = 800


class Verdict(NamedTuple):
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str = ""


_PAUSED = Verdict("Unknown", "Paused", "The tenant is paused or asleep, so it is not contacted.")
_NOT_CONNECTED = Verdict("Unknown", "NotConnected")
_AS_EXPECTED = Verdict("True", "AsExpected")
UNCHECKED = Verdict("Unknown", "Unchecked")  # never stored: the last verdict stays


def ready(conditions: Conditions, is_paused: bool = False) -> Verdict:
    """False, with the cause, unless everything that is offered is there. The state may still be synced."""
    if is_paused:
        return _PAUSED
    if worst := derive.worst_connection(conditions):
        return Verdict("False", worst.reason, plain(worst.message, _LONGEST_MESSAGE))
    for type_ in (Type.COPIED, Type.RECONCILED):
        if problem := _problem(conditions.get(type_, {})):
            return problem
    return Verdict("True", "Synced", "Everything that is offered is there.")


def verdicts(
    tenant: str, policy: str, conditions: Conditions, is_paused: bool, has_webhook: bool = False
) -> dict[str, Verdict]:
    """Ready, and each type of condition that applies."""
    found = {READY: ready(conditions, is_paused)}
    is_connected = derive.worst_connection(conditions) is None
    for type_ in Type:
        if type_ is Type.CLAIMS_ENFORCED:  # it rests on super alone, whatever the tenant's state
            if enforced := derive.first(conditions, type_):
                notice = derive.lasting_notice(tenant, policy, conditions, type_)
                why = notice.message if notice else plain(enforced.message, _LONGEST_MESSAGE)
                found[type_.value] = Verdict("True" if enforced.status else "False", enforced.reason, why)
        elif is_paused or not (is_connected or type_ is Type.CONNECTED):
            if type_ is not Type.WEBHOOK_REACHABLE:
                found[type_.value] = _PAUSED._replace(message="") if is_paused else _NOT_CONNECTED
        elif problem := _problem(conditions.get(type_, {})):
            if type_ is Type.CONNECTED:
                problem = found[READY]
            # The operator's Event, where there is one, also says what to do.
            notice = derive.lasting_notice(tenant, policy, conditions, type_)
            found[type_.value] = problem._replace(message=notice.message) if notice else problem
        elif type_ is not Type.WEBHOOK_REACHABLE or derive.webhook_reachable(conditions):
            found[type_.value] = _AS_EXPECTED
        elif has_webhook:
            found[type_.value] = UNCHECKED
    return found


def _problem(by_subject: Mapping[str, Condition]) -> Verdict | None:
    """The first by subject, so that the order in which they were found changes nothing."""
    false = {subject: each for subject, each in sorted(by_subject.items()) if not each.status}
    if not false:
        return None
    problems = [each for each in false.values() if each != PENDING]
    if not problems:
        return Verdict("False", PENDING.reason, f"Work is under way: {listed(false)}.")
    first, *others = problems
    message = plain(first.message, _LONGEST_MESSAGE)
    if first.about and quoted(first.about["name"]) not in message:
        message = f"{first.about['kind']} {quoted(first.about['name'])}: {message}"
    if names := [each.about["name"] for each in others if each.about]:
        message += f" (Also: {listed(names, 5)}.)"
    return Verdict("False", first.reason, message)
