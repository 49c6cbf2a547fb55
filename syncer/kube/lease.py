"""Leader election on a Lease. Every deadline is on this process's monotonic clock."""

import asyncio
import contextlib
import secrets
import socket
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import TypeVar

import structlog

from syncer.kube.client import Client, Json
from syncer.kube.errors import KubeError, RequestTimeout
from syncer.runtime import timings
from syncer.runtime.retry import Retryable, retrying

T = TypeVar("T")
_POLL = timings.Backoff(timings.ACQUIRE_EVERY, timings.ACQUIRE_EVERY)
_AT_ONCE = timings.Backoff(0.1, timings.ACQUIRE_EVERY)
log = structlog.get_logger()


def leases(namespace: str) -> str:
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"


class _HeldByAnother(Retryable):
    pass


class Elector:
    def __init__(self, client: Client, namespace: str, name: str) -> None:
        self._client, self._collection, self._name = client, leases(namespace), name
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._written: Json | None = None  # our last write, which spares the next renewal a read
        self._seen: Json = {}  # the Lease's spec, as last read or written
        self._seen_at = 0.0
        self._last_problem = ""

    async def run(self, lead: Callable[[], Awaitable[None]]) -> None:
        """Run `lead` whenever this process holds the Lease, and cancel it if renewal fails."""
        while True:
            acquired: float = await retrying(log, "lease", backoff=_POLL, on_failure=self._report)(self._take)
            log.info("became the leader", lease=self._name, identity=self._identity)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_term_left(acquired)) as term, asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._keep_renewing(acquired, term))
                    await lead()
            log.warning("stopped leading: the Lease could not be renewed", lease=self._name)

    async def release(self) -> None:
        """Call it only once all writing has stopped."""
        if self._seen.get("holderIdentity") == self._identity:
            try:
                async with asyncio.timeout(timings.RELEASE_TIMEOUT):
                    await retrying(log, "lease", backoff=_AT_ONCE)(self._clear_holder)
            except TimeoutError:
                log.warning("could not release the Lease; it runs out by itself", lease=self._name)

    async def _keep_renewing(self, renewed: float, term: asyncio.Timeout) -> None:
        def failed(error: Retryable) -> None:
            self._report(error)
            if isinstance(error, _HeldByAnother) and not term.expired():
                term.reschedule(0)

        while True:
            await asyncio.sleep(renewed + timings.RENEW_EVERY - time.monotonic())
            renewed = await retrying(log, "lease", backoff=_AT_ONCE, on_failure=failed)(self._take)
            if not term.expired():
                term.reschedule(asyncio.get_running_loop().time() + _term_left(renewed))

    async def _take(self) -> float:
        """Acquire or renew. Returns when the write began: the term counts from then, not from the reply."""
        lease, self._written = self._written, None
        lease = lease or await self._read()
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {
            **(lease or {}).get("spec", {}),
            "leaseDurationSeconds": timings.LEASE_DURATION,
            "renewTime": now,
        }
        if spec.get("holderIdentity") != self._identity:
            transitions = (spec.get("leaseTransitions", -1) + 1) % 2**31
            spec |= {"holderIdentity": self._identity, "acquireTime": now, "leaseTransitions": transitions}
        write = self._client.update if lease else self._client.create
        began, body = time.monotonic(), {**(lease or {"metadata": {"name": self._name}}), "spec": spec}
        self._written = await _in_time(write(self._collection, body))
        self._seen, self._last_problem = spec, ""
        return began

    async def _read(self) -> Json | None:
        """The Lease, if we may take it."""
        lease = await _in_time(self._client.get(self._collection, self._name))
        if lease and (spec := lease.get("spec", {})) != self._seen:
            self._seen, self._seen_at = spec, time.monotonic()
        # A deleted Lease frees nothing: its last holder may still be writing.
        holder = self._seen.get("holderIdentity")
        duration = self._seen.get("leaseDurationSeconds", timings.LEASE_DURATION)
        if holder and holder != self._identity and time.monotonic() - self._seen_at < duration:
            raise _HeldByAnother(f"{holder} holds the Lease")
        return lease

    async def _clear_holder(self) -> None:
        lease = await self._client.get(self._collection, self._name)
        if lease and lease.get("spec", {}).get("holderIdentity") == self._identity:
            await self._client.update(
                self._collection, {**lease, "spec": {**lease["spec"], "holderIdentity": ""}}
            )

    def _report(self, error: Retryable) -> None:
        problem = str(error) if isinstance(error, KubeError) and error.status != 409 else ""
        if problem and problem != self._last_problem:
            log.warning("cannot use the Lease", lease=self._name, error=problem)
        self._last_problem = problem


async def _in_time(request: Awaitable[T]) -> T:
    """A shorter timeout than usual, so that a dead connection leaves time for another try."""
    try:
        return await asyncio.wait_for(request, timings.LEASE_REQUEST_TIMEOUT)
    except TimeoutError:
        raise RequestTimeout(f"no answer within {timings.LEASE_REQUEST_TIMEOUT} s") from None


def _term_left(renewed: float) -> float:
    return renewed + timings.RENEW_DEADLINE - time.monotonic()
