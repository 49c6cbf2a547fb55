"""Keeps a twin in super under each alias of a published class."""

import time
from collections.abc import Callable

import structlog

from syncer.kube.client import Client, Json
from syncer.kube.errors import ApiError, KubeError
from syncer.rules import aliases, copies, objects
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.messages import operator
from syncer.runtime import timings
from syncer.runtime.controller import Controller, RequeueAfter, Result
from syncer.runtime.ratelimit import TokenBucket
from syncer.runtime.retry import Retryable
from syncer.source.catalog import Catalog
from syncer.source.reporter import Findings, Reporter
from syncer.source.withdrawals import Withdrawals

_ALL = "twins"  # the one key: who gets an alias depends on every class
log = structlog.get_logger()


class AliasController:
    def __init__(
        self,
        client: Client,
        catalog: Catalog,
        reporter: Reporter,
        withdrawals: Withdrawals,
        has_copies: Callable[[str], bool],
    ) -> None:
        """`has_copies(name)` says whether any tenant may still have a copy of that class."""
        self._withdrawals, self._has_copies = withdrawals, has_copies
        self._client, self._catalog, self._findings = client, catalog, Findings(reporter)
        self._classes = catalog.informer
        self._pace = TokenBucket(burst=30, per_second=0.5)  # in case something in super fights over a twin

    async def run(self) -> None:
        controller = Controller("aliases", self._reconcile, log, debounce=timings.DEBOUNCE)

        def changed(*_: object) -> None:
            controller.queue.add_now(_ALL)

        with (
            self._findings,
            self._catalog.touched.connected(changed),
            self._withdrawals.copy_gone.connected(changed),
        ):
            changed()
            await controller.run()

    async def _reconcile(self, _: str) -> Result:
        if not self._classes.is_readable:
            return None
        classes, began, failed = dict(self._classes.items), time.monotonic(), []
        wanted, refused = aliases.twins_for(classes)
        pending = aliases.pending(classes, wanted)
        unpublished = [name for name in aliases.unwanted(classes, wanted) if name not in pending]
        waits = {name: self._catalog.withdrawal_delay_left(name) for name in unpublished}
        unused = [name for name in unpublished if not waits[name] and not self._has_copies(name)]
        for name, twin in (pending | dict.fromkeys(unused)).items():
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
        if pending or unused:
            await self._pace.take()
        if failed:
            raise Retryable(f"the twin {failed[0]} is not written yet")
        return (
            RequeueAfter(min([timings.UNUSED_TWIN_CHECK, *filter(None, waits.values())]))
            if unpublished
            else None
        )

    async def _align(
        self, name: str, found: Json | None, twin: Json | None, source: str, began: float
    ) -> bool:
        """With no `twin`, unpublish or delete what is `found`. False if live super does not confirm that."""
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
            if not twin and objects.PUBLIC in objects.labels(found):
                self._classes.learn(await self._client.update(path, aliases.unpublished(found)))
                log.info("unpublished a twin; it goes after its copies", name=name, source=source)
                return True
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
