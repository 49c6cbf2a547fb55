"""The storage limits in super's ResourceQuotas and LimitRanges. Every replica reads them, for admission."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

import structlog

from syncer.kube.client import Client, Json
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection
from syncer.rules.claims import quotas
from syncer.rules.claims.quotas import ANY_SIZE, ClaimNamespaces, Limit, SizeRange
from syncer.rules.status.summary import ALL_NAMESPACES, Limits
from syncer.runtime.signals import Signal
from syncer.supercluster.platforms.base import is_forbidden
from syncer.supercluster.roster import Roster

T = TypeVar("T")

_QUOTAS = Collection("resourcequotas", ("/api/v1/resourcequotas",))
_LIMIT_RANGES = Collection("limitranges", ("/api/v1/limitranges",))
log = structlog.get_logger()


def _project_quota(quota: Json) -> tuple[Limit, ...] | None:
    """Only storage limits are cached, so that a change in the use of CPU or pods triggers nothing."""
    return quotas.limits_of(quota) or None


def _project_range(limit_range: Json) -> SizeRange | None:
    found = quotas.size_range_of(limit_range)
    return None if found == ANY_SIZE else found


class _ByNamespace(Generic[T]):
    """An informer with an index by namespace. `if_unreadable` is logged once for each outage."""

    def __init__(
        self,
        client: Client,
        collection: Collection,
        project: Callable[[Json], T | None],
        changed: Signal[[str | None]],
        if_unreadable: str,
    ) -> None:
        self.informer = Informer(client, collection, project, self._item_changed, self._status_changed)
        self.namespaces: dict[str, dict[str, T]] = {}
        self._changed, self._if_unreadable = changed, if_unreadable
        self._status = (False, False, False)
        self._reported = False

    def get(self, namespace: str) -> Iterable[T]:
        return () if is_forbidden(self.informer) else self.namespaces.get(namespace, {}).values()

    def _item_changed(self, key: str, _: object) -> None:
        namespace, name = key.split("/")
        in_namespace = self.namespaces.setdefault(namespace, {})
        in_namespace.pop(name, None)
        if (item := self.informer.items.get(key)) is not None:
            in_namespace[name] = item
        if not in_namespace:
            del self.namespaces[namespace]
        if self.informer.is_current:  # otherwise one signal follows the whole list
            self._changed.fire(namespace)

    def _status_changed(self) -> None:
        informer = self.informer
        if informer.error is None:
            self._reported = False
        elif not self._reported:
            self._reported = True
            log.warning(self._if_unreadable, error=str(informer.error))
        status = (informer.has_answered, informer.is_current, is_forbidden(informer))
        if status != self._status:
            self._status = status
            self._changed.fire(None)


class Quotas:
    def __init__(self, client: Client, roster: Roster) -> None:
        self.changed: Signal[[str | None]] = Signal()  # with a namespace of super, or None for all of them
        self._roster, self._needed = roster, asyncio.Event()
        off = "QuotaExceeded is off: ResourceQuotas in super are not readable"
        self._quotas = _ByNamespace(client, _QUOTAS, _project_quota, self.changed, off)
        off = "claims are not checked against LimitRanges: those in super are not readable"
        self._ranges = _ByNamespace(client, _LIMIT_RANGES, _project_range, self.changed, off)
        self._kinds = (self._quotas, self._ranges)
        self._prefixes: set[str] = set()  # the names in all tenants' `claim_namespaces`
        self._knows_all_tenants = False

    @property
    def has_answered(self) -> bool:
        return self._quotas.informer.has_answered

    @property
    def is_known(self) -> bool:
        """Both kinds are current, or are forbidden and so will never be."""
        return all(each.informer.is_current or is_forbidden(each.informer) for each in self._kinds)

    def need(self) -> None:
        """Quotas are read once this is called, or once there is a tenant whose claims live in super."""
        self._needed.set()

    async def run(self) -> None:
        self._roster_changed()
        with self._roster.changed.connected(self._roster_changed):
            await self._needed.wait()
            async with asyncio.TaskGroup() as tasks:
                for each in self._kinds:
                    tasks.create_task(each.informer.run())

    def classes_by_namespace(self) -> dict[str, set[str]]:
        """For each namespace whose quotas name classes, those names. It is for operators, not tenants."""
        namespaces = self._quotas.namespaces
        named = ((name, {each.class_name for each in self._in(name)} - {""}) for name in namespaces)
        return {namespace: classes for namespace, classes in named if classes}

    def limits(self, where: ClaimNamespaces | None, namespace: str) -> list[Limit]:
        """The limits on claims in one namespace of a tenant, or none while the figures may be out of date."""
        return self.known_limits(where, namespace) or []

    def known_limits(self, where: ClaimNamespaces | None, namespace: str) -> list[Limit] | None:
        in_super = self._own_namespace(where, namespace)
        return self._in(in_super) if in_super and self._quotas.informer.is_current else None

    def size_range(self, where: ClaimNamespaces | None, namespace: str) -> SizeRange:
        """The sizes allowed in one namespace of a tenant, or any while the figures may be out of date."""
        return self.known_size_range(where, namespace) or ANY_SIZE

    def known_size_range(self, where: ClaimNamespaces | None, namespace: str) -> SizeRange | None:
        in_super = self._own_namespace(where, namespace)
        is_current = self._ranges.informer.is_current
        return quotas.narrowest(self._ranges.get(in_super)) if in_super and is_current else None

    def all_limits(self, where: ClaimNamespaces | None) -> Limits:
        """For a tenant's summary. While super is down, the last known limits avoid rewriting it."""
        if where is None:
            return {}
        if not where.is_prefix:
            return {ALL_NAMESPACES: self._in(where.name)}
        prefix = f"{where.name}-"
        return {
            name.removeprefix(prefix): self._in(name)
            for name in self._quotas.namespaces
            if name.startswith(prefix) and not self._is_anothers(where, name)
        }

    def _in(self, namespace: str) -> list[Limit]:
        return sorted(limit for limits in self._quotas.get(namespace) for limit in limits)

    def _own_namespace(self, where: ClaimNamespaces | None, namespace: str) -> str | None:
        return None if where is None or self._is_anothers(where, name := where.of(namespace)) else name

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
