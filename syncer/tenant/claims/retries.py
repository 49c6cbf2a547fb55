"""Makes the platform try a refused claim or resize again. Its annotation is all that we write on a claim."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime

from syncer.kube.client import Json, core
from syncer.kube.errors import ApiError, KubeError, parsing
from syncer.kube.events import Event, EventWriter, precise_timestamp
from syncer.rules import objects
from syncer.rules.claims import retries
from syncer.rules.claims.claim import RETRIED_AT, Claim
from syncer.rules.claims.facts import Facts
from syncer.rules.claims.retries import HoldHistory, Obstacles
from syncer.runtime import timings
from syncer.runtime.ratelimit import TokenBucket
from syncer.supercluster.quotas import Quotas
from syncer.tenant.context import Tenant

_AFTER_USAGE_FELL = timings.Backoff(30, 86400)  # between retries of one request under the same quotas
_FORBIDDEN_RECHECK = 300


@dataclass(slots=True)
class _RetryState:
    size: int
    history: HoldHistory
    usage_retries: int = 0
    next_usage_retry: float = 0.0
    stamp: str = ""  # kept over a failed write, so that one whose answer was lost is not made twice
    failures: int = 0
    was_retried: bool = False  # at this size


class Retries:
    """The claim controller calls `follow` before it rewrites a claim's Event, which `read_event` gets.

    So that Event names the old cause until the retry is made, and a new leader finds in it what is owed.
    """

    def __init__(
        self, tenant: Tenant, quotas: Quotas, read_event: Callable[[str, Claim], Awaitable[Json | None]]
    ) -> None:
        self._tenant, self._quotas, self._read_event = tenant, quotas, read_event
        self._states: dict[str, _RetryState] = {}
        self._pace = TokenBucket(burst=200, per_second=50)
        self._off_until = 0.0  # set while the credential may not patch claims

    def forget(self, key: str) -> None:
        self._states.pop(key, None)

    async def follow(self, facts: Facts, *, is_overdue: bool) -> float | None:
        """Makes the retry if one is owed. Returns the seconds to wait if it has to be put off."""
        tenant, key, claim = self._tenant, facts.key, facts.claim
        if facts.in_super is None or not facts.traits.passes_on.retry:
            return None
        if (request := facts.request_not_in_super) is None:
            self.forget(key)
            return None
        if not (self._quotas.is_known and tenant.policy_is_current):
            return None
        where = tenant.registration.claim_namespaces, key.partition("/")[0]
        limits, sizes = self._quotas.known_limits(*where), self._quotas.known_size_range(*where)
        now = Obstacles.of(request, claim.size, facts.available, limits, sizes)
        state = self._states.get(key)
        if state is None or state.size != claim.size:  # a new size makes the platform try by itself
            wait = (
                HoldHistory()
                if state or retries.is_blocking(now.holds)
                else await self._recall(key, claim, now)
            )
            state = self._states[key] = _RetryState(claim.size, wait)
        state.history = state.history.after(now)
        # `warn` writes nothing on claims. A paused tenant never gets here.
        if tenant.policy.mode == "warn":
            return None
        if not state.history.ended(now):
            if state.was_retried or not (
                is_overdue and retries.may_have_been_refused(claim, state.history, now)
            ):
                return None
            if not state.stamp and await self._last_retry(key, claim) > (claim.since or 0):
                state.was_retried = True
                return None
        not_before = max(self._off_until, state.next_usage_retry if state.history.only_usage_fell(now) else 0)
        if (delay := not_before - time.monotonic()) > 0:
            return delay
        return await self._retry(key, claim, state, now)

    async def _recall(self, key: str, claim: Claim, now: Obstacles) -> HoldHistory:
        try:
            if (told := await self._read_event(key, claim)) is None:
                return HoldHistory()
            with parsing():
                reason, told_at = told.get("reason", ""), _time_of(told)
        except ApiError as error:
            if not error.is_refusal:
                raise
            return HoldHistory()  # the claim controller reports that Events are refused
        if not (wait := retries.recalled(now, reason, told_at, claim.retried_at)).ended(now):
            return wait
        return retries.recalled(now, reason, told_at, await self._last_retry(key, claim))

    async def _last_retry(self, key: str, claim: Claim) -> float:
        """By its Event too, since GitOps tools strip the annotation."""
        name = Event(_about(key, claim), "Normal", retries.RETRIED, "", "").name
        try:
            retried = await self._tenant.client.get(core("events", key.partition("/")[0]), name)
        except ApiError as error:
            if not error.is_refusal:
                raise
            return claim.retried_at
        with parsing():
            return max(claim.retried_at, _time_of(retried or {}))

    async def _retry(self, key: str, claim: Claim, state: _RetryState, now: Obstacles) -> float | None:
        namespace, _, name = key.partition("/")
        state.stamp = state.stamp or precise_timestamp()
        changes = {"metadata": {"uid": claim.uid, "annotations": {RETRIED_AT: state.stamp}}}
        await self._pace.take()
        try:
            await self._tenant.client.patch(core("persistentvolumeclaims", namespace), name, changes)
        except ApiError as error:
            return self._failed(key, state, now, error)
        ended, self._off_until = state.history.ended(now), 0.0
        _settle(state, now)
        self._tenant.note_decision(event := Event(_about(key, claim), *retries.notice(claim, ended)))
        try:
            await EventWriter(self._tenant.client).write(event)
        except KubeError as error:
            self._tenant.log.warning("cannot write an Event", name=key, error=str(error))
        return None

    def _failed(self, key: str, state: _RetryState, now: Obstacles, error: ApiError) -> float | None:
        log = self._tenant.log
        if error.status == 403 and error.is_unauthorized:
            if not self._off_until:
                log.warning("Retried is off: the tenant's credential may not patch claims", error=str(error))
            self._off_until = time.monotonic() + _FORBIDDEN_RECHECK
            return _FORBIDDEN_RECHECK
        state.failures += 1
        if state.failures == 1:
            log.warning("cannot make the platform try a claim again", name=key, error=str(error))
        if error.is_refusal and not error.is_unauthorized:  # as by a policy of the tenant's
            _settle(state, now)
            return None
        return max(timings.CONFLICT.delay(state.failures), error.retry_after)


def _settle(state: _RetryState, now: Obstacles) -> None:
    """This change has had its retry."""
    if state.history.only_usage_fell(now):
        state.usage_retries += 1
        state.next_usage_retry = time.monotonic() + _AFTER_USAGE_FELL.delay(state.usage_retries)
    state.history, state.stamp, state.failures = HoldHistory().after(now), "", 0
    state.was_retried = True


def _time_of(event: Json) -> float:
    return datetime.fromisoformat(event["lastTimestamp"]).timestamp() if event.get("lastTimestamp") else 0.0


def _about(key: str, claim: Claim) -> Json:
    namespace, _, name = key.partition("/")
    return objects.reference("v1", "PersistentVolumeClaim", name, claim.uid, namespace)
