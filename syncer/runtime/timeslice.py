"""Long loops that let the event loop's other work through."""

import asyncio
import time

# A copy or an admission request needs about ten turns of the event loop, and may wait this long in each.
_LENGTH = 0.001


class TimeSlice:
    def __init__(self) -> None:
        self._ends = time.monotonic() + _LENGTH

    async def yield_if_used(self) -> None:
        if time.monotonic() > self._ends:
            await asyncio.sleep(0)
            self._ends = time.monotonic() + _LENGTH
