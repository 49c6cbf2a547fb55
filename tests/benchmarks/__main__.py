"""Measures the daemon, and prints each figure beside its target. Super is always a real apiserver."""

import argparse
import contextlib
import dataclasses
import os
import platform
import tempfile
import time
from pathlib import Path

from syncer.sandbox import binaries
from syncer.sandbox.planes import ControlPlanes
from tests.benchmarks import enforcement, hostile, real, relabelling, simulated, stuck, versus
from tests.benchmarks.measure import QUICK, SMALL, Sizes
from tests.support.cluster import Cluster
from tests.support.releases import LAST_0_1, Commit

REAL = [real.one, real.burst, real.frozen]
# In this order: the rows from `scale` on share one fleet, and those after `restart` add classes to it.
SIMULATED = [
    enforcement.forbidden,
    versus.versus,
    versus.distant,
    simulated.claims,
    stuck.stuck,
    hostile.hostile,
    relabelling.relabelling,
    simulated.scale,
    simulated.idle,
    simulated.restart,
    simulated.fanout,
    simulated.admission,
    simulated.hung,
]
NAMES = [row.__name__ for row in (*REAL, *SIMULATED)]
QUICK_ROWS = ["one", "versus"]
_LINE = "{:<10} {:<10} {:<56} {:>18} {:>8}  {}"


def parse():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: all of {', '.join(NAMES)}")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--quick", action="store_true", help=f"under ten minutes: {' and '.join(QUICK_ROWS)}")
    size.add_argument("--small", action="store_true", help="a check of the rows, at sizes that judge nothing")
    parser.add_argument("--against", default=LAST_0_1, metavar="COMMIT", help="default: %(default)s")
    parser.add_argument("--without-status", action="store_true", help="leave out the TenantStatus CRD")
    parser.add_argument("--plot", metavar="FILE", type=Path, help="draw memory and CPU against tenants")
    parser.add_argument("--idle-seconds", type=int, metavar="N", help=f"default: {Sizes.idle_seconds}")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in NAMES]:
        parser.error(f"no row is named {unknown[0]}; choose from {', '.join(NAMES)}")
    rows = options.rows or (QUICK_ROWS if options.quick else NAMES)
    options.rows = {*rows, *(["scale", "idle"] if options.plot else [])}
    return options


def report(rows, fleet, tenants, judged):
    for row in rows:
        for result in row(fleet):
            verdict = ("met" if result.value <= result.target else "MISSED") if judged else "-"
            value = f"{result.value:.{2 if 0 < result.value < 20 else 0}f} {result.unit}"
            print(_LINE.format(row.__name__, tenants, result.work, value, f"{result.target:g}", verdict))
            print(f"{'':<24}{result.detail}", flush=True)


def main():
    options, began = parse(), time.monotonic()
    if options.plot:
        from tests.benchmarks.plot import draw  # now, so that a missing extra does not waste a run
    sizes = SMALL if options.small else QUICK if options.quick else Sizes()
    sizes = dataclasses.replace(sizes, idle_seconds=options.idle_seconds or sizes.idle_seconds)
    print(
        f"{os.cpu_count()} cores ({platform.machine()}), load {os.getloadavg()[0]:.1f}, "
        f"Python {platform.python_version()}, Kubernetes {binaries.KUBERNETES}\n"
    )
    print(_LINE.format("Row", "Tenants", "Work", "Measured", "At most", ""), flush=True)
    with (
        tempfile.TemporaryDirectory(prefix="class-syncer-bench-") as folder,
        ControlPlanes(Path(folder)) as planes,
        contextlib.closing(Cluster(*planes.start("super"))) as sup,
    ):
        yardstick = Commit(options.against, Path(folder))
        if rows := [row for row in REAL if row.__name__ in options.rows]:
            with real.RealFleet(planes, sup, sizes) as fleet:
                report(rows, fleet.start(), "real", not options.small)
        with simulated.Fleets(
            sup,
            Path(folder),
            sizes,
            yardstick,
            plotting=bool(options.plot),
            with_statuses=not options.without_status,
        ) as fleets:
            rows = [row for row in SIMULATED if row.__name__ in options.rows]
            report(rows, fleets, "simulated", not options.small)
    if options.plot:
        draw(fleets.points, options.plot)
    print(f"\nThe run took {time.monotonic() - began:.0f} s.")


if __name__ == "__main__":
    main()
