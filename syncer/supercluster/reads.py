"""The ways to read super: watches, uncached reads, and asking what we may read."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

import structlog

from syncer import telemetry
from syncer.kube.client import DRY_RUN, Client, Json
from syncer.kube.errors import KubeError, parsing
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection
from syncer.runtime import timings
from syncer.runtime.controller import Controller
from syncer.runtime.ratelimit import TokenBucket

T = TypeVar("T")
_ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_READS_PER_SECOND = 40  # of one LiveRead, however many callers it has
log = structlog.get_logger()


class Watches:
    """Informers whose errors go to the log and the metrics."""

    def __init__(self, client: Client, tasks: asyncio.TaskGroup, *, once: bool = False) -> None:
        """With `once`, each informer lists and does not watch."""
        self.client, self._tasks, self._once = client, tasks, once
        self._running: dict[Informer[Any], tuple[str, asyncio.Task[object]]] = {}  # with its resource
        self.problems: dict[str, str] = {}  # by resource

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
        task = self._tasks.create_task(informer.list_once() if self._once else informer.run())
        self._running[informer] = collection.name, task
        return informer

    def stop(self, informer: Informer[Any]) -> None:
        resource, task = self._running.pop(informer)
        task.cancel()
        self.problems.pop(resource, None)
        with contextlib.suppress(KeyError):  # it is optional, or had yet to answer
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


class LiveRead(Generic[T]):
    """An uncached read. Callers that wait at the same time share one request."""

    def __init__(self, resource: str, read: Callable[[], Awaitable[T]]) -> None:
        self.controller = Controller("live-read", self._reconcile, log)
        self._resource, self._read = resource, read
        self._pace = TokenBucket(burst=3, per_second=_READS_PER_SECOND)
        self._finished = asyncio.Event()
        self._wanted = self._began = -math.inf  # the latest moment asked for, and the last read's start
        self._result: T | None = None
        self._is_failing = False

    async def since(self, moment: float) -> T | None:
        """The result of a read begun after this monotonic time, or None if that read failed."""
        while self._began < moment:
            self._wanted = max(self._wanted, moment)
            self.controller.queue.add(self._resource)
            await self._finished.wait()
        return self._result

    async def _reconcile(self, _: str) -> None:
        if self._began >= self._wanted:
            return
        await self._pace.take()
        began, result = time.monotonic(), None
        try:
            async with asyncio.timeout(timings.LIVE_READ_TIMEOUT):
                result = await self._read()
        except (KubeError, TimeoutError) as error:  # the callers retry, if they still need it
            if not self._is_failing:
                what = "cannot confirm against super; nothing is removed meanwhile"
                log.error(what, resource=self._resource, error=str(error) or "no answer")
        finally:
            self._began, self._result, self._is_failing = began, result, result is None
            self._finished.set()
            self._finished.clear()


async def may(client: Client, verb: str, collection: str, name: str = "") -> bool:
    """For a permission that we need not have. Asking first keeps 403s out of the audit log."""
    steps = collection.split("/")
    attributes = {
        "verb": verb,
        "group": steps[2] if steps[1] == "apis" else "",
        "namespace": steps[-2] if steps[-3] == "namespaces" else "",
        "resource": steps[-1],
        "name": name,
    }
    answer = await client.request(
        "create", _ACCESS_REVIEWS, DRY_RUN, {"spec": {"resourceAttributes": attributes}}
    )
    with parsing():
        return bool(answer["status"]["allowed"])
