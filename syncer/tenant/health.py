"""A tenant's state, and telling the operator when it needs a person."""

import asyncio
from collections.abc import Callable
from typing import Literal, get_args

from structlog.typing import FilteringBoundLogger

from syncer.kube.errors import ApiError, Expired, KubeError, OverLimit, Unusable
from syncer.rules.messages import operator
from syncer.rules.messages.text import Notice

State = Literal["invalid", "unauthorized", "unreachable", "syncing", "synced", "paused"]
STATES: tuple[State, ...] = get_args(State)  # the worst first
_BRIEF_OUTAGE = 30.0  # an apiserver that is back by then was only restarting


def state_after(error: KubeError) -> State:
    if isinstance(error, Unusable | OverLimit):
        return "invalid"
    if isinstance(error, Expired) or (isinstance(error, ApiError) and error.is_unauthorized):
        return "unauthorized"
    return "unreachable"


class Health:
    def __init__(
        self, tenant: str, log: FilteringBoundLogger, announce: Callable[[str, Notice | None], None]
    ) -> None:
        """`announce(topic, notice)` keeps a notice on the registering object, or with None ends it."""
        self.announce = announce
        self.trouble: State | None = None
        self._tenant, self._log = tenant, log
        self._errors: dict[str, KubeError] = {}
        self._cause = ""
        self._outage: asyncio.TimerHandle | None = None

    def note(self, part: str, error: KubeError | None) -> None:
        """How one part's latest request went."""
        if error:
            self._errors[part] = error.fit_to_keep()
        elif self._errors.pop(part, None) is None:
            return
        worst = min(self._errors.values(), key=lambda each: STATES.index(state_after(each)), default=None)
        before, self.trouble = self.trouble, state_after(worst) if worst else None
        self._cause = str(worst)
        if self.trouble == before:
            return
        self.close()
        if self.trouble is None:
            self._log.info("the tenant is healthy again")
        elif self.trouble == "unreachable":
            self._log.warning("the tenant is unreachable", state=self.trouble, error=self._cause)
            self._outage = asyncio.get_running_loop().call_later(_BRIEF_OUTAGE, self._outage_lasts)
        else:
            self.repeat()

    def repeat(self) -> None:
        """Also for a new leader, whose predecessor spoke for it."""
        if self.trouble and self._outage is None:
            self.announce("health", operator.tenant_unhealthy(self._tenant, self.trouble, self._cause))

    def close(self) -> None:
        if self._outage:
            self._outage.cancel()
            self._outage = None
        self.announce("health", None)

    def _outage_lasts(self) -> None:
        self._outage = None
        self.repeat()
