"""Tells a tenant what happened to its copies. What it remembers words the Events, and decides no write."""

import time

from syncer import telemetry
from syncer.kube.client import Json
from syncer.rules import copies
from syncer.rules.kinds import STORAGE_CLASS, Kind
from syncer.rules.messages import classes as say
from syncer.rules.messages import operator
from syncer.rules.offer import Offer
from syncer.rules.plan import Action, Step
from syncer.tenant.contest import Contest
from syncer.tenant.context import Context
from syncer.tenant.journal import Journal

_FINALIZERS_GET = 2.0  # seconds to finish, before they are reported as holding a removal up


class Narrator:
    def __init__(self, context: Context, journal: Journal, kind: Kind, contest: Contest) -> None:
        self.had_copy: set[str] = set()
        self.changed_at: dict[str, float] = {}  # when super changed, for names that have yet to follow
        self._context, self._journal, self._kind, self._contest = context, journal, kind, contest
        self._attempts: dict[str, tuple[Step, Json | None]] = {}
        self._deleting_since: dict[str, float] = {}

    def attempting(self, name: str, step: Step, old: Json | None) -> None:
        if name in self.had_copy and step.reason in ("Published", "Adopted"):
            step = step._replace(reason="Restored")
        self._attempts[name] = (step, old)

    def review_attempt(self, offer: Offer, name: str, exists: bool, obj: Json | None) -> None:
        """A write whose reply was lost, or a delete held by finalizers, may have taken effect since."""
        if name in self._attempts:
            body = self._attempts[name][0].body
            if not exists if body is None else obj is not None and not copies.changes(self._kind, obj, body):
                self.succeeded(offer, name, obj)

    def abandon_attempt(self, name: str) -> None:
        self._attempts.pop(name, None)

    def succeeded(self, offer: Offer, name: str, new: Json | None) -> None:
        step, old = self._attempts.pop(name)
        about = self._about(name, new or old)
        self.keep_telling(offer, name, None, None)
        if changed_at := self.changed_at.pop(name, None):
            self._context.shared.rush.extend()
            telemetry.PROPAGATION.labels(self._kind.name).observe(time.monotonic() - changed_at)
        if step.action is Action.WITHDRAW:
            self.had_copy.discard(name)
            if self._kind is STORAGE_CLASS:
                self._context.note_removal(name)
        else:
            self.had_copy.add(name)
        if step.reason:
            self._journal.tell(about, say.written(offer, name, step, old))
        if not changed_at and step.reason != "Published":
            self._contest.count(about)

    def was_rewritten(self, name: str, result: Json) -> None:
        """The tenant's own admission changed our write on its way in."""
        self.abandon_attempt(name)
        self._contest.count(self._about(name, result))

    def keep_telling(self, offer: Offer, name: str, step: Step | None, obj: Json | None) -> float:
        """Keep up the notice of a step that writes nothing, or end it. Returns seconds until it is due."""
        if step and step.reason == "RemovalBlocked":
            since = self._deleting_since.setdefault(name, time.monotonic())
            if (wait := since + _FINALIZERS_GET - time.monotonic()) > 0:
                return wait
        else:
            self._deleting_since.pop(name, None)
        notice = say.lasting_notice(offer, name, step, obj) if step and obj else None
        self._journal.keep(f"{self._kind.name}/{name}", self._about(name, obj), notice)
        return 0.0

    def was_refused(self, offer: Offer, name: str, uid: str, answer: str, tell_operator: bool) -> None:
        kind, registration = self._kind, self._context.registration
        self._journal.keep(
            f"{kind.name}/{name}", kind.reference(name, uid), say.sync_failed(offer, name, answer)
        )
        if tell_operator:
            notice = operator.sync_failed(registration.id, kind.name, name, answer)
            self._context.shared.reporter.repeat(registration.about, notice)

    def _about(self, name: str, obj: Json | None) -> Json:
        return self._kind.reference(name, str(obj["metadata"].get("uid", "")) if obj else "")
