"""The saved manifests in one tenant.

A manifest never goes back to older content, whoever writes. A writer takes an entry from this index, then
reads the class, and the write passes only if the ConfigMap still has the entry's version. So what it
writes is at least as new as what it replaces.
"""

import asyncio
import math
import time

from syncer.kube.client import Client, Json
from syncer.kube.errors import ApiError, Unreachable, parsing
from syncer.kube.listing import Collection, read_all
from syncer.rules import objects
from syncer.rules.classes import manifests
from syncer.rules.classes.manifests import MANIFEST_KEY, MAX_SAVED, REMOVED, Manifest, Saved, Stage
from syncer.runtime.retry import Retryable
from syncer.tenant.reporting.record import CONFIG_MAPS

_SELECTOR = {"labelSelector": f"{REMOVED}=true"}
_SAVED = Collection("saved manifests", (CONFIG_MAPS,), _SELECTOR, 10 * MAX_SAVED, is_metadata_only=True)
_INDEX_MAX_AGE = 3.0  # seconds


class ArchiveFull(Retryable):
    is_refusal = True


class Outdated(Retryable):
    """Somebody else has written the entry. The index now has their version."""


class Archive:
    def __init__(self, client: Client) -> None:
        self._client, self._lock = client, asyncio.Lock()
        self._by_name: dict[str, dict[str, Saved]] = {}  # by class, then by ConfigMap
        self._loaded_at = -math.inf

    @property
    def is_loaded(self) -> bool:
        return self._loaded_at > -math.inf

    def names(self) -> list[str]:
        return list(self._by_name)

    def of(self, name: str) -> list[Saved]:
        return list(self._by_name.get(name, {}).values())

    async def load(self) -> None:
        """Read the index, unless that was done a moment ago."""
        async with self._lock:
            if time.monotonic() - self._loaded_at < _INDEX_MAX_AGE:
                return
            found: list[Saved] = []
            await read_all(self._client, _SAVED, CONFIG_MAPS, lambda item: found.append(Saved.of(item)))
            self._by_name, self._loaded_at = {}, time.monotonic()
            for saved in found:
                self._remember(saved)

    def check_room(self) -> None:
        if sum(map(len, self._by_name.values())) >= MAX_SAVED:
            raise ArchiveFull(
                f"the limit of {MAX_SAVED:,} saved manifests is reached; delete some of the ConfigMaps "
                f"labelled {REMOVED}=true in kube-system"
            )

    async def preserve(self, obj: Json, manifest: Manifest, reason: str, now: float) -> str:
        """Save an object that is about to be overwritten or withdrawn. Returns the ConfigMap's name."""
        await self.load()
        await self.discard_expired(now)
        name, uid = obj["metadata"]["name"], obj["metadata"]["uid"]
        saved = next((saved for saved in self.of(name) if saved.digest == manifest.digest), None)
        if saved is None:
            self.check_room()
            saved = manifests.new_entry(name, uid, manifest.digest, self.of(name))
            saved = saved._replace(stage=Stage.REMOVED)
        await self.write(saved._replace(removed_at=now), manifest, reason)
        return saved.config_map

    async def check(self, saved: Saved) -> Json | None:
        """Raise unless the entry is as stored. Returns its ConfigMap, or None if that was deleted."""
        if (stored := await self._client.get(CONFIG_MAPS, saved.config_map)) is None:
            return None
        with parsing():
            latest = Saved.of(objects.check_metadata(objects.slim(stored)))
        if latest.version != saved.version and latest.name == saved.name:
            self._remember(latest)
            raise Outdated(f"the ConfigMap {saved.config_map} has changed")
        return stored

    async def write(self, saved: Saved, manifest: Manifest | None = None, reason: str = "") -> None:
        """Store the entry. With a manifest, success means that the server now holds exactly that."""
        async with self._lock:
            stored = await self.check(saved)
            if stored is None and manifest is None:
                self._forget(saved)
                return
            base: Json = stored or {"metadata": {"name": saved.config_map}}
            marks = {
                "labels": objects.labels(base) | {REMOVED: "true"},
                "annotations": objects.annotations(base) | saved.marks(),
            }
            body = {**base, "metadata": base["metadata"] | marks}
            if manifest:
                body["data"] = {MANIFEST_KEY: manifest.text(), "reason": reason}
            if body != stored:
                stored = await (self._client.update if stored else self._client.create)(CONFIG_MAPS, body)
            with parsing():
                written = Saved.of(stored or body)
                text = objects.dig(stored, "data").get(MANIFEST_KEY) if manifest else None
            is_whole = not manifest or text == body["data"][MANIFEST_KEY]
            digest = saved.digest if is_whole else ""
            self._remember(saved._replace(digest=digest, created=written.created, version=written.version))
            if not is_whole:
                raise Unreachable("this cluster stored something other than the manifest")

    async def discard_expired(self, now: float) -> None:
        for name in self.names():
            for saved in self.of(name):
                if not saved.is_unfinished and saved.expires < now:
                    await self._discard(saved)

    async def _discard(self, saved: Saved) -> None:
        try:
            if stored := await self.check(saved):
                await self._client.delete(CONFIG_MAPS, stored)
        except ApiError as error:
            if not error.is_not_found(saved.config_map):
                raise
        self._forget(saved)

    def _remember(self, saved: Saved) -> None:
        self._by_name.setdefault(saved.name, {})[saved.config_map] = saved

    def _forget(self, saved: Saved) -> None:
        entries = self._by_name.get(saved.name, {})
        entries.pop(saved.config_map, None)
        if not entries:
            self._by_name.pop(saved.name, None)
