"""Times the withdrawal of a tenant's copies, and keeps the conditions that go with it."""

import time
from collections.abc import Collection

from syncer.rules.classes import retirement
from syncer.rules.offer import Observed, Offer
from syncer.rules.status.conditions import Condition, Type
from syncer.supercluster.withdrawals import Pending, Withdrawals
from syncer.tenant.cache import Cache
from syncer.tenant.context import Tenant


class WithdrawalTracker:
    def __init__(self, tenant: Tenant, cache: Cache, withdrawals: Withdrawals, connected_at: float) -> None:
        self._tenant, self._catalog, self._withdrawals = tenant, cache.catalog, withdrawals
        self._kind, self._cache, self._connected_at = cache.kind, cache, connected_at
        self._since: dict[str, float] = {}  # the copies that are not offered, and since when we know it
        self._held: set[str] = set()
        self._stranded: set[str] = set()  # as last reported

    def affected_by_class(self, changed: str) -> list[str]:
        """A change in super may begin or end a hold, or concern the successor of a deprecated class."""
        offer = self._cache.offer
        deprecated = self._tenant.status.conditions.get(Type.NOT_DEPRECATED, ())
        succeeded = [name for name in deprecated if retirement.named_successor(offer, name) == changed]
        return [*succeeded, *(self._held if offer.objects else self._since)]

    def affected_by_private_class(self) -> list[str]:
        """Claims on a withdrawn copy can be resized only while super has its class."""
        available, told = self._cache.available, self._stranded
        return [name for name in self._since if available().is_stranded(name) != (name in told)]

    def affected_by_claims(self, name: str | None) -> Collection[str]:
        """None means that the claims have become readable or unreadable."""
        if name is None:
            return self._since
        return [name] if name in self._since and name not in self._tenant.usage.by_class else ()

    def awaits_claims(self, offer: Offer, copy: Observed | None) -> bool:
        is_unlisted = not self._tenant.usage.has_answered
        return is_unlisted and copy is not None and retirement.depends_on_claims(offer, copy)

    def observe(self, offer: Offer, name: str, copy: Observed | None, uid: str) -> float:
        """Take in the copy of this name, or None. Returns the seconds for which its withdrawal must wait."""
        wait = 0.0
        self._held.discard(name)
        if copy is None or name in offer.objects or offer.cannot_copy(name):
            self._since.pop(name, None)
        elif retirement.is_kept_by_empty_offer(offer, copy):
            self._held.add(name)
            self._since.pop(name, None)  # the delay starts anew: classes often come back one by one
        else:
            wait = self._wait(offer, name, self._since.setdefault(name, time.monotonic()))
        if self._kind.is_storage_class:
            self._report(offer, name, copy, uid, wait)
        return wait

    def update_offer_condition(self, offer: Offer) -> None:
        condition = None
        if self._held:
            condition = Condition("WithdrawalHeld", "it is offered no class, so its copies stay")
        elif not offer.objects and (offer.published or not offer.policy.traits.own_classes_work):
            condition = Condition("NothingOffered", "it is offered no class")
        self._tenant.status.set_condition(Type.CLASSES_OFFERED, self._kind.name, condition)

    def close(self) -> None:
        for name in self._since:
            self._withdrawals.set_pending(name, self._tenant.registration.id, None)

    def _wait(self, offer: Offer, name: str, unoffered_since: float) -> float:
        """What is left of `withdrawDelay`. It starts no earlier than our connection to the tenant, since a
        restore of super may bring back the registrations before the classes.
        """
        since: float | None = unoffered_since
        if offer.policy.withdrawal == "prompt":  # then it covers neither a change of policy nor a date
            since = None if name in offer.retired else self._catalog.unpublished_since(name)
        if since is None:
            return 0.0
        return max(max(since, self._connected_at) + offer.policy.withdraw_delay - time.monotonic(), 0.0)

    def _report(self, offer: Offer, name: str, copy: Observed | None, uid: str, wait: float) -> None:
        tenant, item, notice, pending = self._tenant, offer.objects.get(name), None, None
        if copy and item and item.retire_on is not None:
            notice = retirement.deprecated(self._cache.available(offer), name, item.retire_on)
        elif copy and copy.retiring and not item:
            notice = retirement.retiring(self._cache.available(offer), name)
        self._stranded.discard(name)
        if self._cache.available(offer).is_stranded(name):
            self._stranded.add(name)
        is_retired_already = copy and copy.retiring and retirement.depends_on_claims(offer, copy)
        if wait and not is_retired_already and tenant.usage.has_answered:
            use = tenant.usage.of(name)
            is_safe = offer.policy.withdrawal == "safe"
            pending = Pending(time.time() + wait, use and use.claims, is_safe, name in self._stranded)
        about = self._kind.reference(name, uid) if notice else None
        condition = Condition(notice.reason, notice.message, about, notice) if notice else None
        tenant.status.set_condition(Type.NOT_DEPRECATED, name, condition)
        self._withdrawals.set_pending(name, tenant.registration.id, pending)
