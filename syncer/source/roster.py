"""Who the tenants are, and which policy each has."""

import asyncio
import time
from typing import Any, NamedTuple

import structlog

from syncer.kube.informer import Informer
from syncer.kube.listing import Collection
from syncer.rules import objects, policy
from syncer.rules.policy import Policy
from syncer.runtime import timings
from syncer.runtime.controller import Controller, RequeueAfter, Result
from syncer.runtime.ratelimit import TokenBucket
from syncer.runtime.signals import Signal
from syncer.settings import ExceptionSettings, Settings
from syncer.source.platforms import PLATFORMS, is_reflected
from syncer.source.platforms.base import Registration
from syncer.source.platforms.passed_over import PassedOver
from syncer.source.watches import Watches

_ALL = "tenants"  # the one key: which source gets an id depends on all of them
_NAMESPACES = Collection("namespaces", ("/api/v1/namespaces",))
log = structlog.get_logger()


class Member(NamedTuple):
    registration: Registration
    policy: Policy | None  # None while the labels that decide it are unknown
    is_current: bool  # if not, the policy rests on labels or traits that may have changed: remove nothing

    @property
    def is_paused(self) -> bool:
        return self.registration.asleep or bool(self.policy and self.policy.rules.paused)


class Roster:
    def __init__(self, watches: Watches, settings: Settings, namespace: str) -> None:
        self.members: dict[str, Member] = {}
        self.is_complete = False  # a tenant that is not among the members has left
        self.claim_scopes: set[str | None] = set()
        self.changed: Signal[[]] = Signal()
        self.settled = asyncio.Event()  # every source has answered once, if only with an error
        self.controller = Controller("roster", self._reconcile, log)
        self._watches = watches
        self._exceptions: list[tuple[str, ExceptionSettings]] = []  # those in force
        # In seconds of CPU: a large roster is rebuilt less often while tenants keep joining.
        self._pace = TokenBucket(burst=0.1, per_second=0.1)
        self._passed_over = PassedOver()
        self.platforms = [
            PLATFORMS[name](watches, namespace, self._queue_rebuild, is_reflected, self._passed_over)
            for name in settings.sources
        ]
        self._namespaces: Informer[dict[str, str]] | None = None
        self.update_settings(settings)

    def update_settings(self, settings: Settings) -> None:
        """The sources stay as they were at start."""
        self.settings = settings
        needs_namespaces = any(rules.namespace_selector for rules in settings.policies)
        if needs_namespaces and self._namespaces is None:
            self._namespaces = self._watches.start(
                _NAMESPACES, objects.labels, self._queue_rebuild, self._queue_rebuild
            )
        elif self._namespaces and not needs_namespaces:  # the chart takes the permission away too
            self._watches.stop(self._namespaces)
            self._watches.forget(_NAMESPACES.name)
            self._namespaces = None
        self._queue_rebuild()

    def _queue_rebuild(self, *_: object) -> None:
        self.controller.queue.add(_ALL)

    async def _reconcile(self, _: str) -> Result:
        began = time.thread_time()
        self._update_exceptions(time.time())
        members = self._rebuild()
        if self.settled.is_set() or all(informer.has_answered for informer in self._informers()):
            self.members = members
            self.is_complete = all(platform.is_complete for platform in self.platforms)
            self.claim_scopes = {member.registration.claim_scope for member in members.values()}
            self.settled.set()
            self.changed.fire()
        await self._pace.take(time.thread_time() - began)
        ends = [each.until for _, each in self._exceptions if each.until is not None]
        return RequeueAfter(min(min(ends) - time.time(), timings.EXPIRY_RECHECK)) if ends else None

    def _update_exceptions(self, now: float) -> None:
        for name, each in self._exceptions:
            if each.has_expired(now):
                log.info("an exception expired", name=name)
        self._exceptions = policy.in_force(self.settings, now)

    def _informers(self) -> list[Informer[Any]]:
        own = [self._namespaces] if self._namespaces else []
        return own + [informer for platform in self.platforms for informer in platform.informers]

    def _rebuild(self) -> dict[str, Member]:
        members: dict[str, Member] = {}
        taken: set[str] = set()  # one object registers one tenant, even if two sources recognise it
        for platform in self.platforms:
            is_current = platform.is_current and (self._namespaces is None or self._namespaces.is_current)
            # A source that has left the settings runs until a restart, and its policies may have left too.
            is_current &= platform.name in self.settings.sources
            for found in platform.registrations():
                if found.leaving or found.about["uid"] in taken:
                    continue
                if found.id in members:
                    why = "an earlier source has a tenant with the same id"
                    self._passed_over.report(
                        platform.name, found.about["kind"], found.about, why, id=found.id
                    )
                    continue
                taken.add(found.about["uid"])
                members[found.id] = Member(found, self._policy(found), is_current and found.traits_are_known)
        return members

    def _policy(self, found: Registration) -> Policy | None:
        namespaces = self._namespaces
        labels = namespaces.items.get(found.about["namespace"]) if namespaces else None
        if chosen := policy.choose(self.settings, found.traits, found.labels, labels):
            return policy.with_exceptions(chosen, found.id, self._exceptions)
        # A watch that new settings started is about to answer. The tenant need not disconnect meanwhile.
        before = self.members.get(found.id)
        is_starting = namespaces is not None and not namespaces.has_answered
        return before.policy if is_starting and before and before.registration == found else None
