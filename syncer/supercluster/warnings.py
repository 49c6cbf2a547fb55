"""Tells the operator of objects with the public label that cannot be published, or will probably hurt."""

import contextlib
from collections import defaultdict

import structlog

from syncer.rules.classes import aliases, risks
from syncer.rules.classes import operator_messages as say
from syncer.rules.objects import Json
from syncer.runtime import timings
from syncer.runtime.controller import Controller
from syncer.supercluster.catalog import Catalog
from syncer.supercluster.quotas import Quotas
from syncer.supercluster.reporter import Findings, Reporter

_QUOTAS = ""  # the key for comparing every class's aliases with the quotas; no object has this name


class PublishWarnings:
    def __init__(self, catalog: Catalog, quotas: Quotas, reporter: Reporter) -> None:
        self._catalog, self._kind, self._quotas = catalog, catalog.kind, quotas
        self._findings = Findings(reporter)
        log = structlog.get_logger().bind(kind=catalog.kind.name)
        self._controller = Controller("warnings", self._reconcile, log)

    async def run(self) -> None:
        await self._catalog.until_ready()  # what is said of a twin depends on its source
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._findings)
            stack.enter_context(self._catalog.changed.connected(self._changed))
            stack.enter_context(self._quotas.changed.connected(self._queue_quotas))
            for name in (*self._catalog.published, *self._catalog.unpublishable):
                self._changed(name)
            await self._controller.run()

    def _changed(self, name: str) -> None:
        self._controller.queue.add(name)
        self._queue_quotas()

    def _queue_quotas(self, _: str | None = None) -> None:
        if self._kind.is_storage_class:
            self._controller.queue.add_after(_QUOTAS, timings.QUOTA_SETTLE)

    async def _reconcile(self, name: str) -> None:
        if name == _QUOTAS:
            self._check_quotas()
            return
        catalog, kind = self._catalog, self._kind
        source, item = catalog.informer.items.get(name), catalog.published.get(name)
        notices = []
        if (why := catalog.unpublishable.get(name)) and not (source and self._shares_its_fault(source)):
            notices.append(say.not_published(kind.name, name, why))
        if item and not aliases.is_twin(item.source):  # its source has the same faults
            notices += [say.publish_warning(kind.name, name, why) for why in kind.why_risky(item.source)]
        about = kind.reference(name, source["metadata"]["uid"] if source else "")
        self._findings.replace(name, [(about, notice) for notice in notices if source])

    def _shares_its_fault(self, obj: Json) -> bool:
        """A twin of a class that is held is held too. The class is what the operator must mend."""
        return aliases.is_twin(obj) and aliases.source_of(obj) in self._catalog.unpublishable

    def _check_quotas(self) -> None:
        published, by_source = self._catalog.published, defaultdict(list)
        for name, item in published.items():
            if aliases.is_twin(item.source):
                by_source[aliases.source_of(item.source)].append(name)
        if by_source:
            self._quotas.need()
        limited = self._quotas.classes_by_namespace() if by_source else {}
        found = [
            (
                self._kind.reference(name, self._catalog.last_uid(name) or ""),
                say.publish_warning(self._kind.name, name, why),
            )
            for name in by_source.keys() & published.keys()
            for why in risks.of_aliases(name, by_source[name], limited)
        ]
        self._findings.replace(_QUOTAS, found)
