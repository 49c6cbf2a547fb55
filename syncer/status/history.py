"""The decisions and refusals that wait to be written to a TenantStatus."""

from dataclasses import dataclass, field
from typing import cast

from syncer.kube.client import Json
from syncer.rules.status import counts, decision_log, health
from syncer.rules.status.counts import Refusals
from syncer.rules.status.model import RecentDecision, TenantStatus

_MOST_REFUSED_NAMES = 100


@dataclass
class History:
    """What this replica has done in one tenant, and has not stored yet."""

    decisions: list[RecentDecision] = field(default_factory=list)
    refusals: dict[str, Refusals] = field(default_factory=dict)

    def add(self, later: "History") -> None:
        for each in later.decisions:
            decision_log.append(cast(list[Json], self.decisions), cast(Json, each))
        self.decisions = health.newest(self.decisions)
        for name, new in later.refusals.items():
            if (old := self.refusals.get(name)) or len(self.refusals) < _MOST_REFUSED_NAMES:
                self.refusals[name] = Refusals(new.times + (old.times if old else 0), new.last)

    def left_out_of(self, status: TenantStatus) -> "History | None":
        """The latest refusals that did not fit in `requests`. They go on counting, and may get in later."""
        listed = {each["name"] for each in status.get("requests", [])}
        names = sorted(self.refusals.keys() - listed, key=lambda name: self.refusals[name].last)
        if not names or len(listed) < counts.MOST_REQUESTS:
            return None
        return History(refusals={name: self.refusals[name] for name in names[-_MOST_REFUSED_NAMES // 2 :]})
