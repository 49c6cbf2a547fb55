"""Who the tenants are, and which policy each has."""

import asyncio
import time
from typing import Any, NamedTuple

import structlog

from syncer.kube.informer import Informer
from syncer.kube.listing import Collection
from syncer.rules import objects, policy
from syncer.rules.policy import Policy
from syncer.runtime.controller import Controller
from syncer.runtime.ratelimit import TokenBucket
from syncer.runtime.signals import Signal
from syncer.settings import Settings
from syncer.source.platforms import PLATFORMS, is_reflected
from syncer.source.platforms.base import Registration
from syncer.source.platforms.passed_over import PassedOver
from syncer.source.watches import Watches

_ALL = "tenants"  # the one key: which source gets an id depends on all of them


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
        self.claim_scopes: set[str | None] = set()
        self.changed: Signal[[]] = Signal()
        self.settled = asyncio.Event()  # every source has answered once, if only with an error
        self.controller = Controller("roster", self._reconcile, structlog.get_logger())
        self._settings = settings
        # In seconds of CPU: a large roster is rebuilt less often while tenants keep joining.
        self._pace = TokenBucket(burst=0.1, per_second=0.1)
        self._passed_over = PassedOver()
        self.platforms = [
            PLATFORMS[name](watches, namespace, self._queue_rebuild, is_reflected, self._passed_over)
            for name in settings.sources
        ]
        self._namespaces: Informer[dict[str, str]] | None = None
        if any(rules.namespace_selector for rules in settings.policies):
            collection = Collection("namespaces", ("/api/v1/namespaces",))
            self._namespaces = watches.start(
                collection, objects.labels, self._queue_rebuild, self._queue_rebuild
            )

    def _queue_rebuild(self, *_: object) -> None:
        self.controller.queue.add(_ALL)

    async def _reconcile(self, _: str) -> None:
        began = time.thread_time()
        members = self._rebuild()
        if self.settled.is_set() or all(informer.has_answered for informer in self._informers()):
            self.members = members
            self.claim_scopes = {member.registration.claim_scope for member in members.values()}
            self.settled.set()
            self.changed.fire()
        await self._pace.take(time.thread_time() - began)

    def _informers(self) -> list[Informer[Any]]:
        own = [self._namespaces] if self._namespaces else []
        return own + [informer for platform in self.platforms for informer in platform.informers]

    def _rebuild(self) -> dict[str, Member]:
        members: dict[str, Member] = {}
        taken: set[str] = set()  # one object registers one tenant, even if two sources recognise it
        namespaces = self._namespaces.items if self._namespaces else {}
        for platform in self.platforms:
            is_current = platform.is_current and (self._namespaces is None or self._namespaces.is_current)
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
                namespace_labels = namespaces.get(found.about["namespace"])
                chosen = policy.choose(self._settings, found.traits, found.labels, namespace_labels)
                members[found.id] = Member(found, chosen, is_current and found.traits_are_known)
        return members
