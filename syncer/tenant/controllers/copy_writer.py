"""Carries out one step on a copy: saves the tenant's work, writes, and emits the Event that is true."""

import time
from collections.abc import Set
from typing import NamedTuple

import orjson

from syncer import telemetry
from syncer.kube.client import Json
from syncer.kube.errors import ApiError
from syncer.rules import authorship, copies, objects, retirement
from syncer.rules.authorship import LastSeen
from syncer.rules.manifests import Manifest
from syncer.rules.messages import classes as say
from syncer.rules.messages.text import Notice
from syncer.rules.offer import Observed, Offer, Ownership
from syncer.rules.plan import Action, Step
from syncer.runtime.retry import Retryable
from syncer.source.catalog import Catalog
from syncer.tenant.archive import Archive
from syncer.tenant.cache import Cache, Entry
from syncer.tenant.conflicts import ConflictBackoff
from syncer.tenant.context import Tenant
from syncer.tenant.copy_requests import CopyRequests
from syncer.tenant.events import TenantEvents
from syncer.tenant.usage import count_claims

_LARGEST_CARRIED = 64 * 1024  # of metadata, from a copy to its replacement


class TooLargeToSave(Exception):
    pass


class _Attempt(NamedTuple):
    """A write whose reply may get lost. It holds nothing whose size the tenant chooses."""

    notice: Notice | None
    digest: str  # of the content that was sent


class _UsedClasses(NamedTuple):
    read_at: float
    took: float
    names: Set[str]


