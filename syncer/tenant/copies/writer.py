"""Carries out one step on a copy: saves the tenant's work, writes, and emits an Event that says why."""

import time
from typing import NamedTuple

import orjson

from syncer import telemetry
from syncer.kube.client import Json
from syncer.kube.errors import ApiError
from syncer.rules import objects
from syncer.rules.classes import authorship, copies
from syncer.rules.classes import messages as say
from syncer.rules.classes.authorship import LastSeen
from syncer.rules.classes.manifests import Manifest
from syncer.rules.classes.plan import Action, Step
from syncer.rules.offer import Observed, Offer, Ownership
from syncer.rules.text import Notice
from syncer.runtime.retry import Retryable
from syncer.tenant.archive import Archive
from syncer.tenant.cache import Cache, Entry
from syncer.tenant.conflicts import ConflictBackoff
from syncer.tenant.context import Tenant
from syncer.tenant.copy_requests import CopyRequests
from syncer.tenant.gate import DeleteGate
from syncer.tenant.reporting.events import TenantEvents

_LARGEST_CARRIED = 64 * 1024  # of metadata, from a copy to its replacement


class TooLargeToSave(Exception):
    pass


class _Attempt(NamedTuple):
    """A write whose reply may get lost. It holds nothing whose size the tenant chooses."""

    notice: Notice | None
    digest: str  # of the content that was sent


