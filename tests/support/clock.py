"""Runs the daemon with a wall clock that the test sets. Timers and the apiservers keep the right time."""

import datetime
import importlib
import sys
import time
from pathlib import Path

DAY = 86400


class Clock:
    """For `start(program=clock.command)`."""

    def __init__(self, folder):
        self._file = folder / "clock-offset"
        self.command = [sys.executable, "-m", __name__, self._file]
        self.set(0)

    def set(self, seconds_ahead):
        draft = self._file.with_suffix(".new")
        draft.write_text(str(seconds_ahead))
        draft.replace(self._file)


def date_in(seconds):
    """An RFC 3339 time, by the right clock."""
    return datetime.datetime.fromtimestamp(int(time.time() + seconds), datetime.UTC).isoformat()


def _run(offset_file, *words):
    right_time, plain, offset = time.time, datetime.datetime, Path(offset_file)

    class AnyDatetime(type):
        def __instancecheck__(cls, instance):  # extension modules go on making plain ones
            return isinstance(instance, plain)

    class Shifted(plain, metaclass=AnyDatetime):
        @classmethod
        def now(cls, tz=None):
            return cls.fromtimestamp(time.time(), tz)

    time.time = lambda: right_time() + float(offset.read_text())
    datetime.datetime = Shifted
    importlib.import_module("syncer.cli").main(list(words))  # only now, so that every importer gets Shifted


if __name__ == "__main__":
    _run(*sys.argv[1:])
