"""The TenantStatus objects in super: a cache of them, and the requests that change them."""

import time
import zlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple, TypeVar

import orjson
import structlog

from syncer.kube.client import Json
from syncer.kube.errors import ApiError, NotServed
from syncer.kube.listing import Collection
from syncer.rules.tenant_status import API_VERSION, KIND, PLURAL
from syncer.runtime import timings
from syncer.runtime.retry import Retryable
from syncer.source.watches import Watches

T = TypeVar("T")
log = structlog.get_logger()


def collection(namespace: str) -> Collection:
    return Collection(PLURAL, (f"/apis/{API_VERSION}/namespaces/{namespace}/{PLURAL}",), is_bulky=True)


class Stored(NamedTuple):
    uid: str
    version: str
    tenant: str
    packed: bytes  # compressed JSON: every replica keeps one for each tenant

    @classmethod
    def of(cls, obj: Json) -> "Stored":
        metadata, status = obj["metadata"], obj.get("status") or {}
        packed = zlib.compress(orjson.dumps(status), 1)
        return cls(metadata["uid"], metadata["resourceVersion"], status.get("tenant", ""), packed)

    @property
    def status(self) -> Json:
        status: Json = orjson.loads(zlib.decompress(self.packed))
        return status


class Statuses:
    """`on_change(name)` follows each change that is not our own write, and `on_list()` each list."""

    def __init__(
        self, watches: Watches, namespace: str, on_change: Callable[[str], None], on_list: Callable[[], None]
    ) -> None:
        self.is_off = False  # super lacks the CRD, or we may not read it
        self._client, self._prefix = watches.client, f"{namespace}/"
        self._on_change, self._on_list = on_change, on_list
        self._writing: str | None = None
        self._refused: dict[str, float] = {}  # when each verb was last forbidden
        self._informer = watches.start(
            collection(namespace),
            Stored.of,
            self._changed,
            self._on_status,
            optional=True,
        )

    @property
    def is_readable(self) -> bool:
        return self._informer.is_readable

    @property
    def is_working(self) -> bool:
        """A refusal counts until its retry is overdue: by then that write is no longer wanted."""
        recent = time.monotonic() - 2 * timings.REQUEUE.longest
        return self.is_readable and all(moment < recent for moment in self._refused.values())

    def names(self) -> list[str]:
        return [key.removeprefix(self._prefix) for key in self._informer.items]

    def get(self, name: str) -> Stored | None:
        return self._informer.items.get(self._prefix + name)

    async def write(self, name: str, old: Stored | None, fields: Json) -> None:
        """Sets these fields of the status, one write at a time. Fails if the object is no longer `old`."""
        path = self._informer.path
        if old:
            changes = {"metadata": {"resourceVersion": old.version}, "status": fields}
            verb, request = "patch", partial(self._client.patch, path, name, changes)
        else:
            body = {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}, "status": fields}
            verb, request = "create", partial(self._client.create, path, body)
        self._writing = name
        try:
            self._informer.learn(written := await self._send(verb, name, request))
        finally:
            self._writing = None
        if not (now := self.get(name)) or now.version != written["metadata"]["resourceVersion"]:
            self._on_change(name)

    async def delete(self, name: str, old: Stored) -> None:
        path = self._informer.path
        if not await self._send(
            "delete", name, lambda: self._client.delete(path, name, old.uid, old.version)
        ):
            self._informer.learn_gone(self._prefix + name, old.version)

    async def _send(self, verb: str, name: str, request: Callable[[], Awaitable[T]]) -> T:
        if verb in self._refused and time.monotonic() - self._refused[verb] < timings.STATUS_FORBIDDEN:
            raise Retryable(f"{verb} was forbidden a moment ago")  # one tenant asks for the whole fleet
        try:
            answer = await request()
        except ApiError as error:
            if error.status == 403:
                if not self._refused:
                    _log_off(error)
                self._refused[verb] = time.monotonic()
            elif error.status in (404, 409):  # the cache is behind
                await self._refresh(name)
            raise
        if self._refused.pop(verb, None) and not self._refused:
            log.info("TenantStatus is on")
        return answer

    async def _refresh(self, name: str) -> None:
        old = self.get(name)
        if found := await self._client.get(self._informer.path, name):
            self._informer.learn(found)
        elif old and old is self.get(name):
            self._informer.learn_gone(self._prefix + name, old.version)

    def _changed(self, key: str, _: Stored | None) -> None:
        if (name := key.removeprefix(self._prefix)) != self._writing:
            self._on_change(name)

    def _on_status(self) -> None:
        error = self._informer.error
        if self.is_readable:
            if self.is_off:
                log.info("TenantStatus is on")
            self.is_off = False
            self._on_list()
        elif self._informer.is_absent or (isinstance(error, ApiError) and error.status == 403):
            if not self.is_off:
                _log_off(error)
            self.is_off = True


def _log_off(error: Retryable | None) -> None:
    what = "TenantStatus is off until super has its CRD and grants its permissions; nothing else is affected"
    write = log.info if isinstance(error, NotServed) else log.warning
    write(what, error=str(error))
