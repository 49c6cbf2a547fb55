"""What it costs when claims are stuck all over the fleet."""

import time

import orjson

from tests.benchmarks.measure import Result, memory_mib, probing
from tests.support.objects import CLAIMS, claim

_EACH = 20
_METRIC = "syncer_stuck_claims"


def stuck(fleets):
    """Half of the claims never reach super. The others each name a class that nobody else does."""
    with fleets.new(fleets.sizes.tenants, stallAfter="1s") as fleet:
        if not fleet.has_statuses:
            return
        daemon, total = fleet.start().daemon, fleet.size * _EACH
        first, *others = fleet.tenants
        before = memory_mib(daemon.pid)
        _make_stuck(fleet, [first], _EACH)
        series = _series(daemon)
        with probing(daemon.port) as longest:
            began = time.monotonic()
            _make_stuck(fleet, others, total)
        seconds, memory = time.monotonic() - began, memory_mib(daemon.pid) - before
        statuses = fleet.sup.items(fleet.statuses)
        lists = (each["status"].get(key, ()) for each in statuses for key in ("classes", "missingClasses"))
        classes = [entry for each in lists for entry in each]
        counts = [
            sum(each["status"].get("stuck", 0) for each in statuses),
            sum(entry.get("stuck", 0) for entry in classes),
            daemon.metric(_METRIC),
        ]
        more_series = _series(daemon) - series
    work = f"{total:,} stuck claims in {fleet.size:,} tenants"
    detail = f"by /healthz; all were explained after {seconds:.0f} s, in {memory:.0f} MiB more"
    yield Result(f"{work}: longest stall", longest.value * 1e3, 250, "ms", detail)
    yield Result(f"{work}: largest status", max(map(len, map(orjson.dumps, statuses))) / 1024, 32, "KiB")
    missed = max(abs(total - count) for count in counts)
    yield Result(f"{work}: uncounted", missed, 0, "claims", "in the totals, by class, or in the metric")
    detail = f"over the {series} series with {_EACH} stuck claims in one tenant"
    yield Result(f"{work}: more series", more_series, 0, "series", detail)


def _make_stuck(fleet, tenants, expected):
    for tenant in tenants:
        names = (fleet.offered[0] if n % 2 else f"{tenant.name}-{n}-{'x' * 200}" for n in range(_EACH))
        tenant.preload_each(CLAIMS, (claim(f"stuck-{n}", storageClassName=c) for n, c in enumerate(names)))
    deadline = time.monotonic() + 600
    while fleet.daemon.metric(_METRIC) < expected and time.monotonic() < deadline:
        time.sleep(2)
    fleet.settle()


def _series(daemon):
    """Of the metrics whose labels could hold a tenant's words."""
    lines = daemon.get("/metrics")[1].splitlines()
    return sum(not line.startswith("#") and "class=" in line for line in lines)
