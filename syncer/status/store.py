"""The TenantStatus objects in super: a cache of them, and the requests that change them."""

import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

import orjson
import structlog

from syncer.kube.client import Json
from syncer.kube.errors import ApiError, NotServed
from syncer.kube.listing import Collection
from syncer.rules import objects
from syncer.rules.status.model import API_VERSION, KIND, PLURAL, TenantStatus
from syncer.runtime import timings
from syncer.runtime.retry import Retryable
from syncer.runtime.signals import Signal
from syncer.supercluster.reads import Watches

T = TypeVar("T")
_REGISTRATION, _CLUSTER = "class-syncer/registration-uid", "class-syncer/cluster"
log = structlog.get_logger()


def collection(namespace: str) -> Collection:
    return Collection(PLURAL, (f"/apis/{API_VERSION}/namespaces/{namespace}/{PLURAL}",), is_bulky=True)


class Origin(NamedTuple):
    """What a status is about, which an id does not pin down. Annotations hold it, so any CRD keeps it."""

    registration: str  # the uid of the registering object; empty if an older release wrote the status
    cluster: str  # a digest that identifies the apiserver; empty until that has answered


class Stored(NamedTuple):
    uid: str
    version: str
    origin: Origin
    tenant: str
    state: str
    text: bytes  # the status as JSON, which is far smaller than its dicts

    @classmethod
    def of(cls, obj: Json) -> "Stored":
        metadata, marks, status = obj["metadata"], objects.annotations(obj), obj.get("status") or {}
        return cls(
            metadata["uid"],
            metadata["resourceVersion"],
            Origin(marks.get(_REGISTRATION, ""), marks.get(_CLUSTER, "")),
            status.get("tenant", ""),
            status.get("state", ""),
            bytes(memoryview(orjson.dumps(status))),  # a copy, since orjson over-allocates
        )

    def parse(self) -> TenantStatus:
        status: TenantStatus = orjson.loads(self.text)
        return status


class Statuses:
    def __init__(self, watches: Watches, namespace: str) -> None:
        self.is_off = False  # super lacks the CRD, or we may not read it
        self.changed: Signal[[str, Stored | None]] = Signal()  # with the name and the old object
        self.edited: Signal[[str]] = Signal()  # the changes that were not our own writes
        self.listed: Signal[[]] = Signal()
        self._client, self._prefix = watches.client, f"{namespace}/"
        self._writing: str | None = None
        self._forbidden_at: dict[str, float] = {}  # by verb
        # By name: the last write, if super kept only part of it.
        self._pruned: dict[str, tuple[str, str]] = {}
        self._has_logged_pruning = False
        self._informer = watches.start(
            collection(namespace), Stored.of, self._on_change, self._on_status, optional=True
        )

    @property
    def is_readable(self) -> bool:
        return self._informer.is_readable

    @property
    def is_working(self) -> bool:
        """A forbidden write is retried at least once a minute, so an older 403 is of one no longer needed."""
        recent = time.monotonic() - 2 * timings.REQUEUE.longest
        return self.is_readable and all(moment < recent for moment in self._forbidden_at.values())

    def __iter__(self) -> Iterator[str]:
        return (key.removeprefix(self._prefix) for key in self._informer.items)

    def get(self, name: str) -> Stored | None:
        return self._informer.items.get(self._prefix + name)

    async def write(self, name: str, old: Stored | None, origin: Origin, status: TenantStatus) -> bool:
        """False if there is nothing to write. Fails if the object is no longer `old`. One call at a time."""
        fields = _merge_patch(old.parse() if old else {}, status)
        if (
            old
            and old.origin == origin
            and (not fields or self._pruned.get(name) == _sent(old.version, status))
        ):
            return False
        path, marks = self._informer.path, {_REGISTRATION: origin.registration, _CLUSTER: origin.cluster}
        if old:
            # [{}] turns off field tracking, which would lengthen every reply and watch event.
            metadata = {"resourceVersion": old.version, "annotations": marks, "managedFields": [{}]}
            verb, request = "patch", partial(self._client.patch, path, name)
        else:
            metadata = {"name": name, "annotations": marks}
            verb, request = "create", partial(self._client.create, path)
        body = {"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "status": fields}
        self._writing = name
        try:
            self._informer.learn(written := await self._send(verb, name, partial(request, body)))
        finally:
            self._writing = None
        version = written["metadata"]["resourceVersion"]
        if not (now := self.get(name)) or now.version != version:
            self.edited.fire(name)
        self._note_pruning(name, version, status, written.get("status") or {})
        return True

    def _note_pruning(self, name: str, version: str, sent: TenantStatus, kept: Json) -> None:
        """An older CRD drops the fields that it does not know, so sending them again would change nothing."""
        if kept == sent:
            self._pruned.pop(name, None)
            return
        self._pruned[name] = _sent(version, sent)
        if not self._has_logged_pruning:
            self._has_logged_pruning = True
            what = "the CRD of TenantStatus is older than this daemon, so some fields are off; upgrade it"
            log.warning(what, fields=sorted(_merge_patch(kept, sent)))

    async def delete(self, name: str, old: Stored) -> None:
        seen = {"metadata": {"name": name, "uid": old.uid, "resourceVersion": old.version}}
        request = partial(self._client.delete, self._informer.path, seen)
        if not await self._send("delete", name, request):
            self._informer.learn_gone(self._prefix + name, old.version)

    async def _send(self, verb: str, name: str, request: Callable[[], Awaitable[T]]) -> T:
        forbidden = self._forbidden_at
        if verb in forbidden and time.monotonic() - forbidden[verb] < timings.STATUS_FORBIDDEN:
            raise Retryable(f"{verb} was forbidden a moment ago")  # so one request probes for all tenants
        try:
            answer = await request()
        except ApiError as error:
            if error.status == 403:
                if not forbidden:
                    _log_off(error)
                forbidden[verb] = time.monotonic()
            elif error.status in (404, 409):  # the cache is behind
                await self._refresh(name)
            raise
        if forbidden.pop(verb, None) and not forbidden:
            log.info("TenantStatus is on")
        return answer

    async def _refresh(self, name: str) -> None:
        old = self.get(name)
        if found := await self._client.get(self._informer.path, name):
            self._informer.learn(found)
        elif old and old is self.get(name):
            self._informer.learn_gone(self._prefix + name, old.version)

    def _on_change(self, key: str, old: Stored | None) -> None:
        self.changed.fire(name := key.removeprefix(self._prefix), old)
        if name != self._writing:
            if not self.get(name):
                self._pruned.pop(name, None)
            self.edited.fire(name)

    def _on_status(self) -> None:
        error = self._informer.error
        if self.is_readable:
            if self.is_off:
                log.info("TenantStatus is on")
            self.is_off = False
            self._pruned.clear()  # a change of the CRD ends its watches
            self.listed.fire()
        elif self._informer.is_absent or (isinstance(error, ApiError) and error.status == 403):
            if not self.is_off:
                _log_off(error)
            self.is_off = True


def _merge_patch(old: Mapping[str, object], new: Mapping[str, object]) -> Json:
    return {key: new.get(key) for key in {**old, **new} if new.get(key) != old.get(key)}


def _sent(version: str, status: TenantStatus) -> tuple[str, str]:
    return version, objects.digest(status)


def _log_off(error: Retryable | None) -> None:
    what = "TenantStatus is off until super has its CRD and grants its permissions; nothing else is affected"
    write = log.info if isinstance(error, NotServed) else log.warning
    write(what, error=str(error))
