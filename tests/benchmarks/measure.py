"""Sizes, results, and what a process costs."""

import contextlib
import ctypes
import http.client
import multiprocessing
import re
import select
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from tests.support.waiting import eventually


@dataclass(frozen=True)
class Sizes:
    real_tenants: int = 8
    samples: int = 30
    burst_samples: int = 10  # a burst is long enough to vary less
    rounds: int = 3  # of fan-outs
    burst: int = 50
    tenants: int = 1000
    fleet_burst: int = 10  # smaller: one process holds every tenant's copies and Events
    classes: int = 10
    claims: int = 50_000
    own_classes: int = 5000  # in the hostile tenant
    hostile_seconds: int = 60
    idle_seconds: int = 600  # a shorter window would miss a large fleet's resyncs
    rest_seconds: int = 22  # until the webhook has closed the tenants' connections


QUICK = Sizes(rounds=1, idle_seconds=75)  # every tenant renews its watch of classes once
SMALL = Sizes(
    real_tenants=2,
    samples=3,
    burst_samples=3,
    rounds=1,
    burst=10,
    tenants=50,
    claims=5000,
    own_classes=500,
    hostile_seconds=8,
    idle_seconds=5,
    rest_seconds=1,
)


@dataclass(frozen=True)
class Result:
    work: str
    value: float
    target: float  # an upper bound
    unit: str
    detail: str = ""


def ratio(work, target, measured, baseline, baseline_name):
    ours, theirs = median(measured), median(baseline)
    detail = f"{ours * 1e3:.1f} ms against {theirs * 1e3:.1f} ms, medians of {len(measured)}"
    return Result(work, ours / theirs, target, f"x {baseline_name}", detail)


def cpu_seconds(pid):
    """From the process's CPU clock: /proc counts in steps of 10 ms."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise ProcessLookupError(pid)
    return time.clock_gettime(clock.value)


def _status_mib(pid, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def memory_mib(pid):
    return _status_mib(pid, "VmRSS")


def peak_memory_mib(pid):
    return _status_mib(pid, "VmHWM")


def wait_until_calm(*pids):
    """Until these processes together use under a tenth of a core."""

    def calm():
        before = sum(map(cpu_seconds, pids))
        time.sleep(0.1)
        return sum(map(cpu_seconds, pids)) - before < 0.01

    eventually(calm, 120)


@contextlib.contextmanager
def probing(port):
    """Yields the longest wait for /healthz. A process of its own asks, so that our threads add nothing."""
    processes = multiprocessing.get_context("spawn")
    longest, started = processes.RawValue("d", 0.0), processes.Event()
    prober = processes.Process(target=_probe, args=(port, longest, started), daemon=True)
    prober.start()
    try:
        assert started.wait(60), "the prober did not start"
        yield longest
        assert prober.is_alive(), "the daemon stopped answering"
    finally:
        prober.kill()
        prober.join()


def _probe(port, longest, started):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    while True:
        began = time.monotonic()
        connection.request("GET", "/healthz")
        started.set()
        while not select.select([connection.sock], [], [], 0.01)[0]:  # counts a stall that never ends, too
            longest.value = max(longest.value, time.monotonic() - began)
        connection.getresponse().read()
        longest.value = max(longest.value, time.monotonic() - began)
        time.sleep(0.01)
