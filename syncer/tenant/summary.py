"""Keeps the summary in the tenant's record true."""

from syncer.kube.signals import forever
from syncer.rules.messages import operator
from syncer.rules.messages.summary import UNREACHABLE, summary
from syncer.tenant import record
from syncer.tenant.contest import Contest
from syncer.tenant.context import Context
from syncer.tenant.journal import Journal
from syncer.tenant.view import View


class Summary:
    def __init__(self, context: Context, journal: Journal, classes: View | None) -> None:
        self.webhook_reachable: bool | None = None if context.shared.webhook else True
        self.limits: list[str] = []
        self.changed = journal.record.summary_changed
        self._context, self._record, self._classes = context, journal.record, classes
        self._contest = Contest(context, journal, context.shared.super.catalogs[0])

    async def run(self) -> None:
        self._record.keep_summary(self._text)
        try:
            with self._context.changed.connected(self.changed):
                await forever()
        finally:
            self._record.keep_summary(None)
            self._context.health.announce("default", None)

    def _text(self, stored: str) -> str:
        context = self._context
        answered = (each for each in context.shared.super.catalogs if each.has_been_read)
        offers = [context.offer(each) for each in answered]
        if not offers or (self._classes and not self._classes.informer.was_listed):
            return stored
        missing = next((offer.missing_default for offer in offers if offer.missing_default), None)
        notice = operator.default_not_offered(context.registration.id, context.policy.name, missing or "")
        context.health.announce("default", notice if missing else None)

        unreachable = UNREACHABLE in stored if self.webhook_reachable is None else not self.webhook_reachable
        text = summary(offers, self._classes.defaults if self._classes else (), unreachable, self.limits)
        if text != stored and self._contest.wait_for(record.NAME):
            return stored
        if text != stored and self._record.was_tampered_with(stored):
            self._contest.count(record.ABOUT)
        return text
