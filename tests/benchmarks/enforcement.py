"""The row on `claims: enforce`: a burst of forbidden claims through a real apiserver."""

import contextlib
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from syncer.runtime.timings import WEBHOOK_TIMEOUT
from tests.benchmarks.measure import Result, cpu_seconds
from tests.cluster import platforms
from tests.cluster.enforcement import enforcing, is_refused
from tests.support.cluster import Cluster
from tests.support.daemon import Daemon
from tests.support.objects import CLASSES, NAMESPACE, NAMESPACES, WEBHOOKS, claim, published
from tests.support.waiting import eventually

_CLAIMS, _AT_ONCE = 400, 100
_IN_SUPER = f"{NAMESPACES}/{platforms.HOME}/persistentvolumeclaims"
_OF_RED = {"k3k.io/clusterName": "red"}


def forbidden(fleets):
    """It needs only super: the check reads no tenant."""
    sup = fleets.sup
    sup.namespace(NAMESPACE)
    with contextlib.ExitStack() as stack:
        sup.create(CLASSES, published("forbidden"))
        stack.callback(sup.delete, CLASSES, "forbidden")
        stack.callback(platforms.k3k(sup, "red", {}).remove)
        stack.callback(sup.call, "DELETE", f"{WEBHOOKS}/class-syncer-claims")
        policy = {"classSelector": {"matchLabels": {"tier": "basic"}}, "claims": "enforce"}
        folder = sup.plane.folder / "enforcing"
        daemon = Daemon(folder, sup.config(), admission=True, sources=["k3k"], policies=[policy])
        stack.callback(daemon.kill)
        enforcing(daemon.ready())
        eventually(lambda: is_refused(sup, "k3k", "red", "forbidden"))
        before = cpu_seconds(daemon.pid)
        answers = burst(sup)
        cpu = (cpu_seconds(daemon.pid) - before) / _CLAIMS
    seconds = sorted(each for _, each in answers)
    cost = f"the daemon spent {cpu * 1e3:.1f} ms of CPU on each"
    work = f"{_CLAIMS} forbidden claims, {_AT_ONCE} at a time"
    yield Result(f"{work}: admitted", sum(code != 403 for code, _ in answers), 0, "claims", cost)
    median, load = seconds[len(seconds) // 2] * 1e3, os.getloadavg()[0]
    detail = f"the whole create, as the client sees it; median {median:.0f} ms, at a load of {load:.1f}"
    yield Result(
        f"{work}: p99", seconds[len(seconds) * 99 // 100] * 1e3, WEBHOOK_TIMEOUT / 2 * 1e3, "ms", detail
    )


def burst(sup):
    """The status of each create, and its seconds."""
    together = threading.Barrier(_AT_ONCE, timeout=120)

    def send(first):
        answers = []
        with contextlib.closing(Cluster(sup.plane)) as client:
            client.must("GET", "/version")  # its own TLS handshake is not the webhook's time
            together.wait()
            for number in range(first, _CLAIMS, _AT_ONCE):
                body = claim(f"forbidden-{number}", {}, _OF_RED, storageClassName="forbidden")
                began = time.monotonic()
                answers.append((client.call("POST", _IN_SUPER, body)[0], time.monotonic() - began))
        return answers

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return [answer for answers in pool.map(send, range(_AT_ONCE)) for answer in answers]
