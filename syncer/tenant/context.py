"""The one tenant that a controller works in."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from structlog.typing import FilteringBoundLogger

from syncer.kube.client import Client
from syncer.kube.events import Event
from syncer.rules.policy import Policy
from syncer.runtime.controller import Controller, Failure, Result
from syncer.runtime.scheduler import Priority, Scheduler
from syncer.runtime.signals import Signal
from syncer.supercluster.platforms.base import Registration
from syncer.supercluster.reporter import log_decision
from syncer.tenant.status import Status
from syncer.tenant.usage import Usage


@dataclass
class Tenant:
    registration: Registration
    policy: Policy
    policy_is_current: bool  # if not, the labels that chose the policy may have changed
    client: Client
    log: FilteringBoundLogger
    status: Status
    scheduler: Scheduler
    usage: Usage = field(default_factory=Usage)
    changed: Signal[[]] = field(default_factory=Signal)  # the policy or the credentials

    @property
    def signing_key(self) -> str:
        """The uid of the registering object: a secret that all replicas share, and the tenant lacks."""
        return str(self.registration.about["uid"])

    def note_decision(self, event: Event) -> None:
        log_decision(self.log, event)
        self.status.decided.fire(event)

    def controller(
        self,
        name: str,
        reconcile: Callable[[str], Awaitable[Result]],
        priority: Priority,
        *,
        debounce: float = 0.0,
        kind: str = "",
        first_pass: Callable[[], bool] | None = None,
        failure_message: str = "",
        on_result: Callable[[str, Failure | None], None] = lambda *_: None,
        on_idle: Callable[[bool], None] = lambda _: None,
    ) -> Controller:
        """A controller that shares the fleet's scheduler, and whose defects show in this tenant's status.

        With `first_pass`, it is in `status.unchecked` until it has run out of work while that holds.
        `kind` tells controllers of one name apart.
        """
        subject = f"{name} {kind}".rstrip()
        if first_pass:
            self.status.unchecked.add(subject)

        def note_pass() -> None:
            if first_pass and subject in self.status.unchecked and first_pass():
                self.status.unchecked.remove(subject)
                self.status.checked.fire()

        def note_result(key: str, failure: Failure | None) -> None:
            self.status.set_defect(f"{subject} {key}", failure.error if failure else None)
            on_result(key, failure)

        return Controller(
            name,
            reconcile,
            self.log,
            scheduler=self.scheduler,
            priority=priority,
            debounce=debounce,
            failure_message=failure_message,
            on_result=note_result,
            on_idle=on_idle,
            on_pass=note_pass,
        )
