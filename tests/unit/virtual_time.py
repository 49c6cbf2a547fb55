"""Runs a test on an event loop whose clock jumps over every wait."""

import asyncio
import functools
import inspect
import time
from unittest import mock

import looptime


def virtual_time(test):
    """`time.monotonic()` follows the loop's clock, which starts at 0. Computing takes no time."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        with (
            asyncio.Runner(loop_factory=lambda: looptime.new_event_loop(noop_cycles=1)) as runner,
            mock.patch.object(time, "monotonic", runner.get_loop().time),
            mock.patch.object(time, "thread_time", lambda: 0.0),
        ):
            runner.run(test(*args, **kwargs))

    del run.__wrapped__  # or pytest-asyncio would take it for a coroutine function
    run.__signature__ = inspect.signature(test)
    return run
