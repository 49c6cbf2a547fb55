"""One tenant's conditions, in memory. Its state, lasting Events, summary and metrics derive from them."""

import time
from collections.abc import Container

from syncer.kube.errors import ApiError, Expired, OverLimit, Unusable
from syncer.kube.events import Event
from syncer.rules.status.conditions import IN_SUPER, PENDING, Condition, Type
from syncer.runtime.retry import Defect, Retryable
from syncer.runtime.signals import Signal


def connection_condition(error: Retryable) -> Condition:
    if isinstance(error, Unusable | OverLimit):
        return Condition("Invalid", str(error))
    if isinstance(error, Expired) or (isinstance(error, ApiError) and error.is_unauthorized):
        return Condition("Unauthorized", str(error))
    return Condition("Unreachable", str(error))


class Status:
    def __init__(self) -> None:
        self.conditions: dict[Type, dict[str, Condition]] = {}
        # With the type, the subject, and the old and new condition.
        self.changed: Signal[[Type, str, Condition | None, Condition | None]] = Signal()
        self.unchecked: set[str] = set()  # controllers that have yet to finish their first pass
        self.checked: Signal[[]] = Signal()  # one of them has
        self.decided: Signal[[Event]] = Signal()  # this replica has made a decision in the tenant
        self.refused: Signal[[str]] = Signal()  # this replica has refused a request for a class of this name
        self.ever_offered: tuple[str, ...] | None = None  # kept by the audit of `claims: enforce`
        self.syncing_since = 0.0  # on the monotonic clock; it counts only while Reconciled is false

    def set_condition(self, type_: Type, subject: str, condition: Condition | None) -> None:
        """`subject` is the controller or object concerned. None clears its condition of this type."""
        old = self.conditions.get(type_, {}).get(subject)
        if condition == old:
            return
        if type_ is Type.RECONCILED and type_ not in self.conditions:
            self.syncing_since = time.monotonic()
        if condition:
            self.conditions.setdefault(type_, {})[subject] = condition
        else:
            del self.conditions[type_][subject]
            if not self.conditions[type_]:
                del self.conditions[type_]
        self.changed.fire(type_, subject, old, condition)

    def begin_check(self, subject: str) -> None:
        """The tenant is not synced, and a stored status stays as it is, until `end_check`."""
        self.unchecked.add(subject)
        self.set_condition(Type.RECONCILED, subject, PENDING)

    def end_check(self, subject: str) -> None:
        self.set_condition(Type.RECONCILED, subject, None)
        if subject in self.unchecked:
            self.unchecked.remove(subject)
            self.checked.fire()

    def set_error(self, subject: str, error: Retryable | None) -> None:
        """Record an error that concerns the whole tenant, or with None clear it."""
        is_ours = isinstance(error, Defect)
        self.set_defect(subject, error)
        self.set_condition(
            Type.CONNECTED, subject, connection_condition(error) if error and not is_ours else None
        )

    def set_defect(self, subject: str, error: Retryable | None) -> None:
        """Record the error if it is a defect of ours, and otherwise clear the subject's defect."""
        condition = Condition("InternalError", str(error)) if isinstance(error, Defect) else None
        self.set_condition(Type.RECONCILED, f"defect {subject}", condition)

    def clear(self, but: Container[str] = ()) -> None:
        """Forget every subject but these."""
        self.unchecked = {subject for subject in self.unchecked if subject in but}
        for type_, found in list(self.conditions.items()):
            if type_ in IN_SUPER:  # these outlive a session
                continue
            for subject in [subject for subject in found if subject not in but]:
                self.set_condition(type_, subject, None)
