"""The saved manifests in one tenant."""

import time

from syncer.kube.client import Client, Json
from syncer.kube.errors import ApiError, OverLimit, Unreachable, parsing
from syncer.kube.listing import Collection, read_all
from syncer.rules import manifests, objects
from syncer.rules.manifests import MANIFEST_KEY, MAX_SAVED, REMOVED, Saved, Stage
from syncer.rules.messages import classes as say
from syncer.tenant.record import CONFIG_MAPS

_SAVED = Collection("saved manifests", (CONFIG_MAPS,), {"labelSelector": f"{REMOVED}=true"}, 10 * MAX_SAVED)
_COUNT_LASTS = 3.0


class Archive:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._by_name: dict[str, dict[str, Saved]] = {}  # by class, then by ConfigMap
        self._count = 0
        self._loaded_at: float | None = None

    @property
    def is_loaded(self) -> bool:
        return self._loaded_at is not None

    def all(self) -> list[Saved]:
        return [saved for entries in self._by_name.values() for saved in entries.values()]

    def of(self, name: str) -> list[Saved]:
        return list(self._by_name.get(name, {}).values())

    async def load(self) -> None:
        found: list[Saved] = []
        await read_all(self._client, _SAVED, CONFIG_MAPS, lambda item: found.append(Saved.of(item)), True)
        self._by_name, self._count, self._loaded_at = {}, 0, time.monotonic()
        for saved in found:
            self._remember(saved)

    async def save(self, obj: Json, reason: str) -> Saved:
        """See that the class's present content is stored, and return its entry."""
        name, uid, manifest = obj["metadata"]["name"], obj["metadata"]["uid"], manifests.manifest_of(obj)
        digest = objects.digest(manifest)
        own = next(
            (saved for saved in self.of(name) if saved.uid == uid and saved.stage != Stage.REMOVED), None
        )
        if own and own.digest == digest:
            return own
        if own and not own.removed_at:  # edited during its grace period
            return await self.write(own._replace(digest=digest), manifest, reason)
        # One manifest that keeps coming back has one ConfigMap. What was removed is never overwritten.
        same = next((saved for saved in self.of(name) if saved.digest == digest), None)
        if same is None:
            await self._check_room()
            same = Saved(manifests.config_map_name(name, uid, digest), name, uid, digest, Stage.SAVED, 0, 0)
        notice = own or same._replace(stage=Stage.SAVED, remove_after=0, seal="")
        same = same._replace(uid=uid, stage=notice.stage, remove_after=notice.remove_after, seal=notice.seal)
        saved = await self.write(same, manifest, reason)
        if own:
            await self.write(own._replace(stage=Stage.REMOVED))
        return saved

    async def write(self, saved: Saved, manifest: Json | None = None, reason: str = "") -> Saved:
        """Store the entry. With a manifest, success means that the server now holds exactly that."""
        stored = await self._client.get(CONFIG_MAPS, saved.config_map)
        if stored is None and manifest is None:
            self._forget(saved)
            return saved
        body: Json = objects.slim(stored) if stored else {"metadata": {"name": saved.config_map}}
        with parsing():
            body["metadata"]["labels"] = objects.labels(body) | {REMOVED: "true"}
            body["metadata"]["annotations"] = objects.annotations(body) | saved.marks()
        if manifest:
            body["data"] = {MANIFEST_KEY: manifests.to_yaml(manifest), "reason": reason}
        written = await (self._client.update if stored else self._client.create)(CONFIG_MAPS, body)
        with parsing():
            if manifest and written.get("data", {}).get(MANIFEST_KEY) != body["data"][MANIFEST_KEY]:
                raise Unreachable("this cluster stored something other than the manifest")
            saved = saved._replace(created=Saved.of(written).created)
        self._remember(saved)
        return saved

    async def discard_if_expired(self, saved: Saved) -> None:
        stored = await self._client.get(CONFIG_MAPS, saved.config_map)
        try:
            with parsing():
                if stored and Saved.of(stored).expires < time.time():
                    uid, version = stored["metadata"]["uid"], stored["metadata"]["resourceVersion"]
                    await self._client.delete(CONFIG_MAPS, saved.config_map, uid, version)
        except ApiError as error:
            if error.status != 404:
                raise
        self._forget(saved)

    async def _check_room(self) -> None:
        if time.monotonic() - (self._loaded_at or 0) > _COUNT_LASTS:
            await self.load()
        if self._count >= MAX_SAVED:
            raise OverLimit(say.archive_full(MAX_SAVED))

    def _remember(self, saved: Saved) -> None:
        entries = self._by_name.setdefault(saved.name, {})
        self._count += saved.config_map not in entries
        entries[saved.config_map] = saved

    def _forget(self, saved: Saved) -> None:
        entries = self._by_name.get(saved.name, {})
        self._count -= entries.pop(saved.config_map, None) is not None
        if not entries:
            self._by_name.pop(saved.name, None)
