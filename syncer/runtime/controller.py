"""The loop that every controller runs: take a key from the queue, reconcile it, and requeue it if needed."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, ParamSpec

from structlog.typing import FilteringBoundLogger

from syncer import telemetry
from syncer.runtime import timings
from syncer.runtime.queue import WorkQueue
from syncer.runtime.retry import Retryable, report_defect
from syncer.runtime.scheduler import Priority, Scheduler
from syncer.runtime.signals import Signal

P = ParamSpec("P")


class RequeueAfter(NamedTuple):
    """The key is done for now, and is to be reconciled again after this long."""

    seconds: float


Result = RequeueAfter | None


class Failure(NamedTuple):
    error: Retryable
    in_a_row: int

    @property
    def is_lasting(self) -> bool:
        """Whether to report it. Conflicts and server errors are mostly transient, so they get about 8 s."""
        return self.in_a_row >= (3 if self.error.is_refusal else 6)


@dataclass(slots=True, eq=False)
class _Watch:
    source: Signal[...]
    queue: WorkQueue
    to_keys: Callable[..., Iterable[str]] | str
    after: float
    reset_backoff: bool

    def __call__(self, *args: Any) -> None:
        for key in [self.to_keys] if isinstance(self.to_keys, str) else self.to_keys(*args):
            if self.after:
                self.queue.add_after(key, self.after)
            elif self.reset_backoff:
                self.queue.add_now(key)
            else:
                self.queue.add(key)


class Controller:
    """Calls `reconcile(key)` for one key at a time. If that raises, the key is retried with backoff.

    `failure_message` is logged once when a failure becomes `is_lasting`, however many keys fail.
    `on_result(key, failure)` is called after each failure, and with None when the key stops failing.
    `on_idle(is_idle)` is called when `is_idle` changes.
    `on_pass()` is called whenever every key has been reconciled or has a lasting failure.
    """

    def __init__(
        self,
        name: str,
        reconcile: Callable[[str], Awaitable[Result]],
        log: FilteringBoundLogger,
        *,
        scheduler: Scheduler | None = None,
        priority: Priority = Priority.NORMAL,
        debounce: float = 0.0,
        backoff: timings.Backoff = timings.REQUEUE,
        failure_message: str = "",
        on_result: Callable[[str, Failure | None], None] = lambda *_: None,
        on_idle: Callable[[bool], None] = lambda _: None,
        on_pass: Callable[[], None] = lambda: None,
    ) -> None:
        self.queue = WorkQueue(debounce)
        self.failures: dict[str, Failure] = {}
        # A read begun after this monotonic time is newer than the event that queued the current key.
        self.queued_before = 0.0
        self._name, self._reconcile, self._log = name, reconcile, log
        self._scheduler, self.priority, self._backoff = scheduler, priority, backoff
        self._on_result, self._on_idle, self._on_pass = on_result, on_idle, on_pass
        self._failure_message, self._failure_is_logged = failure_message, False
        self._watches: list[_Watch] = []
        self._is_working = False

    def watch(
        self,
        source: Signal[P],
        to_keys: Callable[P, Iterable[str]] | str,
        *,
        after: float = 0.0,
        reset_backoff: bool = False,
    ) -> None:
        """While `run` runs, each signal queues one fixed key, or the keys that `to_keys` maps it to.

        `after` delays them. `reset_backoff` is for a change that may end a key's failure.
        """
        self._watches.append(_Watch(source, self.queue, to_keys, after, reset_backoff))

    @property
    def is_idle(self) -> bool:
        """No key is due, under way or failing."""
        return not (self._is_working or self.queue or self.failures)

    def forget(self, key: str) -> None:
        """Stop retrying or requeuing a key."""
        self.queue.forget(key)
        self._clear_failure(key)

    async def run(self, *first_keys: str) -> None:
        for watch in self._watches:
            watch.source.connect(watch)
        for key in first_keys:
            self.queue.add_now(key)
        try:
            await self._work()
        finally:
            for watch in self._watches:
                watch.source.disconnect(watch)

    async def _work(self) -> None:
        while True:
            self._is_working = False
            if self.is_idle:
                self._on_idle(True)
            if not self.queue and all(failure.is_lasting for failure in self.failures.values()):
                self._on_pass()
            keys = await self.queue.take()
            self._is_working, batch_began = True, time.monotonic()
            self._on_idle(False)
            for key in keys:
                self.queued_before = batch_began  # so that the whole batch can share one uncached read
                async with self._slot():
                    self._take_again(key)  # this reconcile also covers events during the wait for a slot
                    await self._process(key)
                    # A write usually requeues its own key. Reconcile that now, while we hold the slot.
                    if not self.queue.debounce and self._take_again(key):
                        await self._process(key)
                    await asyncio.sleep(0)  # a reconcile that makes no request would never yield

    def _take_again(self, key: str) -> bool:
        if was_ready := self.queue.take_if_ready(key):
            self.queued_before = time.monotonic()
        return was_ready

    def _slot(self) -> contextlib.AbstractAsyncContextManager[None]:
        return self._scheduler.slot(self.priority) if self._scheduler else contextlib.nullcontext()

    async def _process(self, key: str) -> None:
        try:
            result = await self._reconcile(key)
        except Retryable as error:
            telemetry.count_reconcile(self._name, "retry")
            self._retry(key, error.without_frames())
        except Exception as error:  # a bug that one key triggers must not stop the others
            self._retry(key, report_defect(self._log, self._name, error, key=key))
        else:
            telemetry.count_reconcile(self._name, "ok")
            again = result.seconds if result else None
            self._log.debug("reconciled", controller=self._name, key=key, requeue_after=again)
            self._clear_failure(key)
            if again is not None:
                self.queue.add_after(key, again)

    def _retry(self, key: str, error: Retryable) -> None:
        earlier = self.failures.get(key)
        failure = self.failures[key] = Failure(error, earlier.in_a_row + 1 if earlier else 1)
        delay = max(self._backoff.delay(failure.in_a_row), error.retry_after)
        self._log.debug("reconcile failed", controller=self._name, key=key, error=str(error), after=delay)
        self.queue.back_off(key, delay)
        if failure.is_lasting and self._failure_message and not self._failure_is_logged:
            self._failure_is_logged = True
            self._log.warning(self._failure_message, name=key, error=str(error))
        self._on_result(key, failure)

    def _clear_failure(self, key: str) -> None:
        if self.failures.pop(key, None):
            self._failure_is_logged &= bool(self.failures)
            self._on_result(key, None)
