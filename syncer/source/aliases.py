"""Keeps a twin in super under each alias of a published class."""

import asyncio
import time

import structlog

from syncer.kube.client import Client, Json
from syncer.kube.errors import ApiError, KubeError
from syncer.kube.pacing import TokenBucket, Wakeup, retry_delay
from syncer.rules import aliases, copies, objects
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.messages import operator
from syncer.source.catalog import Catalog
from syncer.source.reporter import Findings, Reporter

_BATCH_FOR = 0.1  # each pass reads every class, so a burst of changes shares one
log = structlog.get_logger()


class AliasKeeper:
    def __init__(self, client: Client, catalog: Catalog, reporter: Reporter) -> None:
        self._client, self._catalog, self._findings = client, catalog, Findings(reporter)
        self._classes = catalog.informer

    async def run(self) -> None:
        wakeup, failures = Wakeup(), 0
        pace = TokenBucket(burst=30, per_second=0.5)  # in case something in super fights over a twin
        with self._catalog.touched.connected(wakeup.ring):
            while True:
                if self._classes.is_current:
                    wrote, failed = await self._pass()
                    failures = failures + 1 if failed else 0
                    if wrote:
                        await pace.take()
                await asyncio.sleep(_BATCH_FOR)
                await wakeup.wait(retry_delay(failures) if failures else None)

    async def _pass(self) -> tuple[bool, bool]:
        classes, began, failed = dict(self._classes.items), time.monotonic(), False
        wanted, refused = aliases.twins_for(classes)
        pending = aliases.pending(classes, wanted)
        for name, twin in pending.items():
            source = aliases.source_of(twin or classes[name])
            try:
                failed |= not await self._align(name, classes.get(name), twin, source, began)
            except KubeError as error:
                failed = True
                if isinstance(error, ApiError) and error.status in (400, 403, 422):
                    refused.append((source if source in classes else name, name, f"super answers {error}"))
                elif error.status not in (404, 409):
                    log.warning("cannot write a twin in super", name=name, error=str(error))
        self._report(classes, refused)
        return bool(pending), failed

    async def _align(
        self, name: str, found: Json | None, twin: Json | None, source: str, began: float
    ) -> bool:
        path = self._classes.path
        if found and twin and STORAGE_CLASS.fingerprint(found) == STORAGE_CLASS.fingerprint(twin):
            self._classes.learn(await self._client.update(path, twin))
            log.info("updated a twin", name=name, source=source)
            return True
        if found:
            if objects.is_deleting(found):
                return True
            if twin:
                await self._client.check_create(path, copies.for_create(twin))
            believed = self._catalog.published.get(source)
            if not await self._catalog.confirms(source, believed, began) or not self._still(name, twin):
                return False
            version = found["metadata"]["resourceVersion"]
            await self._client.delete(path, name, found["metadata"]["uid"], version)
            self._classes.learn_gone(name, version)
            log.info("deleted a twin", name=name, source=source)
        if twin:
            self._classes.learn(await self._client.create(path, copies.for_create(twin)))
            log.info("created a twin", name=name, source=source)
        return True

    def _still(self, name: str, twin: Json | None) -> bool:
        return aliases.twins_for(self._classes.items).wanted.get(name) == twin

    def _report(self, classes: dict[str, Json], refused: list[tuple[str, str, str]]) -> None:
        found = {}
        for source, alias, why in refused:
            about = STORAGE_CLASS.reference(source, classes[source]["metadata"]["uid"])
            found[f"alias {source} {alias}"] = about, operator.alias_refused(alias, why)
        self._findings.replace(found)
