"""Writing Events: counted up when repeated, limited by name, and not said again after a restart."""

import hashlib
import re
import time
from datetime import UTC, datetime
from typing import NamedTuple

from syncer.kube.client import Client, Json, core
from syncer.kube.errors import ApiError, parsing
from syncer.kube.pacing import TokenBucket

COMPONENT = "class-syncer"
# Events expire after an hour, so a lasting problem is repeated a little sooner.
REFRESH_AFTER = 50 * 60.0
_REMEMBERED_NAMES = 512


class Event(NamedTuple):
    about: Json  # an ObjectReference
    type: str
    reason: str
    message: str
    topic: str  # Events with the same object, reason and topic are one Event

    @property
    def collection(self) -> str:
        return core("events", self.about.get("namespace") or "default")

    @property
    def name(self) -> str:
        identity = repr((*map(self.about.get, ("kind", "name", "uid")), self.reason, self.topic))
        stem = "-".join(re.findall("[a-z0-9]+", self.about["name"].lower()[:100])) or "object"
        return f"{stem}.{hashlib.sha256(identity.encode()).hexdigest()[:16]}"


def timestamp(seconds: float | None = None) -> str:
    return datetime.fromtimestamp(time.time() if seconds is None else seconds, UTC).strftime(
        "%Y-%m-%dT%H:%M:%SZ"
    )


class EventWriter:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._allowances: dict[tuple[object, ...], TokenBucket] = {}  # the least recently used comes first

    def allows(self, event: Event) -> bool:
        """25 at once, then one in 5 minutes. By name, since a recreated object has a new uid."""
        key = (*map(event.about.get, ("kind", "namespace", "name")), event.reason)
        allowance = self._allowances.pop(key, None) or TokenBucket(25, 1 / 300)
        while self._allowances:
            oldest = next(iter(self._allowances))
            if len(self._allowances) < _REMEMBERED_NAMES and not self._allowances[oldest].is_full():
                break
            del self._allowances[oldest]
        self._allowances[key] = allowance
        return allowance.try_take()

    async def write(self, event: Event) -> None:
        if not await self._create(event) and (
            earlier := await self._client.get(event.collection, event.name)
        ):
            await self._count_up(event, earlier)

    async def keep(self, event: Event) -> tuple[bool, float]:
        """See that the Event is there and fresh. Returns whether it is new, and how long it will do."""
        earlier = await self._client.get(event.collection, event.name)
        if earlier is None:
            return self.allows(event) and await self._create(event), REFRESH_AFTER
        with parsing():
            said = earlier.get("lastTimestamp")
            age = time.time() - datetime.fromisoformat(said).timestamp() if said else REFRESH_AFTER
        if age < REFRESH_AFTER - 5:
            return False, REFRESH_AFTER - max(age, 0)
        await self._count_up(event, earlier)
        return False, REFRESH_AFTER

    async def _create(self, event: Event) -> bool:
        now = timestamp()
        body = {
            "metadata": {"name": event.name},
            "involvedObject": event.about,
            "type": event.type,
            "reason": event.reason,
            "message": event.message,
            "source": {"component": COMPONENT},
            "reportingComponent": COMPONENT,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            await self._client.create(event.collection, body)
        except ApiError as error:
            if error.status != 409:
                raise
            return False
        return True

    async def _count_up(self, event: Event, earlier: Json) -> None:
        with parsing():
            count = min(int(earlier.get("count") or 1) + 1, 2**31 - 1)
        changes = {"count": count, "lastTimestamp": timestamp(), "message": event.message}
        await self._client.patch(event.collection, event.name, changes)
