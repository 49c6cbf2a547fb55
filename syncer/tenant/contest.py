"""Noticing that our work keeps being undone, and slowing down for that name alone."""

import time

from syncer.kube.client import Json
from syncer.rules.messages import classes, operator
from syncer.source.catalog import Catalog
from syncer.tenant.context import Context
from syncer.tenant.journal import Journal

_LONGEST_HOLD = 300.0
_FORGIVEN_AFTER = 900.0
_RETELL_EVERY = 10  # rounds of the longest hold: a little less than an Event lives
_REMEMBERED = 5000


class Contest:
    def __init__(self, context: Context, journal: Journal, catalog: Catalog, free_rounds: int = 5) -> None:
        self._context, self._journal, self._catalog, self._free = context, journal, catalog, free_rounds
        self._memory = _FORGIVEN_AFTER + context.shared.settings.grace_period
        self._rounds: dict[str, tuple[int, float]] = {}  # how many, and the last one's time; oldest first

    def wait_for(self, name: str) -> float:
        """Seconds until the next write of this name is allowed."""
        rounds, last = self._rounds.get(name, (0, 0.0))
        if rounds < self._free:
            return 0.0
        hold = min(2.0 ** min(rounds - self._free + 1, 10), _LONGEST_HOLD)
        return max(last + hold - time.monotonic(), 0.0)

    def forget(self, name: str) -> None:
        """What we want has changed, so the next write repeats nothing."""
        self._rounds.pop(name, None)

    def count(self, about: Json) -> None:
        """We have written this object again."""
        now, kind, name = time.monotonic(), about["kind"], about["name"]
        while self._rounds:
            oldest = next(iter(self._rounds))
            if now - self._rounds[oldest][1] < self._memory and len(self._rounds) < _REMEMBERED:
                break
            del self._rounds[oldest]
        rounds = self._rounds.pop(name, (0, 0.0))[0] + 1
        self._rounds[name] = (rounds, now)
        context = self._context
        if rounds >= self._free and (rounds - self._free) % _RETELL_EVERY == 0:
            self._journal.tell(about, classes.contested(context.offer(self._catalog), kind, name))
        if rounds == self._free:
            notice = operator.contested(context.registration.id, kind, name)
            context.shared.reporter.repeat(context.registration.about, notice)
