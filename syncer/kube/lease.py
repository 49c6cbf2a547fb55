"""Leader election on a Lease. Every deadline is on this process's monotonic clock."""

import asyncio
import contextlib
import secrets
import socket
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

import structlog

from syncer.kube.client import Client, Json
from syncer.kube.errors import KubeError

LEASE_DURATION = 15
RENEW_DEADLINE = 10  # the leader stops here, 5 s before anyone may take over
RENEW_EVERY = 2
_POLL_EVERY = 1  # bounds the handover after a clean stop
_ATTEMPT_TIMEOUT = 4

log = structlog.get_logger()


def leases(namespace: str) -> str:
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"


def live_holder(lease: Json) -> str | None:
    """Who holds it, by the wall clock: good enough for a command that reads it once."""
    spec = lease.get("spec") or {}
    if not spec.get("renewTime"):
        return None
    ends = datetime.fromisoformat(spec["renewTime"]).timestamp() + spec.get("leaseDurationSeconds", 0)
    return spec.get("holderIdentity") if ends > time.time() else None


class Elector:
    def __init__(self, client: Client, namespace: str, name: str) -> None:
        self._client, self._collection, self._name = client, leases(namespace), name
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._seen: Json = {}  # the Lease's spec, as last read or written
        self._seen_at = 0.0
        self._last_problem = ""

    async def run(self, lead: Callable[[], Awaitable[None]]) -> None:
        """Run `lead` whenever this process holds the Lease, and cancel it when that is in doubt."""
        while True:
            while (acquired := await self._attempt()) is None:
                await asyncio.sleep(_POLL_EVERY)
            log.info("became the leader", lease=self._name, identity=self._identity)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_left(acquired)) as term, asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._renew(term))
                    await lead()
            log.warning("stopped leading: the Lease could not be renewed", lease=self._name)

    async def release(self) -> None:
        """Call it only once all writing has stopped."""
        if self._seen.get("holderIdentity") != self._identity:
            return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                for _ in range(2):  # a renewal that was under way may still land, and cause a conflict
                    with contextlib.suppress(KubeError):
                        lease = await self._client.get(self._collection, self._name)
                        if lease and lease["spec"].get("holderIdentity") == self._identity:
                            lease["spec"]["holderIdentity"] = ""
                            await self._client.update(self._collection, lease)
                        return

    async def _renew(self, term: asyncio.Timeout) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await asyncio.sleep(RENEW_EVERY)
            renewed = await self._attempt()
            if term.expired():
                return
            if renewed is not None:
                term.reschedule(loop.time() + _left(renewed))
            elif self._seen.get("holderIdentity") != self._identity:
                term.reschedule(0)

    async def _attempt(self) -> float | None:
        """When the successful write was begun; the term counts from then, not from the reply."""
        began = time.monotonic()
        try:
            async with asyncio.timeout(_ATTEMPT_TIMEOUT):
                held = await self._take_or_renew()
        except (KubeError, TimeoutError) as error:
            problem = str(error) or "no answer"
            if problem != self._last_problem and getattr(error, "status", 0) != 409:
                log.warning("cannot use the Lease", lease=self._name, error=problem)
            self._last_problem = problem
            return None
        self._last_problem = ""
        return began if held else None

    async def _take_or_renew(self) -> bool:
        lease = await self._client.get(self._collection, self._name)
        spec = (lease or {}).get("spec") or {}
        if lease and spec != self._seen:
            self._seen, self._seen_at = spec, time.monotonic()
        # A deleted Lease frees nothing: its last holder may still be writing.
        holder = self._seen.get("holderIdentity")
        duration = self._seen.get("leaseDurationSeconds", LEASE_DURATION)
        if holder and holder != self._identity and time.monotonic() - self._seen_at < duration:
            return False
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {**spec, "leaseDurationSeconds": LEASE_DURATION, "renewTime": now}
        if spec.get("holderIdentity") != self._identity:
            transitions = spec.get("leaseTransitions", -1) + 1
            spec |= {"holderIdentity": self._identity, "acquireTime": now, "leaseTransitions": transitions}
        if lease:
            await self._client.update(self._collection, {**lease, "spec": spec})
        else:
            await self._client.create(self._collection, {"metadata": {"name": self._name}, "spec": spec})
        self._seen = spec
        return True


def _left(renewed: float) -> float:
    return renewed + RENEW_DEADLINE - time.monotonic()
