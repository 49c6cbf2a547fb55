"""Tells the operator of objects with the public label that cannot be published, or will probably hurt."""

import structlog

from syncer.rules import aliases
from syncer.rules.messages import operator
from syncer.runtime.controller import Controller
from syncer.source.catalog import Catalog
from syncer.source.reporter import Findings, Reporter


async def warn_of_published(catalog: Catalog, reporter: Reporter) -> None:
    kind = catalog.kind

    async def reconcile(name: str) -> None:
        source, item = catalog.informer.items.get(name), catalog.published.get(name)
        notices = []
        if why := catalog.unpublishable.get(name):
            notices.append(operator.not_published(kind.name, name, why))
        if item and not aliases.is_twin(item.source):  # its source has the same faults
            notices += [operator.publish_warning(kind.name, name, why) for why in kind.why_risky(item.source)]
        about = kind.reference(name, source["metadata"]["uid"] if source else "")
        findings.replace(name, [(about, notice) for notice in notices if source])

    controller = Controller("warnings", reconcile, structlog.get_logger().bind(kind=kind.name))
    with Findings(reporter) as findings, catalog.changed.connected(controller.queue.add):
        for name in (*catalog.published, *catalog.unpublishable):
            controller.queue.add(name)
        await controller.run()
