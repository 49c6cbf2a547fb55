"""The objects of one kind in a tenant."""

from typing import NamedTuple

import orjson

from syncer.kube.client import Client, Json
from syncer.kube.errors import parsing
from syncer.kube.informer import PROMPT, Cadence, Informer
from syncer.kube.listing import Collection
from syncer.kube.signals import Signal
from syncer.rules import objects
from syncer.rules.defaults import Peers
from syncer.rules.kinds import Kind
from syncer.rules.offer import AvailableClasses, Observed, Offer

MAX_OBJECTS = 5000
# A larger object is fetched when its turn comes, which bounds what one tenant can make us hold.
_LARGEST_KEPT = 8192


class Entry(NamedTuple):
    found: Observed
    uid: str
    version: str
    text: bytes | None


class View:
    def __init__(self, client: Client, kind: Kind, cadence: Cadence = PROMPT) -> None:
        self.kind = kind
        self.changed: Signal[[str, Entry | None]] = Signal()
        self.status_changed: Signal[[]] = Signal()
        self.defaults: dict[str, Observed] = {}
        self._client = client
        self._available: AvailableClasses | None = None
        collection = Collection(f"{kind.name} objects", kind.paths, limit=MAX_OBJECTS)
        self.informer = Informer(
            client, collection, self._project, self._on_change, self.status_changed.fire, cadence
        )

    @property
    def peers(self) -> Peers:
        return Peers(self.found, self.defaults.values())

    async def once_answered(self) -> None:
        await self.status_changed.until(lambda: self.informer.has_answered)

    def found(self, name: str) -> Observed | None:
        entry = self.informer.items.get(name)
        return entry.found if entry else None

    def available(self, offer: Offer) -> AvailableClasses:
        if self._available is None or self._available.offer is not offer:
            self._available = AvailableClasses.of(
                offer, (entry.found for entry in self.informer.items.values())
            )
        return self._available

    async def load(self, name: str) -> Json | None:
        entry = self.informer.items.get(name)
        if entry is None:
            return None
        return await self.refresh(name) if entry.text is None else orjson.loads(entry.text)

    async def refresh(self, name: str) -> Json | None:
        """Read one object from the server, after a write has shown the cache to be behind."""
        entry = self.informer.items.get(name)
        obj = await self._client.get(self.informer.path, name)
        if obj:
            with parsing():
                self._project(obj)
            self.informer.learn(obj)
        elif entry and entry is self.informer.items.get(name):
            self.informer.learn_gone(name, entry.version)
        return obj

    async def delete(self, obj: Json) -> bool:
        """False if finalizers keep it for now."""
        name, uid, version = (obj["metadata"][key] for key in ("name", "uid", "resourceVersion"))
        answer = await self._client.delete(self.informer.path, name, uid, version)
        if answer["metadata"].get("finalizers"):
            self.informer.learn(answer)
            return False
        entry = self.informer.items.get(name)
        if entry and entry.uid == uid:
            self.informer.learn_gone(name, entry.version)
        return True

    def _project(self, obj: Json) -> Entry:
        text, metadata = objects.as_text(obj, _LARGEST_KEPT), obj["metadata"]
        return Entry(
            Observed.of(self.kind, obj), metadata["uid"], str(int(metadata["resourceVersion"])), text
        )

    def _on_change(self, name: str, old: Entry | None) -> None:
        entry, self._available = self.informer.items.get(name), None
        if entry and entry.found.is_default:
            self.defaults[name] = entry.found
        else:
            self.defaults.pop(name, None)
        self.changed.fire(name, old)
