"""Tasks that end with a block, and long loops that yield to other tasks."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

# Seconds in a TimeSlice. A request needs about ten event loop iterations, and may wait this long in each.
_LENGTH = 0.001


async def forever() -> None:
    await asyncio.get_running_loop().create_future()


class _Finished(Exception):
    pass


@contextlib.asynccontextmanager
async def scoped_tasks() -> AsyncIterator[asyncio.TaskGroup]:
    """A task group whose tasks are cancelled when its block ends. The block's own error is not wrapped."""
    failure: Exception | None = None
    task = asyncio.current_task()
    cancellations = task.cancelling() if task else 0
    try:
        async with asyncio.TaskGroup() as tasks:
            try:
                yield tasks
            except Exception as error:
                failure = error
            raise _Finished
    except* _Finished:
        pass
    if task and task.cancelling() > cancellations:  # a group that is already ending drops a cancellation
        raise asyncio.CancelledError
    if failure:
        raise failure


class TimeSlice:
    def __init__(self) -> None:
        self._ends = time.monotonic() + _LENGTH

    async def yield_if_used(self) -> None:
        if time.monotonic() > self._ends:
            await asyncio.sleep(0)
            self._ends = time.monotonic() + _LENGTH
