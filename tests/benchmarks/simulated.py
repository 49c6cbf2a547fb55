"""The rows on simulated tenants. Admission is on, and each tenant has a few bound claims."""

import asyncio
import contextlib
import functools
import time
from statistics import mean, median, quantiles

import uvloop

from syncer.runtime.timings import LIVE_READ_PATIENCE
from tests.benchmarks.bare import cpu_of_a_bare_write
from tests.benchmarks.fleet import Fleet
from tests.benchmarks.measure import Result, cpu_seconds, memory_mib, peak_memory_mib, ratio
from tests.simulated.admission import Caller, matches, review
from tests.simulated.kinds import with_defaults
from tests.simulated.simulator import bound_claim
from tests.support.objects import NAMESPACES, WEBHOOKS, local_storage

_REVIEWS_PER_SECOND = 100


class Fleets(contextlib.ExitStack):
    """Holds the large fleet that rows share, and the points for the plot."""

    def __init__(self, sup, folder, sizes, yardstick, *, plotting, with_statuses):
        super().__init__()
        self.sup, self._folder, self.sizes, self.plotting = sup, folder, sizes, plotting
        self.yardstick, self.points, self._with_statuses = yardstick, [], with_statuses

    def new(self, size, classes=None, *flags, **settings):
        fleet = Fleet(self.sup, self._folder, size, classes or self.sizes.classes, *flags, **settings)
        fleet.has_statuses = self._with_statuses
        return fleet

    @functools.cached_property
    def large(self):
        return self.enter_context(self.new(self.sizes.tenants)).start()