class CopyWriter:
    def __init__(
        self,
        tenant: Tenant,
        catalog: Catalog,
        cache: Cache,
        archive: Archive,
        events: TenantEvents,
        conflicts: ConflictBackoff,
    ) -> None:
        self.conflicts = conflicts
        self.last_seen: dict[str, LastSeen] = {}
        self.made_default: set[str] = set()  # the copies that we have seen to be the default
        self.changed_at: dict[str, float] = {}  # when super changed, for names that have yet to follow
        self._tenant, self._catalog, self._cache, self._archive = tenant, catalog, cache, archive
        self._events, self._kind = events, catalog.kind
        self._attempts: dict[str, _Attempt] = {}
        self._saved_in: dict[str, str] = {}  # the ConfigMap of a copy that is being deleted
        self._replaced: dict[str, bytes] = {}  # deleted copies, whose successors get the tenant's labels
        self._maybe_default: set[str] = set()  # we tried to make these the default, and got no clear answer
        self._used = _UsedClasses(0.0, 0.0, frozenset())

    def replaced(self, name: str) -> Json | None:
        return orjson.loads(self._replaced[name]) if name in self._replaced else None

    async def resolve_unknown_defaults(self) -> None:
        """Before any decision, or a write that took effect unseen could lead to a second default."""
        for name in list(self._maybe_default):
            await self._cache.refresh(name)
            self._maybe_default.discard(name)

    def observe(self, offer: Offer, name: str, entry: Entry | None, obj: Json | None) -> None:
        """Emit the Event for a write whose reply was lost, or for a copy that somebody else deleted."""
        attempt = self._attempts.get(name)
        if attempt and obj and copies.content_digest(self._kind, obj) == attempt.digest:
            self._announce(name, obj["metadata"]["uid"])
        ownership = offer.ownership(entry.found) if entry else None
        self.made_default.discard(name)
        if entry and ownership is Ownership.COPY:
            self.last_seen[name] = LastSeen.of(offer, entry.uid, entry.found)
            if entry.found.is_default and len(self.made_default) <= len(offer.published):
                self.made_default.add(name)
        elif entry is None and name not in offer.objects:
            if (seen := self.last_seen.pop(name, None)) and self._kind.deletable and not offer.holds(name):
                notice = say.written(
                    offer, name, Step(Action.WITHDRAW, "Withdrawn"), self._saved_in.get(name)
                )
                self._attempts[name] = _Attempt(notice, "")
                self._announce(name, seen.uid)
        elif entry and ownership is not Ownership.ADOPTABLE and not entry.found.public:
            self.last_seen.pop(name, None)

    def settled(self, name: str) -> None:
        """The name needs no write."""
        for table in (self._attempts, self._saved_in, self._replaced):
            table.pop(name, None)

    async def check_super(self, offer: Offer, name: str, since: float) -> None:
        """Before an Event that blames the tenant: another syncer may have followed super first."""
        if await self._catalog.is_behind(name, offer.published.get(name), since):
            raise Retryable("super has changed")

    async def write(self, offer: Offer, name: str, step: Step, obj: Json | None, since: float) -> None:
        """`since` is a monotonic time after the change that led to this step."""
        if wait := self.conflicts.wait_for(name):
            raise Retryable("its writes keep being undone", wait)
        step = step._replace(reason=authorship.true_reason(offer, name, step, obj, self.last_seen.get(name)))
        if step.reason == "Restored":
            await self.check_super(offer, name, since)
        requests = CopyRequests(
            self._tenant.client, self._kind, self._cache.informer.path, self._tenant.signing_key
        )
        if obj is None or step.action is Action.UPDATE:
            try:
                await self._put(requests, offer, name, step, obj)
                return
            except ApiError as error:
                # Older apiservers hold more fields immutable than the kind's row lists.
                if not (
                    obj and error.status == 422 and "immutable" in error.message and self._kind.deletable
                ):
                    raise
                step = Step(Action.REPLACE, "Replaced", copies.for_create(step.body or {}))
        if obj:
            await self._delete(requests, offer, step, obj, since)

    async def _put(
        self, requests: CopyRequests, offer: Offer, name: str, step: Step, obj: Json | None
    ) -> None:
        body = step.body or {}
        if obj and not await requests.would_change(obj, body):
            self.settled(name)
            return
        saved_in = await self._save_if_needed(offer, step, obj) if obj else self._saved_in.get(name)
        # Retiring is the Event of a condition, which follows from the mark that this step writes.
        is_news = step.reason not in (None, "Retiring")
        notice = say.written(self._cache.available(offer), name, step, saved_in) if is_news else None
        self._attempts[name] = attempt = _Attempt(notice, copies.content_digest(self._kind, body))
        if self._kind.is_default(body):
            self._maybe_default.add(name)
        result = await (requests.update(body) if obj else requests.create(body))
        self._cache.informer.learn(result)
        self._maybe_default.discard(name)
        uid = result["metadata"]["uid"]
        if (
            obj
            and self._kind.same_in_every_version
            and copies.content_digest(self._kind, result) != attempt.digest
        ):
            self.settled(name)
            self.conflicts.count(self._kind.reference(name, uid))
            raise Retryable("the tenant's own admission changed the write")
        self._announce(name, uid)
        if (entry := self._cache.get(name)) and entry.uid == uid:
            self.last_seen[name] = LastSeen.of(offer, uid, entry.found)
        elif entry is None:  # it was deleted again before our reply came
            self.last_seen[name] = LastSeen.of(offer, uid, Observed.of(self._kind, result))

    async def _delete(
        self, requests: CopyRequests, offer: Offer, step: Step, obj: Json, since: float
    ) -> None:
        """Withdraw a copy or, if the step has a body, make way for its replacement."""
        name = obj["metadata"]["name"]
        if step.body:
            await requests.check_create(step.body)
        await self._confirm(offer, name, since)
        if saved_in := await self._save_if_needed(offer, step, obj):
            self._saved_in[name] = saved_in
            await self._confirm(offer, name, since)
        if step.body:
            self._replaced[name] = self._what_carries_over(obj)
        if await self._cache.delete(obj) and not step.body:
            self.observe(offer, name, self._cache.get(name), None)

    async def _confirm(self, offer: Offer, name: str, since: float) -> None:
        stays_while_used = retirement.stays_while_used(offer, name)
        if stays_while_used and name in await self._read_used(since):
            raise Retryable("the watch of claims is behind")
        if not await self._tenant.may_delete(self._catalog, offer, name, since):
            raise Retryable("live super has not confirmed the delete")
        if stays_while_used and not self._tenant.usage.is_unused(name):
            raise Retryable("a claim has come to use it")

    async def _read_used(self, since: float) -> Set[str]:
        """The classes that claims use, by a list begun after `since`. A watch can hang unnoticed."""
        read_at, took, used = self._used
        if read_at < since:
            # A tenant can forge copies, so its lists get at most a tenth of the time.
            if (wait := read_at + 10 * took - time.monotonic()) > 0:
                raise Retryable("its claims were listed a moment ago", wait)
            read_at = time.monotonic()
            used = (await count_claims(self._tenant.client)).keys() & self._cache.observed.keys()
            self._used = _UsedClasses(read_at, time.monotonic() - read_at, used)
        return used

    async def _save_if_needed(self, offer: Offer, step: Step, obj: Json) -> str | None:
        if not authorship.destroys_work(offer, step, obj):
            return None
        if not (manifest := Manifest.of(self._kind, obj)).fits:
            raise TooLargeToSave
        return await self._archive.preserve(obj, manifest, say.why_preserved(offer, objects.name_of(obj)))

    def _what_carries_over(self, obj: Json) -> bytes:
        """Its metadata and whether it is the default. Large metadata is only in the saved manifest."""
        kind, name = self._kind, objects.name_of(obj)
        default = {key: obj[key] for key in (kind.default_field, kind.default_per) if key and key in obj}
        marks = objects.annotations(obj)
        least = {
            key: marks[key][:253]
            for key in (*kind.default_annotations, objects.DEFAULT_CHOICE)
            if key in marks
        }
        return objects.as_text({**default, "metadata": obj["metadata"]}, _LARGEST_CARRIED) or orjson.dumps(
            {**default, "metadata": {"name": name, "uid": "", "annotations": least}}
        )

    def _announce(self, name: str, uid: str) -> None:
        notice, about = self._attempts[name].notice, self._kind.reference(name, uid)
        self.settled(name)
        if changed_at := self.changed_at.pop(name, None):
            telemetry.PROPAGATION.labels(self._kind.name).observe(time.monotonic() - changed_at)
        if notice:
            self._events.emit(about, notice)
        if not changed_at and not (notice and notice.reason == "Published"):
            self.conflicts.count(about)
