"""What relabelling one tenant costs in a fleet where every tenant has an exception."""

from tests.benchmarks.measure import cpu_seconds, ratio, wait_until_calm
from tests.cluster import platforms


def relabelling(fleets):
    exceptions = []  # each daemon starts with what this list holds by then
    with fleets.new(fleets.sizes.tenants, exceptions=exceptions) as fleet:
        without = _cpu_of_relabellings(fleet.start(), fleets.sizes.samples)
        exceptions += [
            {"tenants": [f"{fleet.name}/{tenant.name}"], "keep": {"names": [f"local-{tenant.name}"]}}
            for tenant in fleet.tenants
        ]
        measured = _cpu_of_relabellings(fleet.first_sync(), fleets.sizes.samples)
    yield ratio(f"CPU for a relabelling, with {len(exceptions):,} exceptions", 1.5, measured, without, "none")


def _cpu_of_relabellings(fleet, samples):
    clusters, pid = platforms.VIRTUALCLUSTERS.replace(platforms.HOME, fleet.name), fleet.daemon.pid
    costs = []
    for number, tenant in enumerate(fleet.tenants[:samples]):
        before = cpu_seconds(pid)
        fleet.sup.patch(clusters, tenant.name, {"metadata": {"labels": {"sample": f"{pid}-{number}"}}})
        wait_until_calm(pid)
        costs.append(cpu_seconds(pid) - before)
    return costs