class CopyWriter:
    def __init__(
        self, tenant: Tenant, cache: Cache, archive: Archive, events: TenantEvents, conflicts: ConflictBackoff
    ) -> None:
        self.conflicts = conflicts
        self.last_seen: dict[str, LastSeen] = {}
        self.made_default: set[str] = set()  # the copies that we have seen to be the default
        self.changed_at: dict[str, float] = {}  # when super changed, for the names not yet written since
        self._tenant, self._catalog, self._cache, self._archive = tenant, cache.catalog, cache, archive
        self._events, self._kind, self._gate = events, cache.kind, DeleteGate(tenant, cache)
        self._attempts: dict[str, _Attempt] = {}
        self._saved_in: dict[str, str] = {}  # the ConfigMap of a copy that is being deleted
        self._replaced: dict[str, bytes] = {}  # deleted copies, whose successors get the tenant's labels
        self._maybe_default: set[str] = set()  # we tried to make these the default, and got no clear answer

    def replaced(self, name: str) -> Json | None:
        return orjson.loads(self._replaced[name]) if name in self._replaced else None

    async def resolve_unknown_defaults(self) -> None:
        """Reread the copies whose write got no reply. If one did become the default, no other may."""
        for name in list(self._maybe_default):
            await self._cache.refresh(name)
            self._maybe_default.discard(name)

    def observe(self, offer: Offer, name: str, entry: Entry | None, obj: Json | None) -> None:
        """Emit the Event for a write whose reply was lost, or for a copy that somebody else deleted."""
        attempt = self._attempts.get(name)
        if attempt and obj and copies.content_digest(self._kind, obj) == attempt.digest:
            self._announce(name, obj["metadata"]["uid"], attempt.notice)
        ownership = offer.ownership(entry.found) if entry else None
        self.made_default.discard(name)
        if entry and ownership is Ownership.COPY:
            self.last_seen[name] = LastSeen.of(offer, entry.uid, entry.found)
            if entry.found.is_default and len(self.made_default) <= len(offer.published):
                self.made_default.add(name)
        elif entry is None and name not in offer.objects and name not in self._replaced:
            seen = self.last_seen.pop(name, None)
            if seen and self._kind.deletable and not offer.cannot_copy(name):
                step, saved_in = Step(Action.WITHDRAW, "Withdrawn"), self._saved_in.get(name)
                notice = say.written(self._cache.available(offer), name, step, saved_in)
                self._announce(name, seen.uid, notice)
        elif entry and ownership is not Ownership.ADOPTABLE and not entry.found.public:
            self.last_seen.pop(name, None)

    def settled(self, name: str) -> None:
        """The name needs no write."""
        for table in (self._attempts, self._saved_in, self._replaced):
            table.pop(name, None)

    async def check_super(self, offer: Offer, name: str, since: float) -> None:
        """Raise if our view of super is behind: then another syncer made the change, and not the tenant."""
        if await self._catalog.is_behind(name, offer.published.get(name), since):
            raise Retryable("super has changed")

    async def write(self, offer: Offer, name: str, step: Step, obj: Json | None, since: float) -> None:
        """`since` is a monotonic time after the change that led to this step."""
        if wait := self.conflicts.wait_for(name):
            raise Retryable("its writes keep being undone", wait)
        step = step._replace(reason=authorship.true_reason(offer, name, step, obj, self.last_seen.get(name)))
        if step.reason == "Restored":
            await self.check_super(offer, name, since)
        if obj is None or step.action is Action.UPDATE:
            try:
                await self._put(offer, name, step, obj)
                return
            except ApiError as error:
                # Older apiservers hold more fields immutable than the kind's row lists.
                is_immutable = error.status == 422 and "immutable" in error.message
                if not (obj and is_immutable and self._kind.deletable):
                    raise
                step = Step(Action.REPLACE, "Replaced", copies.for_create(step.body or {}))
        if obj:
            await self._delete(offer, step, obj, since)

    async def _put(self, offer: Offer, name: str, step: Step, obj: Json | None) -> None:
        tenant, body = self._tenant, step.body or {}
        requests = CopyRequests(tenant.client, self._kind, self._cache.informer.path, tenant.signing_key)
        if obj and not await requests.would_change(obj, body):
            self.settled(name)
            return
        saved_in = None if obj else self._saved_in.get(name)
        if obj and authorship.destroys_work(offer, step, obj):
            saved_in = await self._save(offer, obj)
        # The Retiring Event lasts, and WithdrawalTracker keeps it once it sees the mark.
        is_news = step.reason not in (None, "Retiring")
        notice = say.written(self._cache.available(offer), name, step, saved_in) if is_news else None
        self._attempts[name] = attempt = _Attempt(notice, copies.content_digest(self._kind, body))
        if self._kind.is_default(body):
            self._maybe_default.add(name)
        result = await (requests.update(body) if obj else requests.create(body))
        self._cache.informer.learn(result)
        self._maybe_default.discard(name)
        uid = result["metadata"]["uid"]
        was_mutated = obj and copies.content_digest(self._kind, result) != attempt.digest
        if was_mutated and self._kind.same_in_every_version:
            self.settled(name)
            self.conflicts.count(self._kind.reference(name, uid))
            raise Retryable("the tenant's own admission changed the write")
        self._announce(name, uid, notice)
        if (entry := self._cache.get(name)) and entry.uid == uid:
            self.last_seen[name] = LastSeen.of(offer, uid, entry.found)
        elif entry is None:  # it was deleted again before our reply came
            self.last_seen[name] = LastSeen.of(offer, uid, Observed.of(self._kind, result))

    async def _delete(self, offer: Offer, step: Step, obj: Json, since: float) -> None:
        """Withdraw a copy or, if the step has a body, make way for its replacement."""
        name = obj["metadata"]["name"]
        if authorship.destroys_work(offer, step, obj):
            await self._gate.check(offer, obj, since)  # nothing is saved for a delete that cannot follow
            self._saved_in[name] = await self._save(offer, obj)
        self._replaced.pop(name, None)
        if step.body:
            self._replaced[name] = self._what_carries_over(obj)
        if await self._gate.delete(offer, obj, since) and not step.body:
            self.observe(offer, name, self._cache.get(name), None)

    async def _save(self, offer: Offer, obj: Json) -> str:
        if not (manifest := Manifest.of(self._kind, obj)).fits:
            raise TooLargeToSave
        reason = say.why_preserved(self._cache.available(offer), objects.name_of(obj))
        return await self._archive.preserve(obj, manifest, reason, self._catalog.now())

    def _what_carries_over(self, obj: Json) -> bytes:
        """What the replacement is built on: the whole copy, or only its marks if its metadata is large."""
        marks = objects.annotations(obj)
        kept = (*self._kind.default_annotations, objects.DEFAULT_CHOICE, objects.FINGERPRINT)
        least = {
            "name": objects.name_of(obj),
            "uid": "",
            "labels": {objects.MANAGED: "true"},
            "annotations": {key: marks[key][:253] for key in kept if key in marks},
        }
        is_small = objects.as_text({"metadata": obj["metadata"]}, _LARGEST_CARRIED) is not None
        return orjson.dumps(obj if is_small else {**obj, "metadata": least})

    def _announce(self, name: str, uid: str, notice: Notice | None) -> None:
        """After a write. One that no change in super called for counts towards `Contested`."""
        about = self._kind.reference(name, uid)
        self.settled(name)
        if changed_at := self.changed_at.pop(name, None):
            telemetry.PROPAGATION.labels(self._kind.name).observe(time.monotonic() - changed_at)
        if notice:
            self._events.emit(about, notice)
        if not changed_at and not (notice and notice.reason == "Published"):
            self.conflicts.count(about)