def claims(fleets):
    count = fleets.sizes.claims
    with fleets.new(3) as fleet:
        pid, heavy = fleet.start().daemon.pid, fleet.simulator.tenant("heavy")
        for team in range(count // 1000):
            path = f"{NAMESPACES}/team-{team}/persistentvolumeclaims"
            heavy.preload(path, bound_claim(fleet.offered[0]), (f"data-postgres-{n}" for n in range(1000)))
        before, waits = memory_mib(pid), []
        fleet.register(heavy)
        deadline = time.monotonic() + 120
        while not heavy.watches("persistentvolumeclaims"):
            assert time.monotonic() < deadline, "the daemon did not finish listing the claims"
            waits.append(fleet.fan_out(fleet.tenants))
        # It may look through the claims after it has listed them.
        waits += [fleet.fan_out(fleet.tenants) for _ in range(20)]
        fleet.settle()
        peak, kept = peak_memory_mib(pid) - before, memory_mib(pid) - before
    yield Result(f"{count:,} claims in one tenant", peak, 60, "MiB", f"at the peak; {kept:.0f} MiB after")
    detail = (
        f"the longest of {len(waits)} classes published back to back; median {median(waits) * 1e3:.0f} ms"
    )
    yield Result("Other tenants during that first list", max(waits) * 1e3, 250, "ms", detail)


def scale(fleets):
    tenants, classes = fleets.sizes.tenants // 10, fleets.sizes.classes

    def measured(*size):
        with fleets.new(*size) as fleet:
            fleet.start()
            if fleets.plotting and fleet.classes == classes:
                fleets.points.append((fleet.size, *fleet.rest(fleets.sizes.idle_seconds // 10)))
            return fleet

    empty, usual, many_classes = measured(0), measured(tenants), measured(tenants, classes * 10)
    for step, tenfold in (
        (f"{classes} to {classes * 10} classes", many_classes),
        (f"{tenants} to {tenants * 10:,} tenants", fleets.large),
    ):
        for what, field, unit in (
            ("first sync", "first_sync_seconds", "s"),
            ("memory", "settled_mib", "MiB"),
        ):
            fixed, before, after = (getattr(fleet, field) for fleet in (empty, usual, tenfold))
            detail = f"{before:.1f} to {after:.1f} {unit}, of which {fixed:.1f} with no tenants"
            yield Result(f"{step}: {what}", (after - fixed) / (before - fixed), 10, "x", detail)


def idle(fleets):
    large, seconds = fleets.large, fleets.sizes.idle_seconds
    requests, statuses = large.simulator.counts()["requests"], large.status_writes()
    memory, cpu = large.rest(seconds)
    fleets.points.append((large.size, memory, cpu))
    rate = (large.simulator.counts()["requests"] - requests) / seconds
    work = f"{large.size:,} idle tenants, {large.classes} classes"
    yield Result(
        f"{work}: memory", memory, 450, "MiB", f"{peak_memory_mib(large.daemon.pid):.0f} at the peak"
    )
    yield Result(
        f"{work}: CPU", cpu, 4.7, "% of a core", f"over {seconds} s, at {rate:.1f} requests a second"
    )
    yield Result(f"{work}: status writes", large.status_writes() - statuses, 0, "writes")


def restart(fleets):
    fleet = fleets.large
    before = fleet.writes()
    seconds = fleet.restart()
    fleet.settle()
    work = f"Restart with {fleet.size:,} converged tenants"
    yield Result(f"{work}: all synced", seconds, 30, "s", "from the start of the process")
    yield Result(f"{work}: writes", fleet.writes() - before, 0, "writes", "dry runs aside")


def _spaced(fleets, work):
    """Yields a wording and what `work` returned, for fan-outs that meet a warm webhook, then a cold one."""
    fleet, sizes = fleets.large, fleets.sizes
    fleet.fan_out(fleet.tenants)
    fleet.settle()
    for spacing, rest in (("back to back", 0), ("after a rest", sizes.rest_seconds)):
        samples = []
        for _ in range(sizes.rounds):
            time.sleep(rest)
            samples.append(work(fleet))
        yield spacing, samples


def fanout(fleets):
    def measured(fleet):
        writes, cpu = fleet.writes(), cpu_seconds(fleet.daemon.pid)
        delay = fleet.fan_out(fleet.tenants)
        fleet.settle()
        return cpu_seconds(fleet.daemon.pid) - cpu, fleet.writes() - writes, delay

    bare = uvloop.run(cpu_of_a_bare_write(fleets.large.tenants))
    for spacing, samples in _spaced(fleets, measured):
        seconds, writes, delay = map(mean, zip(*samples, strict=True))
        cpu = seconds / writes
        detail = (
            f"{cpu / bare:.1f} times a bare aiohttp POST ({bare * 1e3:.2f} ms); {writes:,.0f} writes; "
            f"the last tenant had the class after {delay:.2f} s"
        )
        yield Result(f"CPU in a fan-out, {spacing}", cpu * 1e3, 0.6, "ms a write", detail)


def admission(fleets):
    def measured(fleet):
        waits = uvloop.run(_reviews_during_fan_out(fleet))
        fleet.settle(with_statuses=False)
        return waits

    for spacing, samples in _spaced(fleets, measured):
        waits = [wait * 1e3 for sample in samples for wait in sample]
        detail = f"{len(waits)} refusals; median {median(waits):.1f} ms, longest {max(waits):.0f} ms"
        late = sum(wait > LIVE_READ_PATIENCE * 1e3 for wait in waits)
        detail += f"; {late} too late to be sure of a refusal"
        p99 = quantiles(waits, n=100, method="inclusive")[98]
        yield Result(f"Admission p99 in a fan-out, {spacing}", p99, 100, "ms", detail)


async def _reviews_during_fan_out(fleet):
    """Asked from here, since the simulator is busy; and on a schedule, so that a stall delays many."""
    hooks = fleet.tenants[0].get(WEBHOOKS, "class-syncer")["webhooks"]
    hook = next(hook for hook in hooks if matches(hook, "CREATE", "storageclasses"))
    made, caller = with_defaults("storageclasses", local_storage()), Caller()

    async def ask():
        began = time.monotonic()
        with contextlib.suppress(TimeoutError):  # it counts with the whole wait
            answer = await caller.post(hook, review("CREATE", "storageclasses", made, None, dry_run=True))
            assert not answer["allowed"] or time.monotonic() - began > LIVE_READ_PATIENCE
        return time.monotonic() - began

    async with caller.session:
        await ask()  # opens the connection
        asked = []
        spreading = asyncio.create_task(asyncio.to_thread(fleet.fan_out, fleet.tenants))
        while not spreading.done() or len(asked) < 2:
            asked.append(asyncio.create_task(ask()))
            await asyncio.sleep(1 / _REVIEWS_PER_SECOND)
        await spreading
        return await asyncio.gather(*asked)


def hung(fleets):
    fleet = fleets.large
    in_turn = sorted(fleet.tenants, key=lambda tenant: tenant.name)
    scattered, first = in_turn[::10], in_turn[: fleet.size // 10]
    rounds, burst = fleets.sizes.rounds, fleets.sizes.fleet_burst
    for work, classes, layout, victims, samples in (
        ("One class", 1, "scattered", scattered, rounds + 2),  # a ratio of two short times needs more of them
        ("One class", 1, "all first", first, rounds + 2),
        (f"A burst of {burst}", burst, "all first", first, rounds),
    ):
        healthy = [tenant for tenant in fleet.tenants if tenant not in victims]
        usual, beside_hung = [], []
        for _ in range(samples):
            usual.append(fleet.fan_out(healthy, classes))
            fleet.settle(with_statuses=False)
            # Afresh each time: a tenant that is already waiting for an answer asks for no turn.
            fleet.simulator.hang(victims)
            beside_hung.append(fleet.fan_out(healthy, classes))
            fleet.simulator.wake()
            fleet.settle(with_statuses=False)
        beside = f"with {len(victims)} of {fleet.size:,} hung, {layout}"
        yield ratio(f"{work}, {beside}", 1.2, beside_hung, usual, "usual")
