"""Tells the operator of objects that have the public label and still cannot be published."""

from syncer.kube.pacing import Wakeup
from syncer.rules import copies
from syncer.rules.messages import operator
from syncer.source.catalog import Catalog
from syncer.source.reporter import Findings, Reporter


async def report_unpublishable(catalog: Catalog, reporter: Reporter) -> None:
    kind, wakeup, findings = catalog.kind, Wakeup(), Findings(reporter)
    with catalog.touched.connected(wakeup.ring):
        while True:
            found = {}
            for name, source in catalog.informer.items.items():
                if (why := kind.why_unpublishable(source)) and copies.asks_to_be_published(kind, source):
                    about = kind.reference(name, source["metadata"]["uid"])
                    found[f"unpublishable {kind.name} {name}"] = (
                        about,
                        operator.not_published(kind.name, name, why),
                    )
            findings.replace(found)
            await wakeup.wait()
