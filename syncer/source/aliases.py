"""Keeps a twin in super under each alias of a published class."""

import time

import structlog

from syncer.kube.client import Client, Json
from syncer.kube.errors import ApiError, KubeError
from syncer.rules import aliases, copies, objects
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.messages import operator
from syncer.runtime import timings
from syncer.runtime.controller import Controller
from syncer.runtime.ratelimit import TokenBucket
from syncer.runtime.retry import Retryable
from syncer.source.catalog import Catalog
from syncer.source.reporter import Findings, Reporter

_ALL = "twins"  # the one key: who gets an alias depends on every class
log = structlog.get_logger()


class AliasController:
    def __init__(self, client: Client, catalog: Catalog, reporter: Reporter) -> None:
        self._client, self._catalog, self._findings = client, catalog, Findings(reporter)
        self._classes = catalog.informer
        self._pace = TokenBucket(burst=30, per_second=0.5)  # in case something in super fights over a twin

    async def run(self) -> None:
        controller = Controller("aliases", self._reconcile, log, debounce=timings.DEBOUNCE)
        with self._findings, self._catalog.touched.connected(lambda: controller.queue.add_now(_ALL)):
            controller.queue.add(_ALL)
            await controller.run()

    async def _reconcile(self, _: str) -> None:
        if not self._classes.is_readable:
            return
        classes, began, failed = dict(self._classes.items), time.monotonic(), []
        wanted, refused = aliases.twins_for(classes)
        pending = aliases.pending(classes, wanted)
        for name, twin in pending.items():
            source = aliases.source_of(twin or classes[name])
            try:
                if not await self._align(name, classes.get(name), twin, source, began):
                    failed.append(name)
            except KubeError as error:
                failed.append(name)
                if isinstance(error, ApiError) and error.status in (400, 403, 422):
                    refused.append((source if source in classes else name, name, f"super answers {error}"))
                elif not (isinstance(error, ApiError) and error.reason and error.status in (404, 409)):
                    log.warning("cannot write a twin in super", name=name, error=str(error))
        self._report(classes, refused)
        if pending:
            await self._pace.take()
        if failed:
            raise Retryable(f"the twin {failed[0]} is not written yet")

    async def _align(
        self, name: str, found: Json | None, twin: Json | None, source: str, began: float
    ) -> bool:
        """False if live super does not confirm a delete."""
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
            if not await self._catalog.confirms(source, believed, began) or not self._is_still_wanted(
                name, twin
            ):
                return False
            version = found["metadata"]["resourceVersion"]
            await self._client.delete(path, name, found["metadata"]["uid"], version)
            self._classes.learn_gone(name, version)
            log.info("deleted a twin", name=name, source=source)
        if twin:
            self._classes.learn(await self._client.create(path, copies.for_create(twin)))
            log.info("created a twin", name=name, source=source)
        return True

    def _is_still_wanted(self, name: str, twin: Json | None) -> bool:
        return aliases.twins_for(self._classes.items).wanted.get(name) == twin

    def _report(self, classes: dict[str, Json], refused: list[tuple[str, str, str]]) -> None:
        found = [
            (
                STORAGE_CLASS.reference(source, classes[source]["metadata"]["uid"]),
                operator.alias_refused(alias, why),
            )
            for source, alias, why in refused
        ]
        self._findings.replace(_ALL, found)
