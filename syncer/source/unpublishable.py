"""Tells the operator of objects that have the public label and still cannot be published."""

from syncer.kube.pacing import Wakeup
from syncer.rules import copies
from syncer.rules.messages import operator
from syncer.source.catalog import Catalog
from syncer.source.reporter import Reporter


async def report_unpublishable(catalog: Catalog, reporter: Reporter) -> None:
    kind, wakeup = catalog.kind, Wakeup()
    reported: set[str] = set()
    with catalog.touched.connected(wakeup.ring):
        while True:
            current = set()
            for name, source in catalog.informer.items.items():
                if (why := kind.why_unpublishable(source)) and copies.asks_to_be_published(kind, source):
                    current.add(key := f"unpublishable {kind.name} {name}")
                    about = kind.reference(name, source["metadata"]["uid"])
                    reporter.keep(key, about, operator.not_published(kind.name, name, why))
            for key in reported - current:
                reporter.keep(key, {}, None)
            reported = current
            await wakeup.wait()
