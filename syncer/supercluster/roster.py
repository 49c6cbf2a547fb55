"""Who the tenants are, and which policy each has."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import structlog

from syncer.kube.informer import Informer
from syncer.kube.listing import Collection
from syncer.rules import objects
from syncer.rules.policy import Policies, Policy
from syncer.runtime import timings
from syncer.runtime.controller import Controller, RequeueAfter, Result
from syncer.runtime.ratelimit import TokenBucket
from syncer.runtime.signals import Signal
from syncer.settings import Settings
from syncer.supercluster.platforms import PLATFORMS, is_reflected
from syncer.supercluster.platforms.base import PassedOver, Platform, Registration
from syncer.supercluster.reads import Watches

_TENANTS = "tenants"  # one key for all, since two sources may want the same id
_EXPIRY = "expiry"
_NAMESPACES = Collection("namespaces", ("/api/v1/namespaces",))
log = structlog.get_logger()


class Member(NamedTuple):
    registration: Registration
    policy: Policy | None  # None while what decides it has not been read: change nothing in the tenant
    is_current: bool  # False while what decided the policy may be out of date: remove nothing

    @property
    def is_paused(self) -> bool:
        return self.registration.asleep or bool(self.policy and self.policy.rules.paused)


class Roster:
    def __init__(self, watches: Watches, settings: Settings, namespace: str) -> None:
        self.members: dict[str, Member] = {}
        self.is_complete = False  # every source is current, so a tenant not in `members` has left
        self.has_unread_source = True  # some source's first list is still to come
        self.knows_every_tenant = False  # it is complete, and has all the labels that policies select by
        self.settings_of_members = settings  # `settings` can be ahead of `members` for a moment
        self.claim_scopes: set[str | None] = set()
        self.changed: Signal[[]] = Signal()
        self.settled = asyncio.Event()  # every source has answered once, if only with an error
        self._watches, self._passed_over = watches, PassedOver()
        self.platforms = [
            PLATFORMS[name](watches, namespace, is_reflected, self._passed_over) for name in settings.sources
        ]
        self.controller = Controller("roster", self._reconcile, log)
        for platform in self.platforms:
            self.controller.watch(platform.changed, _TENANTS)
        # Rebuilding gets a tenth of a core, so that many tenants joining at once are batched.
        self._cpu_budget = TokenBucket(burst=0.1, per_second=0.1)
        self._namespaces: Informer[dict[str, str]] | None = None
        self._awaited: set[Informer[Any]] = set()  # the unread lists that have been logged
        # What has changed since `members` was built, so that only those policies are chosen again.
        self._policies_changed = False
        self._changed_namespaces: set[str] = set()
        self.update_settings(settings)

    def update_settings(self, settings: Settings) -> None:
        """The sources stay as they were at start."""
        self.settings = settings
        needs_namespaces = any(rules.namespace_selector for rules in settings.policies)
        if needs_namespaces and self._namespaces is None:
            self._namespaces = self._watches.start(
                _NAMESPACES, objects.labels, self._namespace_changed, self._queue_rebuild
            )
        elif self._namespaces and not needs_namespaces:  # the chart takes the permission away too
            self._watches.stop(self._namespaces)
            self._namespaces = None
        self._renew_policies(self._watches.client.now())
        self.controller.queue.add_now(_EXPIRY)

    def _renew_policies(self, now: float) -> None:
        self._policies, self._policies_changed = Policies(self.settings, now), True
        self._queue_rebuild()

    def _namespace_changed(self, name: str, _: object) -> None:
        self._changed_namespaces.add(name)
        self._queue_rebuild()

    def _queue_rebuild(self) -> None:
        self.controller.queue.add(_TENANTS)

    async def _reconcile(self, key: str) -> Result:
        now = self._watches.client.now()
        self._follow_clock(now)
        if key == _EXPIRY:
            if all(each.until is None for each in self.settings.exceptions):
                return None
            return RequeueAfter(min(self._policies.valid_until - now, timings.CLOCK_RECHECK))
        began = time.thread_time()
        self._rebuild()
        await self._cpu_budget.take(time.thread_time() - began)
        return None

    def _follow_clock(self, now: float) -> None:
        """End the exceptions whose time has passed, and resume them if the clock is set back."""
        old = self._policies
        if old.valid_from <= now < old.valid_until:
            return
        self._renew_policies(now)
        before, after = dict(old.exceptions).keys(), dict(self._policies.exceptions).keys()
        for name in sorted(before - after):
            log.info("an exception expired", name=name)
        for name in sorted(after - before):
            log.info("an exception is in force again, since the clock was set back", name=name)

    def _rebuild(self) -> None:
        members, awaited = self._find_members()
        self._policies_changed, self._changed_namespaces = False, set()
        informers = [self._namespaces, *(each for platform in self.platforms for each in platform.informers)]
        if not (self.settled.is_set() or all(each.has_answered for each in informers if each)):
            return
        for informer in awaited - self._awaited:
            what = "waiting for a first list; the tenants whose policy it may decide are left as they are"
            log.warning(what, resource=informer.path, error=str(informer.error))
        self.members, self._awaited = members, awaited
        self.is_complete = all(platform.is_complete for platform in self.platforms)
        self.knows_every_tenant = self.is_complete and all(map(self._has_labels, members.values()))
        self.settings_of_members = self.settings
        self.has_unread_source = any(platform.unread(required_only=True) for platform in self.platforms)
        self.claim_scopes = {member.registration.claim_scope for member in members.values()}
        self.settled.set()
        self.changed.fire()

    def _find_members(self) -> tuple[dict[str, Member], set[Informer[Any]]]:
        """The members, and the unread lists for which some of them wait."""
        members: dict[str, Member] = {}
        awaited: set[Informer[Any]] = set()
        taken: set[str] = set()  # one object registers one tenant, even if two sources recognise it
        for index, platform in enumerate(self.platforms):
            own_unread, is_current = platform.unread(), self._is_current(platform)
            # On equal ids the earlier source wins. One that is not fully read may yet claim an id.
            incomplete = [earlier for earlier in self.platforms[:index] if not earlier.is_complete]
            for found in platform.registrations():
                about = found.about
                if found.leaving or about["uid"] in taken:
                    continue
                if found.id in members:
                    why = "an earlier source has a tenant with the same id"
                    self._passed_over.report(platform.name, about["kind"], about, why, id=found.id)
                    continue
                taken.add(about["uid"])
                rivals = [each for each in incomplete if each.could_register(about["namespace"])]
                if unread := own_unread + [i for each in rivals for i in each.unread(required_only=True)]:
                    awaited.update(unread)
                    members[found.id] = Member(found, None, is_current=False)
                else:
                    members[found.id] = self._member(found, is_current and not rivals)
        return members, awaited

    def namespace_labels(self, member: Member) -> Mapping[str, str] | None:
        """Empty unless some policy selects by them, and None while they are unknown."""
        namespaces = self._namespaces
        return namespaces.items.get(member.registration.about["namespace"]) if namespaces else {}

    def _has_labels(self, member: Member) -> bool:
        is_labelled = member.registration.labels is not None and self.namespace_labels(member) is not None
        return is_labelled and member.policy is not None

    def _is_current(self, platform: Platform) -> bool:
        # A source that was taken out of the settings runs until a restart. Its policies may be gone.
        is_configured = platform.name in self.settings.sources
        return is_configured and platform.is_current and (not self._namespaces or self._namespaces.is_current)

    def _member(self, found: Registration, is_current: bool) -> Member:
        namespace, namespaces = found.about["namespace"], self._namespaces
        is_current = is_current and found.traits.is_known
        before = self.members.get(found.id)
        policy = before.policy if before and before.registration is found else None
        is_unlisted = namespaces is not None and not namespaces.was_listed
        may_differ = self._policies_changed or namespace in self._changed_namespaces or is_unlisted
        if before and policy and before.is_current == is_current and not may_differ:
            return before
        labels = namespaces.items.get(namespace) if namespaces else None
        chosen = self._policies.of(found.id, found.traits, found.labels, labels)
        # When new settings have just started the watch of namespaces, stay connected until it answers.
        is_starting = namespaces is not None and not namespaces.has_answered
        return Member(found, chosen or (policy if is_starting else None), is_current)
