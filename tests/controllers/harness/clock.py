"""Every clock of the process, following the loop's."""

import asyncio
import datetime
import sys
import time

from tests.controllers.harness.loop import process


class _AnyDatetime(type):
    def __instancecheck__(cls, instance):
        return isinstance(instance, datetime.datetime)


class _Datetime(datetime.datetime, metaclass=_AnyDatetime):
    @classmethod
    def now(cls, tz=None):
        return datetime.datetime.fromtimestamp(time.time(), tz)


class Clock:
    """The wall clock starts at the coming noon, UTC, so that no test meets midnight by chance."""

    def __init__(self, loop, monkeypatch):
        self._loop = loop
        self._offset = (time.time() + 43200) // 86400 * 86400 + 43200 - loop.time()
        monkeypatch.setattr(time, "time", self._wall)
        monkeypatch.setattr(time, "monotonic", loop.time)
        monkeypatch.setattr(time, "thread_time", lambda: 0.0)
        monkeypatch.setattr(time, "sleep", lambda seconds: loop.run_until_complete(asyncio.sleep(seconds)))
        for name, module in list(sys.modules.items()):  # datetime.now does not ask time.time
            if name.startswith(("syncer.", "tests.")) and vars(module).get("datetime") is datetime.datetime:
                monkeypatch.setattr(module, "datetime", _Datetime)

    def shift(self, seconds):
        """Set the wall clock of every machine. Timers do not notice."""
        self._offset += seconds

    def _wall(self):
        daemon = process.get()
        return self._loop.time() + self._offset + (daemon.skew if daemon else 0)
