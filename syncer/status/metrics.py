"""Metrics about tenants. They are computed at each scrape, so a tenant that has left has no series."""

from collections import Counter
from collections.abc import Iterator, Mapping

from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector

from syncer.rules.status import conditions
from syncer.runtime.leadership import Leadership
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
        yield from _usage(workers, list(self._classes.published) if self._classes and is_leader else [])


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


def _offers(workers: Mapping[str, Worker]) -> Iterator[Gauge]:
    found = (
        conditions.first(each.status.conditions, conditions.Type.CLASSES_OFFERED) for each in workers.values()
    )
    reasons = Counter(condition.reason for condition in found if condition)
    yield Gauge("syncer_tenants_offered_nothing", "Tenants that are offered no class.", reasons.total())
    yield Gauge(
        "syncer_withdrawals_held", "Tenants in which a withdrawal is held.", reasons["WithdrawalHeld"]
    )


def _usage(workers: Mapping[str, Worker], published: list[str]) -> Iterator[Gauge]:
    """Of published classes only: tenants choose the other names, and could make any number of series."""
    claims = Gauge("syncer_class_claims", "Claims that name the class.", labels=["class"])
    size = Gauge("syncer_class_bytes", "Storage that those claims ask for.", labels=["class"])
    usages = [worker.session.tenant.usage.by_class for worker in workers.values() if worker.session]
    for name in published:
        uses = [usage[name] for usage in usages if name in usage]
        claims.add_metric([name], sum(use.claims for use in uses))
        size.add_metric([name], sum(use.bytes for use in uses))
    yield from (claims, size)
