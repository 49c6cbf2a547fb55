"""Informers on super, whose errors go to the log and the metrics."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

import structlog

from syncer import telemetry
from syncer.kube.client import Client, Json
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection
from syncer.runtime import timings

T = TypeVar("T")
log = structlog.get_logger()


class Watches:
    def __init__(self, client: Client, tasks: asyncio.TaskGroup, *, once: bool = False) -> None:
        """With `once`, each informer lists and does not watch."""
        self.client, self._tasks, self._once = client, tasks, once
        self._running: dict[Informer[Any], asyncio.Task[object]] = {}
        self.problems: dict[str, str] = {}

    def start(
        self,
        collection: Collection,
        project: Callable[[Json], T | None],
        on_change: Callable[[str, T | None], None],
        on_status: Callable[[], None],
        *,
        optional: bool = False,
    ) -> Informer[T]:
        """The caller of an `optional` informer reports its errors, or does without it."""
        last_status: object = None

        def report() -> None:
            nonlocal last_status
            status = informer.error and (type(informer.error), getattr(informer.error, "status", 0))
            if not optional:
                self._report(collection.name, informer, status != last_status)
            last_status = status
            on_status()

        seconds = timings.LONG_WATCH if optional else timings.WATCH
        informer = Informer(self.client, collection, project, on_change, report, watch_seconds=seconds)
        self._running[informer] = self._tasks.create_task(
            informer.list_once() if self._once else informer.run()
        )
        return informer

    def stop(self, informer: Informer[Any]) -> None:
        self._running.pop(informer).cancel()

    def forget(self, resource: str) -> None:
        """Clear what was reported of a resource that is no longer watched."""
        self.problems.pop(resource, None)
        with contextlib.suppress(KeyError):  # it had yet to answer
            telemetry.SUPER_WATCH.remove(resource)

    def _report(self, resource: str, informer: Informer[Any], is_news: bool) -> None:
        failing = informer.error is not None and not informer.is_absent
        telemetry.SUPER_WATCH.labels(resource).set(not failing)
        self.problems.pop(resource, None)
        if failing:
            self.problems[resource] = str(informer.error)
        if not is_news or self._once:
            return
        if failing:
            what = "cannot read super; nothing that depends on it is removed meanwhile"
            log.error(what, resource=resource, error=str(informer.error))
        elif informer.is_absent:
            log.info("super does not serve this API; waiting for it", resource=resource)
        else:
            log.info("super is readable", resource=resource)
