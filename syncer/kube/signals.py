"""How tasks tell each other of changes, and when they run."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Generic, ParamSpec

from syncer.kube.pacing import Wakeup

P = ParamSpec("P")


class Signal(Generic[P]):
    """Listeners are called at once, so they only note the change and wake their own task."""

    def __init__(self) -> None:
        self._listeners: dict[object, Callable[P, None]] = {}

    def __bool__(self) -> bool:
        return bool(self._listeners)

    def connected(self, listener: Callable[P, None]) -> "_Connection":
        return _Connection(self._listeners, listener)

    def fire(self, *args: P.args, **kwargs: P.kwargs) -> None:
        for listener in self._listeners.values():
            listener(*args, **kwargs)

    async def until(self, holds: Callable[[], bool]) -> None:
        """Wait for a condition that can change only when this signal fires."""
        with self.connected((fired := Wakeup()).ring):
            while not holds():
                await fired.wait()


class _Connection:
    """A tenant holds twenty of these for life, and as generators they would take ten times the memory."""

    __slots__ = ("_listener", "_listeners")

    def __init__(self, listeners: dict[object, Callable[P, None]], listener: Callable[P, None]) -> None:
        self._listeners, self._listener = listeners, listener

    def __enter__(self) -> None:
        self._listeners[self] = self._listener

    def __exit__(self, *_: object) -> None:
        del self._listeners[self]


async def forever() -> None:
    await asyncio.get_running_loop().create_future()


class Leadership:
    """Lets any number of tasks work only while this process leads."""

    def __init__(self) -> None:
        self._leading = asyncio.Event()
        self._terms: set[asyncio.Timeout] = set()

    def __bool__(self) -> bool:
        return self._leading.is_set()

    async def hold(self) -> None:
        """Lead until cancelled."""
        self._leading.set()
        try:
            await forever()
        finally:
            self._leading.clear()
            while self._terms:
                self._terms.pop().reschedule(0)

    async def during(self, work: Callable[[], Awaitable[None]]) -> None:
        """Start `work` afresh in each term, and cancel it when the term ends."""
        while True:
            while not self:
                await self._leading.wait()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None) as term:
                    self._terms.add(term)
                    try:
                        await work()
                        await forever()
                    finally:
                        self._terms.discard(term)


class _Finished(Exception):
    pass


@contextlib.asynccontextmanager
async def scoped_tasks() -> AsyncIterator[asyncio.TaskGroup]:
    """A task group whose tasks are cancelled when its block ends. The block's own error is not wrapped."""
    failure: Exception | None = None
    try:
        async with asyncio.TaskGroup() as tasks:
            try:
                yield tasks
            except Exception as error:
                failure = error
            raise _Finished
    except* _Finished:
        pass
    if failure:
        raise failure
