"""Writes Events. Their names follow from their content, so a repeat or a restart finds the earlier one."""

import hashlib
import re
import time
from datetime import UTC, datetime
from typing import NamedTuple

from syncer.kube.client import Client, Json, core
from syncer.kube.errors import ApiError, parsing
from syncer.moments import timestamp
from syncer.runtime.ratelimit import TokenBucket
from syncer.runtime.timings import EVENT_REFRESH

COMPONENT = "class-syncer"
_SECONDS_PER_EVENT = 300
_REMEMBERED_NAMES = 512


class Event(NamedTuple):
    about: Json  # an ObjectReference
    type: str
    reason: str
    message: str
    # Events with the same object, reason and topic are one Event. So are all whose topic is None.
    topic: str | None

    @property
    def name(self) -> str:
        subject = () if self.topic is None else (self.reason, self.topic)
        identity = repr((*map(self.about.get, ("kind", "name", "uid")), *subject))
        stem = "-".join(re.findall("[a-z0-9]+", self.about["name"].lower()[:100])) or "object"
        return f"{stem}.{hashlib.sha256(identity.encode()).hexdigest()[:16]}"


def _collection(about: Json) -> str:
    return core("events", about.get("namespace") or "default")


def precise_timestamp() -> str:
    """To the millisecond, which keeps decisions in order."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _content(event: Event) -> Json:
    now = timestamp(time.time())
    return {
        "type": event.type,
        "reason": event.reason,
        "message": event.message,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }


class EventWriter:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._allowances: dict[tuple[object, ...], TokenBucket] = {}  # the least recently used comes first

    def allows(self, event: Event) -> bool:
        """A rate limit for each object name and reason: a burst of 25, then one every 5 minutes."""
        key = (*map(event.about.get, ("kind", "namespace", "name")), event.reason)
        allowance = self._allowances.pop(key, None) or TokenBucket(25, 1 / _SECONDS_PER_EVENT)
        while self._allowances:
            oldest = next(iter(self._allowances))
            if len(self._allowances) < _REMEMBERED_NAMES and not self._allowances[oldest].is_full():
                break
            del self._allowances[oldest]
        self._allowances[key] = allowance
        return allowance.try_take()

    async def write(self, event: Event) -> None:
        """Create the Event, or increment its count."""
        try:
            await self._create(event)
        except ApiError as error:
            earlier = error.is_already_exists and await self._client.get(_collection(event.about), event.name)
            if not earlier:
                raise
            await self._count_up(event, earlier)

    async def ensure(self, event: Event, *, exactly: bool = False) -> tuple[bool, float]:
        """See that the Event exists and is not about to expire. `exactly` rewrites one in other words.

        Returns whether it was created or rewritten now, and the seconds until it needs refreshing.
        """
        earlier = await self._client.get(_collection(event.about), event.name)
        if earlier is None:
            if not self.allows(event):
                return False, _SECONDS_PER_EVENT
            await self._create(event)
            return True, EVENT_REFRESH
        if exactly and (earlier.get("reason"), earlier.get("message")) != (event.reason, event.message):
            return await self.rewrite(event), EVENT_REFRESH
        with parsing():
            last = earlier.get("lastTimestamp")
            age = time.time() - datetime.fromisoformat(last).timestamp() if last else EVENT_REFRESH
        if age < EVENT_REFRESH - 5:
            return False, EVENT_REFRESH - max(age, 0)
        await self._count_up(event, earlier)
        return False, EVENT_REFRESH

    async def rewrite(self, event: Event) -> bool:
        """Put this Event in the place of the one that has its name. False if there is none."""
        try:
            await self._client.patch(_collection(event.about), event.name, _content(event))
        except ApiError as error:
            if not error.is_not_found(event.name):
                raise
            return False
        return True

    async def _create(self, event: Event) -> None:
        body = {
            "metadata": {"name": event.name},
            "involvedObject": event.about,
            "source": {"component": COMPONENT},
            "reportingComponent": COMPONENT,
            **_content(event),
        }
        await self._client.create(_collection(event.about), body)

    async def _count_up(self, event: Event, earlier: Json) -> None:
        with parsing():
            count = min(int(earlier.get("count") or 1) + 1, 2**31 - 1)
        changes = {"count": count, "lastTimestamp": timestamp(time.time()), "message": event.message}
        await self._client.patch(_collection(event.about), event.name, changes)
