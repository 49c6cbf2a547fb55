"""Metrics about tenants. They are computed at each scrape, so a tenant that has left has no series."""

from collections import Counter
from collections.abc import Iterator, Mapping, Set

from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector

from syncer.rules.status import conditions
from syncer.rules.status.conditions import PENDING, Type
from syncer.rules.status.stuck import Claims
from syncer.runtime.leadership import Leadership
from syncer.status.writer import super_error
from syncer.supercluster.catalog import Catalog
from syncer.tenant.worker import Worker


class TenantMetrics(Collector):
    def __init__(
        self, workers: Mapping[str, Worker], classes: Catalog | None, leadership: Leadership
    ) -> None:
        self._workers, self._classes, self._leadership = workers, classes, leadership

    def collect(self) -> Iterator[Gauge]:
        is_leader = self._leadership.is_leader
        workers = self._workers if is_leader else {}
        yield from _states(workers)
        yield from _offers(workers)
        yield _readiness(workers, super_error([self._classes] if self._classes else []))
        yield from _enforcement(workers)
        claims = [each.session.tenant.usage.claims for each in workers.values() if each.session]
        published = self._classes.published.keys() if self._classes and is_leader else set()
        yield from _usage(claims, published)
        yield _stuck(claims, published)


def _states(workers: Mapping[str, Worker]) -> Iterator[Gauge]:
    states = {id_: worker.state for id_, worker in workers.items()}
    counts = Counter(states.values())
    tenants = Gauge("syncer_tenants", "Tenants in each state.", labels=["state"])
    for state in conditions.STATES:
        tenants.add_metric([state], counts[state])
    synced = Gauge("syncer_tenant_synced", "1 if the tenant matches super.", labels=["tenant"])
    reached = Gauge(
        "syncer_tenant_webhook_reachable", "1 if its apiserver reaches the webhook.", labels=["tenant"]
    )
    paused = Gauge("syncer_tenant_paused", "1 for each paused tenant.", labels=["tenant"])
    for id_, worker in workers.items():
        if states[id_] == "paused":
            paused.add_metric([id_], 1)
        synced.add_metric([id_], states[id_] == "synced")
        if (reachable := conditions.webhook_reachable(worker.status.conditions)) is not None:
            reached.add_metric([id_], reachable)
    yield from (tenants, synced, paused, reached)


def _readiness(workers: Mapping[str, Worker], super_error: str | None) -> Gauge:
    gauge = Gauge("syncer_tenant_ready", "1 if the tenant's condition Ready is true.", labels=["tenant"])
    for id_, worker in workers.items():
        ready = conditions.ready(worker.status.conditions, worker.member.is_paused)
        # As in its status, quick work does not turn Ready off.
        is_brief = (
            ready.reason == PENDING.reason and worker.until_work_is_slow() > 0 and not worker.status.unchecked
        )
        gauge.add_metric([id_], bool(ready.status or is_brief) and not super_error)
    return gauge


def _enforcement(workers: Mapping[str, Worker]) -> Iterator[Gauge]:
    for name, type_ in (
        ("syncer_tenant_claims_enforced", Type.CLAIMS_ENFORCED),
        ("syncer_tenant_only_offered_volumes", Type.ONLY_OFFERED_VOLUMES),
    ):
        gauge = Gauge(name, f"The tenant's condition {type_}, where it is known.", labels=["tenant"])
        for id_, worker in workers.items():
            if (holds := conditions.verdict(worker.status.conditions, type_)) is not None:
                gauge.add_metric([id_], holds)
        yield gauge


def _offers(workers: Mapping[str, Worker]) -> Iterator[Gauge]:
    found = (conditions.first(each.status.conditions, Type.CLASSES_OFFERED) for each in workers.values())
    reasons = Counter(condition.reason for condition in found if condition)
    yield Gauge("syncer_tenants_offered_nothing", "Tenants that are offered no class.", reasons.total())
    yield Gauge(
        "syncer_withdrawals_held", "Tenants in which a withdrawal is held.", reasons["WithdrawalHeld"]
    )


def _usage(tenants: list[Claims], published: Set[str]) -> Iterator[Gauge]:
    """Of published classes only: tenants choose the other names, and could make any number of series."""
    claims = Gauge("syncer_class_claims", "Claims that have the class.", labels=["class"])
    size = Gauge("syncer_class_bytes", "Storage that those claims ask for.", labels=["class"])
    for name in published:
        uses = [each.by_class[name] for each in tenants if name in each.by_class]
        claims.add_metric([name], sum(use.claims for use in uses))
        size.add_metric([name], sum(use.bytes for use in uses))
    yield from (claims, size)


def _stuck(tenants: list[Claims], published: Set[str]) -> Gauge:
    what = "Stuck claims, and who can cure them. The class is a published one, or empty."
    gauge = Gauge("syncer_stuck_claims", what, labels=["class", "reason", "actor"])
    counts = Counter(
        (stuck.class_name if stuck.class_name in published else "", stuck.reason, stuck.actor)
        for each in tenants
        for stuck in each.stuck.values()
    )
    for labels, count in counts.items():
        gauge.add_metric(labels, count)
    return gauge
