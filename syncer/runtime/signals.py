"""How one task tells another of a change."""

import asyncio
from collections.abc import Callable
from typing import Generic, ParamSpec

from syncer.runtime.tasks import TimeSlice

P = ParamSpec("P")


class Wakeup:
    """Wakes one waiter. Any number of calls to `set` while it works wake it once."""

    __slots__ = ("_is_set", "_waiter")

    def __init__(self) -> None:
        self._is_set = False
        self._waiter: asyncio.Future[None] | None = None

    def set(self, *_: object, **__: object) -> None:
        self._is_set = True
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    async def wait(self, seconds: float | None = None) -> None:
        if not self._is_set:
            loop = asyncio.get_running_loop()
            self._waiter = loop.create_future()
            timer = None if seconds is None else loop.call_later(seconds, self.set)
            try:
                await self._waiter
            finally:
                if timer:
                    timer.cancel()
        self._is_set = False


class Signal(Generic[P]):
    """Listeners are called synchronously, so they should only note the change or queue a key."""

    def __init__(self) -> None:
        self._listeners: dict[object, Callable[P, None]] = {}

    def connected(self, listener: Callable[P, None]) -> "_Connection":
        """The listener is called until the `with` block ends."""
        return _Connection(self._listeners, listener)

    def connect(self, listener: Callable[P, None]) -> None:
        self._listeners[listener] = listener

    def disconnect(self, listener: Callable[P, None]) -> None:
        del self._listeners[listener]

    def fire(self, *args: P.args, **kwargs: P.kwargs) -> None:
        for listener in self._listeners.values():
            listener(*args, **kwargs)

    async def fire_gradually(self, *args: P.args, **kwargs: P.kwargs) -> None:
        """Yields between listeners: calling those of 1,000 tenants at once blocks the loop for 0.3 s."""
        time_slice = TimeSlice()
        for connection, listener in list(self._listeners.items()):
            if connection in self._listeners:
                listener(*args, **kwargs)
                await time_slice.yield_if_used()

    async def until(self, holds: Callable[[], bool]) -> None:
        """Wait for a condition that can change only when this signal fires."""
        if not holds():
            with self.connected((fired := Wakeup()).set):
                while not holds():
                    await fired.wait()


class _Connection:
    """Not `contextmanager`, which takes ten times the memory. Every tenant holds a dozen of these."""

    __slots__ = ("_listener", "_listeners")

    def __init__(self, listeners: dict[object, Callable[P, None]], listener: Callable[P, None]) -> None:
        self._listeners, self._listener = listeners, listener

    def __enter__(self) -> None:
        self._listeners[self] = self._listener

    def __exit__(self, *_: object) -> None:
        del self._listeners[self]
