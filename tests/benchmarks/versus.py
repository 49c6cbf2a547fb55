"""Today's daemon against another commit. Each has the same fleet in turn, emptied in between."""

import time
from statistics import median

from tests.benchmarks.measure import Result, cpu_seconds, peak_memory_mib
from tests.support.daemon import SYNCER

_ROUND_TRIP = 0.1


def _compare(fleets, measure, rows):
    """`measure(fleet, program)` returns a figure and a remark for each row of (work, unit, target)."""
    with fleets.new(fleets.sizes.tenants) as fleet:
        fleet.prepare()
        theirs, ours = (list(measure(fleet, each)) for each in (fleets.yardstick.command, SYNCER))
    for (work, unit, target), (new, remark), (old, their_remark) in zip(rows, ours, theirs, strict=True):
        detail = f"{new:.3g} {unit} ({remark}) against {old:.3g} ({their_remark})"
        yield Result(work, new / old, target, f"x {fleets.yardstick.name[:7]}", detail)


def _first_sync(fleet, program):
    fleet.first_sync(program)
    remark = f"all synced at {fleet.first_sync_seconds:.0f} s, {fleet.first_sync_cpu:.0f} s of CPU"
    return fleet.last_copy_seconds, remark


def _fan_outs(fleet, sizes):
    """Medians of the CPU, the delay and the writes. Each fan-out follows a rest, as most do."""
    samples = []
    for _ in range(sizes.rounds):
        rested = time.monotonic() + sizes.rest_seconds
        writes, cpu = fleet.writes(), cpu_seconds(fleet.daemon.pid)
        delay = fleet.fan_out(fleet.tenants)
        fleet.settle()
        samples.append((cpu_seconds(fleet.daemon.pid) - cpu, delay, fleet.writes() - writes))
        time.sleep(max(rested + delay - time.monotonic(), 0))
    return map(median, zip(*samples, strict=True))


def versus(fleets):
    sizes = fleets.sizes

    def measure(fleet, program):
        yield _first_sync(fleet, program)
        memory, cpu = fleet.rest(sizes.idle_seconds)
        yield memory, f"{peak_memory_mib(fleet.daemon.pid):.0f} at the peak"
        yield cpu, f"over {sizes.idle_seconds} s"
        cpu, delay, writes = _fan_outs(fleet, sizes)
        yield cpu, f"{writes:,.0f} writes, the last copy after {delay:.1f} s"

    rows = [
        (f"{sizes.classes} classes into {sizes.tenants:,} empty tenants", "s", 1),
        ("Memory at rest", "MiB", 0.85),
        ("CPU at rest", "% of a core", 1),
        ("CPU for one class to all", "s", 0.75),
    ]
    yield from _compare(fleets, measure, rows)


def distant(fleets):
    sizes = fleets.sizes

    def measure(fleet, program):
        fleet.simulator.delay(_ROUND_TRIP)
        yield _first_sync(fleet, program)
        time.sleep(sizes.rest_seconds)
        cpu, delay, _ = _fan_outs(fleet, sizes)
        yield delay, f"{cpu:.1f} s of CPU"

    at = f"at {_ROUND_TRIP * 1e3:.0f} ms of round trip"
    yield from _compare(fleets, measure, [(f"A first sync {at}", "s", 1), (f"One class to all {at}", "s", 1)])
