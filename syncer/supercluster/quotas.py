"""The storage limits in super's ResourceQuotas. Every replica reads them, since admission warns of them."""

import asyncio

import structlog

from syncer.kube.client import Client, Json
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection
from syncer.rules.claims import quotas
from syncer.rules.claims.quotas import ClaimNamespaces, Limit
from syncer.rules.status.summary import ALL_NAMESPACES, Limits
from syncer.runtime.signals import Signal
from syncer.supercluster.platforms.base import is_forbidden
from syncer.supercluster.roster import Roster

_QUOTAS = Collection("resourcequotas", ("/api/v1/resourcequotas",))
log = structlog.get_logger()


def _project(quota: Json) -> tuple[Limit, ...] | None:
    """Only storage limits are cached, so that a change in the use of CPU or pods triggers nothing."""
    return quotas.limits_of(quota) or None


class Quotas:
    def __init__(self, client: Client, roster: Roster) -> None:
        self.changed: Signal[[str | None]] = Signal()  # with a namespace of super, or None for all of them
        self._roster, self._needed = roster, asyncio.Event()
        self._informer = Informer(client, _QUOTAS, _project, self._quota_changed, self._status_changed)
        self._by_namespace: dict[str, dict[str, tuple[Limit, ...]]] = {}
        self._prefixes: set[str] = set()  # the names in all tenants' `claim_namespaces`
        self._knows_all_tenants = False
        self._status = (False, False, False)
        self._reported = False

    @property
    def has_answered(self) -> bool:
        return self._informer.has_answered

    @property
    def is_current(self) -> bool:
        return self._informer.is_current

    def need(self) -> None:
        """Quotas are read once this is called, or once there is a tenant whose claims live in super."""
        self._needed.set()

    async def run(self) -> None:
        self._roster_changed()
        with self._roster.changed.connected(self._roster_changed):
            await self._needed.wait()
            await self._informer.run()

    def classes_by_namespace(self) -> dict[str, set[str]]:
        """For each namespace whose quotas name classes, those names. It is for operators, not tenants."""
        named = ((name, {each.class_name for each in self._in(name)} - {""}) for name in self._by_namespace)
        return {namespace: classes for namespace, classes in named if classes}

    def limits(self, where: ClaimNamespaces | None, namespace: str) -> list[Limit]:
        """The limits on claims in one namespace of a tenant, or none while the figures may be out of date."""
        if where is None or not self.is_current or self._is_anothers(where, in_super := where.of(namespace)):
            return []
        return self._in(in_super)

    def all_limits(self, where: ClaimNamespaces | None) -> Limits:
        """For a tenant's summary. While super is down, the last known limits avoid rewriting it."""
        if where is None:
            return {}
        if not where.is_prefix:
            return {ALL_NAMESPACES: self._in(where.name)}
        prefix = f"{where.name}-"
        return {
            name.removeprefix(prefix): self._in(name)
            for name in self._by_namespace
            if name.startswith(prefix) and not self._is_anothers(where, name)
        }

    def _in(self, namespace: str) -> list[Limit]:
        found = {} if is_forbidden(self._informer) else self._by_namespace.get(namespace, {})
        return sorted(limit for limits in found.values() for limit in limits)

    def _is_anothers(self, where: ClaimNamespaces, in_super: str) -> bool:
        """Whether this namespace of super may belong to another tenant.

        `a-b-c` could be namespace `b-c` of tenant `a`, or `c` of tenant `a-b`. The longer prefix wins.
        """
        if where.is_prefix and not self._knows_all_tenants:
            return True
        ends = range(len(where.name) + 1, len(in_super) + 1)
        return any(in_super[end : end + 1] in ("", "-") and in_super[:end] in self._prefixes for end in ends)

    def _roster_changed(self) -> None:
        places = (member.registration.claim_namespaces for member in self._roster.members.values())
        self._prefixes = {place.name for place in places if place}
        if self._prefixes:
            self.need()
        knew, self._knows_all_tenants = self._knows_all_tenants, not self._roster.has_unread_source
        if knew != self._knows_all_tenants:
            self.changed.fire(None)

    def _quota_changed(self, key: str, _: object) -> None:
        namespace, name = key.split("/")
        in_namespace = self._by_namespace.setdefault(namespace, {})
        in_namespace.pop(name, None)
        if limits := self._informer.items.get(key):
            in_namespace[name] = limits
        if not in_namespace:
            del self._by_namespace[namespace]
        if self.is_current:  # otherwise one signal follows the whole list
            self.changed.fire(namespace)

    def _status_changed(self) -> None:
        if (error := self._informer.error) is None:
            self._reported = False
        elif not self._reported:
            self._reported = True
            log.warning("QuotaExceeded is off: ResourceQuotas in super are not readable", error=str(error))
        status = (self.has_answered, self.is_current, is_forbidden(self._informer))
        if status != self._status:
            self._status = status
            self.changed.fire(None)
