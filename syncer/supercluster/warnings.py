"""Tells the operator of objects with the public label that cannot be published, or look risky."""

from collections import defaultdict

import structlog

from syncer.rules.classes import aliases, risks
from syncer.rules.classes import operator_messages as say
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
        self._controller.watch(catalog.changed, lambda name: [name])
        if catalog.kind.is_storage_class:
            self._controller.watch(catalog.changed, _QUOTAS, after=timings.QUOTA_SETTLE)
            self._controller.watch(quotas.changed, _QUOTAS, after=timings.QUOTA_SETTLE)

    async def run(self) -> None:
        await self._catalog.until_ready()  # a twin's warnings depend on its source
        if self._kind.is_storage_class:
            self._controller.queue.add_after(_QUOTAS, timings.QUOTA_SETTLE)
        with self._findings:
            await self._controller.run(*self._catalog.published, *self._catalog.unpublishable)

    async def _reconcile(self, name: str) -> None:
        if name == _QUOTAS:
            self._check_quotas()
            return
        catalog, kind = self._catalog, self._kind
        source, item = catalog.informer.items.get(name), catalog.published.get(name)
        notices = []
        # If a twin's source cannot be published either, only the source gets the Event.
        is_repeat = source and aliases.is_twin(source) and aliases.source_of(source) in catalog.unpublishable
        if (why := catalog.unpublishable.get(name)) and not is_repeat:
            notices.append(say.not_published(kind.name, name, why))
        if item and not aliases.is_twin(item.source):  # its source has the same faults
            notices += [say.publish_warning(kind.name, name, why) for why in kind.why_risky(item.source)]
        about = kind.reference(name, source["metadata"]["uid"] if source else "")
        self._findings.replace(name, [(about, notice) for notice in notices if source])

    def _check_quotas(self) -> None:
        published, by_source = self._catalog.published, defaultdict(list)
        for name, item in published.items():
            if aliases.is_twin(item.source):
                by_source[aliases.source_of(item.source)].append(name)
        if by_source:
            self._quotas.need()
        limited = self._quotas.classes_by_namespace() if by_source else {}
        found = []
        for name in by_source.keys() & published.keys():
            about = self._kind.reference(name, self._catalog.last_uid(name) or "")
            for why in risks.of_aliases(name, by_source[name], limited):
                found.append((about, say.publish_warning(self._kind.name, name, why)))
        self._findings.replace(_QUOTAS, found)
