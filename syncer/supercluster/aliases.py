"""For each alias of a published class, keeps a twin in super: the same class under the alias's name."""

import structlog

from syncer.kube.client import Client, Json, core
from syncer.kube.errors import KubeError
from syncer.kube.listing import Collection, read_all
from syncer.rules import objects
from syncer.rules.claims.claim import classes_named_by
from syncer.rules.classes import aliases, copies
from syncer.rules.classes import operator_messages as say
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.slips.in_super import alias_refused
from syncer.rules.slips.model import Slip
from syncer.rules.text import Notice
from syncer.runtime import timings
from syncer.runtime.controller import Controller, RequeueAfter, Result
from syncer.runtime.ratelimit import TokenBucket
from syncer.runtime.retry import Retryable
from syncer.supercluster.catalog import Catalog
from syncer.supercluster.reporter import LastingEvents, Reporter
from syncer.supercluster.warnings import WarningController

_ALL = "twins"  # the one key: who gets an alias depends on every class
_CLAIMS = "persistentvolumeclaims"
log = structlog.get_logger()


class AliasController:
    def __init__(
        self, client: Client, catalog: Catalog, reporter: Reporter, warnings: WarningController
    ) -> None:
        self._client, self._catalog, self._lasting = client, catalog, LastingEvents(reporter)
        self._classes, self._warnings = catalog.informer, warnings
        self._pace = TokenBucket(burst=30, per_second=0.5)  # in case something in super keeps undoing a twin
        # For each twin whose alias was removed, a claim that used it. Checking that one saves listing all.
        self._last_users: dict[str, tuple[str, str]] = {}
        self._controller = Controller(
            "aliases", self._reconcile, log, debounce=timings.DEBOUNCE, failure_message="cannot write a twin"
        )
        self._controller.watch(catalog.touched, _ALL, reset_backoff=True)

    async def run(self) -> None:
        with self._lasting:
            await self._controller.run(_ALL)

    async def _reconcile(self, _: str) -> Result:
        if not self._classes.is_readable or not self._catalog.is_ready:
            return None
        classes, errors = dict(self._classes.items), list[Retryable]()
        wanted = aliases.twins_for(classes).wanted
        pending, ended = aliases.pending(classes, wanted), aliases.ended(classes, wanted)
        self._last_users = {name: user for name, user in self._last_users.items() if name in ended}
        notices: list[tuple[str, Notice]] = []
        refused: list[Slip] = []
        for name in {**pending, **dict.fromkeys(ended)}:
            try:
                if name in pending:
                    await self._write(classes.get(name), pending[name])
                elif kept := await self._delete_if_unused(classes[name]):
                    notices.append((name, kept))
            except Retryable as error:  # the other twins go on
                errors.append(error)
                if error.is_refusal:
                    source = aliases.source_of(pending.get(name) or classes[name])
                    about = source if source in classes else name
                    refused.append(alias_refused(about, name, f"super answers {error}"))
        self._warnings.replace(_ALL, refused)
        self._lasting.replace(_ALL, [(_reference(classes[name]), notice) for name, notice in notices])
        if pending:
            await self._pace.take()
        if errors:
            raise errors[0]
        delays = filter(None, map(self._catalog.withdrawal_delay_left, ended))
        return RequeueAfter(min([timings.UNUSED_TWIN_CHECK, *delays])) if ended else None

    async def _write(self, found: Json | None, twin: Json) -> None:
        name, source = objects.name_of(twin), aliases.source_of(twin)
        if found and STORAGE_CLASS.fingerprint(found) == STORAGE_CLASS.fingerprint(twin):
            is_ending = objects.PUBLIC not in objects.labels(twin)
            if is_ending:
                await self._confirm(name, source, None)
            self._classes.learn(await self._client.update(self._classes.path, twin))
            log.info("unpublished a twin" if is_ending else "updated a twin", name=name, source=source)
            return
        if found:  # it is replaced under its name, as its source was
            await self._client.check_create(self._classes.path, copies.for_create(twin))
            await self._confirm(name, source, twin)
            await self._delete(found)
        self._classes.learn(await self._client.create(self._classes.path, copies.for_create(twin)))
        log.info("created a twin", name=name, source=source)

    async def _delete_if_unused(self, twin: Json) -> Notice | None:
        """Returns why it stays. Super needs the class to resize or delete the volume of a claim."""
        name = objects.name_of(twin)
        if self._catalog.withdrawal_delay_left(name):
            return None
        if why := aliases.why_not_deletable(twin):
            return say.twin_kept(name, why)
        try:
            if await self._is_named_by_a_claim(name):
                return say.twin_in_use(name)
        except KubeError as error:
            if not error.is_refusal:
                raise
            return say.twin_kept(name, f"super's claims cannot be listed ({error})")
        await self._confirm(name, aliases.source_of(twin), None)
        await self._delete(twin)
        return None

    async def _is_named_by_a_claim(self, name: str) -> bool:
        """Asks the apiserver, since a cache could miss a new claim."""

        def take(claim: Json) -> None:
            if name in classes_named_by(claim):
                self._last_users[name] = claim["metadata"]["namespace"], objects.name_of(claim)

        if last_user := self._last_users.pop(name, None):
            by_name = Collection("claims", (), {"fieldSelector": f"metadata.name={last_user[1]}"})
            await read_all(self._client, by_name, core(_CLAIMS, last_user[0]), take)
        if name not in self._last_users:
            await read_all(self._client, Collection("claims", ()), f"/api/v1/{_CLAIMS}", take)
        return name in self._last_users

    async def _confirm(self, name: str, source: str, twin: Json | None) -> None:
        """Raise unless a fresh read of super still calls for this twin (or, given None, for no twin)."""
        believed = self._catalog.published.get(source)
        is_confirmed = await self._catalog.confirms(source, believed, self._controller.queued_before)
        if not is_confirmed or aliases.twins_for(self._classes.items).wanted.get(name) != twin:
            raise Retryable(f"live super has not confirmed the change of {name}")

    async def _delete(self, twin: Json) -> None:
        """The preconditions fail if anybody has written to it since we read it."""
        name, version = twin["metadata"]["name"], twin["metadata"]["resourceVersion"]
        await self._client.delete(self._classes.path, twin)
        self._classes.learn_gone(name, version)
        log.info("deleted a twin", name=name, source=aliases.source_of(twin))


def _reference(obj: Json) -> Json:
    return STORAGE_CLASS.reference(objects.name_of(obj), obj["metadata"]["uid"])
