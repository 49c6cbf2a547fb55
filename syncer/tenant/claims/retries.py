"""Makes the platform try a refused claim or resize again. Its annotation is all that we write on a claim."""

import time
from dataclasses import dataclass

from syncer.kube.client import core
from syncer.kube.errors import ApiError, KubeError, parsing
from syncer.kube.events import Event, EventWriter, precise_timestamp
from syncer.rules.claims import retries
from syncer.rules.claims.claim import RETRIED_AT, Claim, reference, seconds_of
from syncer.rules.claims.facts import Facts
from syncer.rules.claims.retries import HoldHistory, Obstacles
from syncer.runtime import timings
from syncer.runtime.ratelimit import TokenBucket
from syncer.supercluster.quotas import Quotas
from syncer.tenant.claims.events import name_of_diagnosis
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
    """The claim controller calls `follow` before it rewrites a claim's Event.

    So that Event names the old cause until the retry is made, and a new leader finds in it what is owed.
    """

    def __init__(self, tenant: Tenant, quotas: Quotas) -> None:
        self._tenant, self._quotas = tenant, quotas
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
            may_be_owed = state is None and not retries.is_blocking(now.holds)
            history = await self._recall(key, claim, now) if may_be_owed else HoldHistory()
            state = self._states[key] = _RetryState(claim.size, history)
        state.history = state.history.after(now)
        # `warn` writes nothing on claims. A paused tenant never gets here.
        if tenant.policy.mode == "warn":
            return None
        if not (state.history.ended(now) or (is_overdue and await self._missed_refusal(facts, state, now))):
            return None
        not_before = max(self._off_until, state.next_usage_retry if state.history.only_usage_fell(now) else 0)
        if (delay := not_before - time.monotonic()) > 0:
            return delay
        return await self._retry(key, claim, state, now)

    async def _missed_refusal(self, facts: Facts, state: _RetryState, now: Obstacles) -> bool:
        """Whether super may have refused the request unseen, and it has had no retry since."""
        if state.was_retried or not retries.may_have_been_refused(facts.claim, state.history, now):
            return False
        if not state.stamp:
            state.was_retried = await self._last_retry(facts.key, facts.claim) > (facts.claim.since or 0)
        return not state.was_retried

    async def _recall(self, key: str, claim: Claim, now: Obstacles) -> HoldHistory:
        reason, told_at = await self._read_event(key, name_of_diagnosis(key, claim))
        if not (history := retries.recalled(now, reason, told_at, claim.retried_at)).ended(now):
            return history
        return retries.recalled(now, reason, told_at, await self._last_retry(key, claim))

    async def _last_retry(self, key: str, claim: Claim) -> float:
        """By its Event too, since GitOps tools strip the annotation."""
        name = Event(reference(key, claim.uid), "Normal", retries.RETRIED, "", "").name
        _, retried_at = await self._read_event(key, name)
        return max(claim.retried_at, retried_at)

    async def _read_event(self, key: str, name: str) -> tuple[str, float]:
        """Its reason and time, which are empty if there is none."""
        try:
            event = await self._tenant.client.get(core("events", key.partition("/")[0]), name) or {}
        except ApiError as error:
            if not error.is_refusal:
                raise
            event = {}  # `ClaimEvents` reports that Events are refused
        with parsing():
            return event.get("reason", ""), seconds_of(event.get("lastTimestamp"))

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
        self._tenant.note_decision(event := Event(reference(key, claim.uid), *retries.notice(claim, ended)))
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
