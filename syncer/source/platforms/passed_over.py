"""The log of objects that look like a registration and are passed over."""

import time
from collections import Counter

import structlog

from syncer.kube.client import Json
from syncer.rules.messages.text import plain

_LINES_PER_HOUR = 100  # for each reason, so that a flood of one sort hides no other
_REMEMBERED = 10_000
log = structlog.get_logger()


class PassedOver:
    def __init__(self) -> None:
        self._logged: dict[tuple[str, str], None] = {}  # uid and reason, oldest first
        self._lines: Counter[str] = Counter()
        self._hour_began = time.monotonic()

    def report(self, source: str, kind: str, metadata: Json, reason: str, **details: str) -> None:
        """Log once for each object and reason. `reason` is fixed text; what varies goes in `details`."""
        key = (metadata["uid"], reason)
        if key in self._logged or not self._may_log(reason):
            return
        self._logged[key] = None
        if len(self._logged) > _REMEMBERED:
            del self._logged[next(iter(self._logged))]
        name = "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))
        shown = {field: plain(text) for field, text in details.items()}
        log.info("passed over", source=source, kind=kind, object=plain(name, 320), reason=reason, **shown)

    def _may_log(self, reason: str) -> bool:
        if time.monotonic() - self._hour_began > 3600:
            self._hour_began = time.monotonic()
            self._lines.clear()
        self._lines[reason] += 1
        if self._lines[reason] == _LINES_PER_HOUR + 1:
            log.warning("too many objects are passed over to name them all this hour", reason=reason)
        return self._lines[reason] <= _LINES_PER_HOUR
