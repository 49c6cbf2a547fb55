"""Keeps the one list of the operator's slips, and reports it: in the log, as Events, and as a metric."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import structlog

from syncer import telemetry
from syncer.kube.client import core
from syncer.kube.errors import KubeError
from syncer.kube.informer import Informer
from syncer.rules import objects
from syncer.rules.objects import Json
from syncer.rules.offer import Observed
from syncer.rules.slips import in_settings
from syncer.rules.slips.census import Census
from syncer.rules.slips.check import Check, in_order
from syncer.rules.slips.in_super import of_quotas
from syncer.rules.slips.model import IN_SETTINGS, TENANT, Reason, Slip, Warnings
from syncer.rules.text import Notice
from syncer.runtime import timings
from syncer.runtime.controller import Controller, RequeueAfter, Result
from syncer.runtime.signals import Signal
from syncer.runtime.tasks import TimeSlice, forever
from syncer.settings import CONFIG_MAP, Settings
from syncer.supercluster.cluster import Super
from syncer.supercluster.overlooked import Overlooked
from syncer.supercluster.quotas import Quotas
from syncer.supercluster.reporter import LastingEvents, Reporter
from syncer.supercluster.roster import Member, Roster

_CHECK, _QUOTAS, _PLATFORMS = "check", "quotas", "platforms"  # the controller's keys
_SETTLE = 2.0  # objects that refer to each other are often applied one after the other
_LOOK_AGAIN = 60.0  # for platforms whose source is off
log = structlog.get_logger()


class WarningController:
    """Only the first shard's leader runs it, so that a slip is reported once."""

    def __init__(self, in_super: Super, namespace: str, quotas: Quotas, reporter: Reporter) -> None:
        self.annotation: str | None = None  # the list, for `syncer status`; None until the first check
        self.changed: Signal[[]] = Signal()
        self._super, self._roster = in_super, in_super.roster
        self._namespace, self._quotas = namespace, quotas
        self._lasting = LastingEvents(reporter)
        self._found: dict[str, list[Slip]] = {}  # by finder
        self._overlooked = Overlooked(in_super, namespace)
        self._check: Check | None = None  # None once super has changed
        self._census = Census(self._roster.settings)
        self._counted: dict[str, Member] = {}  # the members as `_census` has them
        self._classes: dict[str, Mapping[str, Observed]] = {}  # of the connected tenants
        self._classes_changed: set[str] = set()
        self._config_map_uid = ""
        self._uid_read_for: Settings | None = None
        self._controller = Controller(
            "warnings", self._reconcile, log, failure_message="cannot look for sources that are off"
        )
        for catalog in in_super.catalogs:
            self._controller.watch(catalog.touched, self._forget_view, after=_SETTLE)
            self._controller.watch(catalog.status_changed, self._forget_view, after=_SETTLE)
        self._controller.watch(self._overlooked.changed, self._forget_view, after=_SETTLE)
        self._controller.watch(self._roster.changed, _CHECK, after=_SETTLE)
        self._controller.watch(quotas.changed, _QUOTAS, after=timings.QUOTA_SETTLE)

    async def run(self) -> None:
        await self._super.first_answers()
        self._check = None
        try:
            async with asyncio.TaskGroup() as tasks:
                for kind, informer in self._overlooked.informers.items():
                    tasks.create_task(self._watch_overlooked(kind, informer))
                with self._lasting:
                    await self._controller.run(_CHECK, _PLATFORMS)
        finally:  # the next leader reports them
            self.annotation, self._found = None, {}
            _export([])

    async def _watch_overlooked(self, kind: str, informer: Informer[Json]) -> None:
        for catalog in self._super.catalogs:
            if catalog.kind.name == kind:  # its API may be missing
                await catalog.until_ready()
        await informer.run()

    async def follow_classes(self, id_: str, present: Mapping[str, Observed], changed: Signal[Any]) -> None:
        """A tenant's classes, for the `keep` entries. When this ends, the last known ones still count."""

        def note(*_: object) -> None:
            member = self._counted.get(id_)
            if member and member.policy and member.policy.keep:
                self._classes_changed.add(id_)
                self._controller.queue.add_after(_CHECK, _SETTLE)

        self._classes[id_] = present
        try:
            with changed.connected(note):
                note()
                await forever()
        finally:
            del self._classes[id_]

    def replace(self, finder: str, slips: Iterable[Slip]) -> None:
        """The slips that one finder has now. Another controller may be one: super can refuse its write."""
        self._found[finder] = list(slips)
        if _CHECK not in self._found:
            return
        found = in_order(slip for each in self._found.values() for slip in each)
        notices = [
            (about, Notice("Warning", slip.event_reason, slip.message, slip.message))
            for slip in found
            if (about := self._about(slip))
        ]
        self._lasting.replace("", notices)
        _export(found)
        before, self.annotation = self.annotation, Warnings(self._overlooked.sources, found).to_annotation()
        if before != self.annotation:
            self.changed.fire()

    def _forget_view(self) -> tuple[str]:
        self._check = None
        return (_CHECK,)

    async def _reconcile(self, key: str) -> Result:
        if key == _PLATFORMS:
            return await self._look_for_platforms()
        if key == _QUOTAS:
            self._check_quotas()
            return None
        await self._read_config_map_uid()
        had_tenants = bool(self._census.tenants)
        await self._count_tenants()
        if had_tenants and not self._census.tenants:
            self._controller.queue.add(_PLATFORMS)
        self.replace(_CHECK, self._current_check().slips(self._census, self._overlooked.platforms))
        return None

    async def _read_config_map_uid(self) -> None:
        """Once for each version of the settings. `kubectl describe` finds an object's Events by its uid."""
        if (settings := self._roster.settings_of_members) is self._uid_read_for:
            return
        try:
            found = await self._super.client.get(core("configmaps", self._namespace), CONFIG_MAP)
        except KubeError as error:
            if self._uid_read_for is None:
                what = "cannot read the settings' ConfigMap, so `kubectl describe` will not show its Events"
                log.info(what, error=str(error))
        else:
            self._config_map_uid = found["metadata"]["uid"] if found else ""
        self._uid_read_for = settings

    def _current_check(self) -> Check:
        settings, now, check = self._census.settings, self._super.client.now(), self._check
        if check is None or check.view.settings is not settings or check.is_outdated(now):
            check = self._check = Check(self._overlooked.view(settings))
            self._controller.queue.add_after(_QUOTAS, timings.QUOTA_SETTLE)
        return check

    def _check_quotas(self) -> None:
        check = self._current_check()
        if check.view.twins.wanted:
            self._quotas.need()
            self.replace(_QUOTAS, of_quotas(check.view, self._quotas.classes_by_namespace()))
        elif self._found.get(_QUOTAS):
            self.replace(_QUOTAS, [])

    async def _count_tenants(self) -> None:
        """Only those that have changed. While some are unknown, the last whole count stands."""
        roster, time_slice = self._roster, TimeSlice()
        if roster.settings_of_members is not self._census.settings:
            self._census, self._counted = Census(roster.settings_of_members), {}
        census, members = self._census, roster.members
        if roster.knows_every_tenant:
            for id_ in self._counted.keys() - members.keys():
                census.forget(id_)
            for id_, member in members.items():
                if member is not self._counted.get(id_):
                    count_member(census, roster, member)
                    self._classes_changed.add(id_)
                    await time_slice.yield_if_used()
            self._counted = members
        while self._classes_changed:
            if (id_ := self._classes_changed.pop()) in census.tenants and id_ in self._classes:
                census.count_classes(id_, self._classes[id_])
                await time_slice.yield_if_used()

    async def _look_for_platforms(self) -> Result:
        """Once, and then only while there is no tenant, or a slip that could end."""
        has_tenants = bool(self._roster.members)
        if not in_settings.wants_other_platforms(self._roster.settings, has_tenants):
            return None
        before = self._overlooked.platforms
        await self._overlooked.look_for_platforms()
        if self._overlooked.platforms != before:
            self._controller.queue.add(_CHECK)
        return RequeueAfter(_LOOK_AGAIN) if self._overlooked.platforms or not has_tenants else None

    def _about(self, slip: Slip) -> Json | None:
        """The object that gets the Event. None if it has gone, and the next check will drop the slip."""
        if slip.kind in IN_SETTINGS:
            return objects.reference("v1", "ConfigMap", CONFIG_MAP, self._config_map_uid, self._namespace)
        if slip.kind == TENANT:
            member = self._counted.get(slip.name)
            return member.registration.about if member else None
        return self._overlooked.reference(slip.kind, slip.name)


def count_member(census: Census, roster: Roster, member: Member) -> None:
    found = member.registration
    if member.policy:
        labels, of_namespace = found.labels or {}, roster.namespace_labels(member) or {}
        census.count(found.id, member.policy, labels, of_namespace, found.annotations)


def _export(slips: Iterable[Slip]) -> None:
    counts = Counter(slip.reason for slip in slips)
    for reason in Reason:
        telemetry.WARNINGS.labels(reason).set(counts[reason])
