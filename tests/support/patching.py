"""Runs the daemon with one of its functions wrapped: to count its calls, or to give it a defect."""

import importlib
import sys
from pathlib import Path

_DEFECT = "a defect that the test injected"


class Patch:
    """For `start(patch=...)`. It concerns the calls of `function` that get `name`, or an object so named."""

    def __init__(self, folder, function, name):
        self._calls, self._broken = folder / "calls", folder / "broken"
        self._calls.touch()
        self._was_broken = False
        self.command = [sys.executable, "-m", __name__, function, name, self._calls, self._broken]

    def calls(self):
        return self._calls.stat().st_size

    def break_it(self):
        """Those calls raise KeyError from now on, and the test expects their tracebacks in the log."""
        self._was_broken = True
        self._broken.touch()

    def mend(self):
        self._broken.unlink()

    def caused(self, log_line):
        return self._was_broken and _DEFECT in log_line


def _name_of(argument):
    return argument.get("metadata", {}).get("name") if isinstance(argument, dict) else argument


def _run(function, name, calls, broken, *words):
    module_name, _, attribute = function.rpartition(".")
    module = importlib.import_module(module_name)
    original = getattr(module, attribute)

    def wrapped(*arguments, **options):
        if name in map(_name_of, [*arguments, *options.values()]):
            with Path(calls).open("a") as tally:
                tally.write(".")
            if Path(broken).exists():
                raise KeyError(_DEFECT)
        return original(*arguments, **options)

    setattr(module, attribute, wrapped)
    importlib.import_module("syncer.cli").main(
        list(words)
    )  # only now, so that every importer gets the wrapper


if __name__ == "__main__":
    _run(*sys.argv[1:])
