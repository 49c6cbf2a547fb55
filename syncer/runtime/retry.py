"""Failures that are expected and failures that are our defects, and retrying one operation."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Self

import tenacity
from structlog.typing import FilteringBoundLogger

from syncer import telemetry
from syncer.runtime import timings


class Retryable(Exception):
    """An expected failure. Any other exception is a defect of ours."""

    is_refusal = False  # whether trying again will probably give the same answer

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after

    def without_frames(self) -> Self:
        """Call it before storing the error: its traceback and context can keep whole responses in memory."""
        self.__traceback__ = self.__context__ = None
        return self


class Defect(Retryable):
    """Stands for an unexpected exception, once `report_defect` has logged it."""


def report_defect(log: FilteringBoundLogger, controller: str, error: BaseException, **more: str) -> Defect:
    telemetry.count_reconcile(controller, "error")
    log.error("internal error; please report it", controller=controller, exc_info=error, **more)
    return Defect(f"an internal error ({type(error).__name__}); the log has its traceback")


def retrying(
    log: FilteringBoundLogger,
    operation: str,
    *,
    backoff: timings.Backoff = timings.RECONNECT,
    on_failure: Callable[[Retryable], None] = lambda _: None,
    sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
) -> tenacity.AsyncRetrying:
    """Retries one operation until it works. Work that has a key is retried by its Controller instead."""

    def wait(state: tenacity.RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        return max(backoff.delay(state.attempt_number), getattr(error, "retry_after", 0))

    def before_sleep(state: tenacity.RetryCallState) -> None:
        if state.outcome and (error := state.outcome.exception()):
            failure = error if isinstance(error, Retryable) else report_defect(log, operation, error)
            log.debug("retrying", operation=operation, error=str(failure), after=state.upcoming_sleep)
            on_failure(failure.without_frames())

    return tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception_type(Exception), wait=wait, before_sleep=before_sleep, sleep=sleep
    )
