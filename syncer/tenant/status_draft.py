"""What this replica has to say in one tenant's TenantStatus, and when it is ready to say it."""

import time
from datetime import UTC, datetime
from typing import NamedTuple

from syncer.kube.client import Json
from syncer.kube.events import Event, timestamp
from syncer.rules import decision_log, readiness
from syncer.rules import tenant_status as build
from syncer.rules.available import AvailableClasses
from syncer.rules.messages.text import plain
from syncer.rules.readiness import READY, UNCHECKED, Verdict
from syncer.rules.status import Type
from syncer.rules.tenant_status import Refusals
from syncer.runtime import timings
from syncer.tenant.session import STARTING
from syncer.tenant.worker import Worker

_MOST_REFUSED_NAMES = 100


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class History(NamedTuple):
    """What has happened here and is not stored yet."""

    decisions: list[Json]
    refusals: dict[str, Refusals]


class StatusDraft:
    """It outlives a worker that is replaced, so that no history is lost."""

    __slots__ = ("_settled_at", "_syncing_since", "history", "seen", "worker")

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.history: History | None = None
        self.seen = (0, 0)  # `fingerprints`, at the last look
        self.start_over()

    def start_over(self) -> None:
        """For a new worker or a new leader, which has yet to find the tenant's problems."""
        self._syncing_since = self._settled_at = 0.0

    def add_decision(self, event: Event) -> None:
        self._add([build.decision(now(), event.reason, event.about, event.message)], {})

    def add_refusal(self, name: str) -> None:
        available = self._available()
        if name and not (available and name in available.offer.objects):
            self._add([], {plain(name): Refusals(1, now())})

    def put_back(self, unwritten: History) -> None:
        since, self.history = self.history, unwritten
        if since:
            self._add(*since)

    def keep_unlisted(self, refusals: dict[str, Refusals], stored: Json) -> None:
        """Names that did not make the stored list are still counted here, so that they can make it later."""
        listed = {each["name"] for each in stored.get("requests", [])}
        unlisted = sorted(refusals.keys() - listed, key=lambda name: refusals[name].last)
        if unlisted and len(listed) == build.MOST_REQUESTS:
            self.put_back(
                History([], {name: refusals[name] for name in unlisted[-_MOST_REFUSED_NAMES // 2 :]})
            )

    def _add(self, decisions: list[Json], refusals: dict[str, Refusals]) -> None:
        history = self.history = self.history or History([], {})
        for each in decisions:
            decision_log.append(history.decisions, each)
        if len(history.decisions) > build.MOST_RECENT:
            history.decisions[:] = build.newest(history.decisions)
        for name, new in refusals.items():
            if (old := history.refusals.get(name)) or len(history.refusals) < _MOST_REFUSED_NAMES:
                history.refusals[name] = Refusals(new.times + (old.times if old else 0), new.last)

    def fingerprints(self) -> tuple[int, int]:
        """Two numbers to poll: one changes with the policy or the claims' readability, one with usage."""
        policy, session = self.worker.member.policy, self.worker.session
        return (
            hash((policy and (policy.name, policy.mode), self._usage() is None)),
            session.tenant.usage.generation if session else 0,
        )

    def seconds_to_wait(self, stored: Json, fleet_started_by: float) -> float:
        """Work that is under way is mostly done in a moment, and then one write says it all."""
        worker, moment = self.worker, time.monotonic()
        if worker.state != "syncing":
            self._syncing_since, self._settled_at = 0.0, self._settled_at or moment
            if stored.get("state") != worker.state:
                return 0.0
            # The work that finds a problem again may be in line behind the start of every other tenant.
            had_problem = any(each["status"] == "False" for each in stored.get("conditions", []))
            until = self._settled_at + timings.STATUS_REDISCOVERY
            return (max(until, fleet_started_by) if had_problem else until) - moment
        if stored.get("state") in build.UNHEALTHY and STARTING in worker.status.conditions[Type.RECONCILED]:
            return timings.STATUS_PATIENCE  # nothing shows yet that the outage is over
        self._syncing_since = self._syncing_since or moment
        until = self._syncing_since + timings.STATUS_PATIENCE
        if not self._settled_at:
            until = max(until, fleet_started_by)
            was_refused = build.condition(stored, READY).get("reason") == "SyncFailed"
            if was_refused and Type.COPIED not in worker.status.conditions:  # it takes several failures
                until = max(until, self._syncing_since + timings.STATUS_REFUSAL_REDISCOVERY)
        return until - moment

    def with_conditions(self, stored: Json, super_error: str | None) -> Json:
        """The part that may be 10 s old. Only the leader knows it."""
        worker, moment = self.worker, now()
        (registration, policy, _), conditions = worker.member, worker.status.conditions
        name = policy.name if policy else ""
        has_webhook = worker.session is not None and worker.session.has_webhook
        found = readiness.verdicts(registration.id, name, conditions, worker.member.is_paused, has_webhook)
        verdicts = dict(found)
        if found[Type.CLAIMS_EXPLAINED].status == "True" and self._usage() is None:
            verdicts[Type.CLAIMS_EXPLAINED.value] = UNCHECKED
        if worker.state == "syncing" and STARTING in conditions[Type.RECONCILED]:
            waits_for = "a first answer from the tenant" if policy else "the labels that decide its policy"
            verdicts = {type_: Verdict("Unknown", "Starting") for type_ in found if found[type_] != UNCHECKED}
            verdicts[READY] = Verdict("False", "Starting", f"Waiting for {waits_for}.")
        if super_error and worker.state in ("syncing", "synced"):
            verdicts[READY] = Verdict("False", "SuperUnreadable", super_error)
        status = {
            **stored,
            "tenant": registration.id,
            "registeredBy": {
                key: registration.about[key] for key in ("apiVersion", "kind", "namespace", "name")
            },
            "policy": plain(name),
            "mode": policy.mode if policy else "",
        }
        status = build.with_conditions(status, verdicts, moment)
        return build.with_state(status, worker.state, found[READY].message, moment)

    def with_classes(self, stored: Json) -> Json:
        """The part that may be 60 s old. Only the leader knows it."""
        if (available := self._available()) is None:
            return stored
        usage, kind = self._usage(), available.offer.kind.name
        problems = self.worker.status.conditions.get(Type.COPIED, {}).values()
        blocked = {each.about["name"] for each in problems if each.about and each.about["kind"] == kind}
        status = build.with_classes(stored, available, usage, blocked)
        return build.with_demand(
            status, available, usage, now(), timestamp(time.time() - timings.DEMAND_MEMORY)
        )

    def _available(self) -> AvailableClasses | None:
        if (session := self.worker.session) is None or session.classes is None:
            return None
        catalog, cache = session.classes
        is_known = catalog.is_ready and cache.informer.is_readable
        return cache.available(catalog.offer(session.tenant.policy)) if is_known else None

    def _usage(self) -> build.Usage | None:
        session = self.worker.session
        return session.tenant.usage.by_class if session and session.tenant.usage.is_known else None
