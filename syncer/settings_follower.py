"""Reloads the settings file when it changes.

It polls the content, because inotify misses some ways of replacing a file.
"""

import asyncio
import re
import stat
import time
from collections.abc import Callable
from pathlib import Path

import structlog

from syncer import settings, telemetry
from syncer.rules.kinds import KINDS
from syncer.runtime import timings
from syncer.runtime.controller import Controller, RequeueAfter, Result
from syncer.settings import Settings, SettingsError, SettingsFile
from syncer.supercluster.platforms import PLATFORMS

# These paths can look like a regular file, and yet be readable only once.
_DESCRIPTOR = re.compile(r"/dev/stdin|/dev/fd/\d+|/proc/[^/]+/fd/\d+")
log = structlog.get_logger()


async def follow_settings(file: SettingsFile | None, apply: Callable[[Settings], None]) -> None:
    telemetry.SETTINGS_VALID.set(1)
    if file is None:
        return
    if _DESCRIPTOR.fullmatch(str(file.path.absolute())) or (file.path.exists() and not file.path.is_file()):
        log.info("the settings are not from a regular file, so they are read only once", file=str(file.path))
        return
    await Controller("settings", Follower(file, apply).reconcile, log).run("file")


class Follower:
    def __init__(self, file: SettingsFile, apply: Callable[[Settings], None]) -> None:
        self._first, self._apply = file, apply
        self._log = log.bind(file=str(file.path))
        # Each is the file's content, or why it has none: as last read, and as last acted on.
        self._seen: bytes | str = file.content
        self._handled: bytes | str = file.content
        self._seen_since = 0.0

    async def reconcile(self, _: str) -> Result:
        found = await asyncio.to_thread(_read, self._first.path)
        if found != self._seen:
            self._seen, self._seen_since = found, time.monotonic()
        # Wait until it stops changing: a half-written file is often valid, but lacks some of the policies.
        elif found != self._handled and time.monotonic() - self._seen_since >= timings.SETTINGS_SETTLE:
            telemetry.SETTINGS_VALID.set(await self._take_up(found))
            self._handled = found
        return RequeueAfter(timings.SETTINGS_POLL)

    async def _take_up(self, found: bytes | str) -> bool:
        """Whether all of the file is now in use."""
        try:
            if isinstance(found, str):
                raise SettingsError(found)
            new = await asyncio.to_thread(settings.parse, found, str(self._first.path), KINDS, PLATFORMS)
        except SettingsError as error:
            self._log.error("the settings file is not usable; the last good settings stay", error=str(error))
            return False
        self._apply(new)
        self._log.info("the settings were reloaded")
        if waiting := _needing_restart(self._first.settings, new):
            self._log.warning(f"the change of {' and '.join(waiting)} needs a restart; the rest is in use")
        return not waiting


def _read(path: Path) -> bytes | str:
    """The content, or why there is none."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would block
            return f"{path}: it is no longer a regular file"
        return settings.read(path)
    except OSError as error:
        return f"{path}: {error.strerror}"
    except SettingsError as error:
        return str(error)


def _needing_restart(first: Settings, new: Settings) -> list[str]:
    """The order of `sources` matters, since the earlier one wins. The order of `kinds` does not."""
    changed = {"sources": new.sources != first.sources, "kinds": set(new.kinds) != set(first.kinds)}
    return [key for key, differs in changed.items() if differs]
