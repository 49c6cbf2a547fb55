"""Finds the claims that are to be told once of their class: when they appear, and when it retires."""

import time
from collections.abc import Callable, Mapping

from syncer.rules.claims import notices
from syncer.rules.claims.claim import Claim
from syncer.rules.claims.facts import Facts
from syncer.rules.text import Notice
from syncer.runtime import timings
from syncer.runtime.tasks import TimeSlice
from syncer.tenant.cache import MAX_OBJECTS, Cache
from syncer.tenant.claims.events import ClaimEvents


class Notices:
    def __init__(self, classes: Cache, events: ClaimEvents, facts: Callable[[str], Facts | None]) -> None:
        self._classes, self._events, self._facts = classes, events, facts
        self._removed: set[str] = set()  # the classes removed since the last sweep
        self._retirements: dict[str, str] = {}  # by class: what its claims have been told

    def class_removed(self, name: str) -> None:
        if len(self._removed) < MAX_OBJECTS:
            self._removed.add(name)

    def is_outdated(self) -> bool:
        """Whether a class has come or gone in super that claims here keep a retiring copy of."""
        return any(
            notices.retirement_of(self._classes.available(), name) != told
            for name, told in self._retirements.items()
            if name not in self._classes.catalog.published
        )

    def claim_changed(self, key: str, old: Claim | None, claim: Claim, *, is_first_list: bool) -> None:
        """`old` is None for a claim that has just been seen. One that is bound by then is not new."""
        is_young = not is_first_list and time.time() - claim.created < timings.NEW_CLAIM
        may_surprise = old is None and notices.may_surprise(claim) and (is_young or claim.pending)
        is_retiring = claim.class_name in self._retirements and (
            not old or (old.class_name, old.pending) != (claim.class_name, claim.pending)
        )
        if not (may_surprise or is_retiring) or (facts := self._facts(key)) is None:
            return
        for notice in notices.surprises(facts) if may_surprise else ():
            self._events.notify(key, claim.uid, notice)
        if is_retiring and (deprecation := notices.about_retirement(facts)):
            self._events.notify(key, claim.uid, deprecation)

    async def sweep(self, claims: Mapping[str, Claim]) -> None:
        available = self._classes.available()
        removed, self._removed = set(filter(available.lacks, self._removed)), set()
        found = ((name, notices.retirement_of(available, name)) for name in self._classes.observed)
        before, self._retirements = self._retirements, {name: text for name, text in found if text}
        changed = removed | {name for name, _ in self._retirements.items() - before.items()}
        one_copy: dict[Notice, Notice] = {}
        time_slice = TimeSlice()
        for key in [key for key, claim in claims.items() if claim.class_name in changed] if changed else ():
            facts = self._facts(key)
            if facts and (notice := notices.about_retirement(facts, was_removed=facts.name in removed)):
                self._events.notify(key, facts.claim.uid, one_copy.setdefault(notice, notice))
            await time_slice.yield_if_used()
