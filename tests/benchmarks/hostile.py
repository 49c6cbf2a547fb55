"""One simulated tenant does its worst below the documented limits, beside a few healthy ones."""

import base64
import contextlib
import http.client
import itertools
import ssl
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import orjson

from tests.benchmarks.measure import Result, peak_memory_mib, probing
from tests.simulated.admission import review
from tests.support.objects import CLASSES, DEFAULT, NAMESPACES, WEBHOOKS, claim, forged_copy, local_storage

_HEALTHY = 3
_ROOM = 150  # of the classes that a tenant may have: for its copies, and for the large ones
_OPTIONS = ["ab"] * 300_000
_LABELS = {f"k{number}": "" for number in range(65_000)}  # with managedFields, most of an object's limits
_HUGE = [f"huge-{number}" for number in range(8)]
_LABELLED = [f"labelled-{number}" for number in range(4)]
_FORGED = [f"forged-{number}" for number in range(36)]
_FLOODERS = 4
_PATIENCE = 120


def hostile(fleets):
    # The daemon saves a tenant's classes in one mode, and weighs and suggests them in the other.
    for mode in ("enforce", "allow"):
        with fleets.new(_HEALTHY, None, "--leader-elect", mode=mode) as fleet:
            yield from _measure(fleet.start(), fleets.sizes, f"A hostile tenant, {mode}")


def _measure(fleet, sizes, work):
    daemon, tenant = fleet.daemon, fleet.simulator.tenant("hostile")
    _fill(tenant, sizes)
    updater = fleet.simulator.tenant("hostile")  # a connection for another thread
    done, answers, lags, leading, waits = threading.Event(), Counter(), [], [], []
    with probing(daemon.port) as longest, ThreadPoolExecutor(_FLOODERS + 1) as threads:
        fleet.register(tenant)
        began, busy, end = time.monotonic(), [], None
        try:
            while time.monotonic() < (end or began + _PATIENCE):
                if not busy and (found := tenant.get(WEBHOOKS, "class-syncer")):
                    target = found["webhooks"][0]["clientConfig"]
                    busy = [threads.submit(_flood, target, done) for _ in range(_FLOODERS)]
                    busy.append(threads.submit(_update, updater, fleet.offered, done))
                if (
                    busy
                    and not end
                    and all(map(tenant.watches, ("storageclasses", "persistentvolumeclaims")))
                ):
                    end = time.monotonic() + sizes.hostile_seconds
                lags.append(daemon.metric("syncer_event_loop_lag_seconds"))
                leading.append(daemon.leads())
                if len(lags) % 5 == 0:
                    waits.append(_wait_of_the_healthy(fleet))
                time.sleep(1)
        finally:
            done.set()
        for task in busy:
            answers += task.result()
    states = [each.labels["state"] for each in daemon.samples("syncer_tenants") if each.value]
    served = "all its objects were read" if end else f"ITS OBJECTS WERE NOT READ IN {_PATIENCE} s"
    detail = (
        f"by /healthz; {max(lags) * 1e3:.0f} ms by its own metric; {served}; "
        f"tenants are {' and '.join(states)}; {len(tenant.writes()):,} writes to it; "
        f"a class reached the others in at most {max(waits, default=0):.2f} s"
    )
    yield Result(f"{work}: longest stand-still", longest.value * 1e3, 250, "ms", detail)
    # A term that is lost and won back between two scrapes shows only in the log.
    lapses = sum(before and not after for before, after in itertools.pairwise([True, *leading]))
    lost = max(lapses, daemon.text().count("stopped leading"))
    yield Result(f"{work}: Lease", lost, 0, "terms lost", f"in {time.monotonic() - began:.0f} s")
    detail = ", ".join(f"{count:,} {what}" for what, count in sorted(answers.items()))
    yield Result(f"{work}: peak memory", peak_memory_mib(daemon.pid), 768, "MiB", detail)


def _wait_of_the_healthy(fleet):
    began = time.monotonic()
    with contextlib.suppress(AssertionError):  # it never arrived, and the wait says so
        fleet.fan_out(fleet.tenants)
    return time.monotonic() - began


def _fill(tenant, sizes):
    names = [f"{'aab' * 82}{number:04}" for number in range(sizes.own_classes - _ROOM)]
    tenant.preload(CLASSES, local_storage(annotations=DEFAULT), names[::2])
    tenant.preload(CLASSES, local_storage(), names[1::2])
    tenant.preload(CLASSES, local_storage(mountOptions=_OPTIONS), _HUGE)
    tenant.preload(CLASSES, local_storage(labels=_LABELS), _LABELLED)
    for name in _FORGED:
        tenant.preload(CLASSES, forged_copy(name, mountOptions=_OPTIONS), [name])
    for team in range(sizes.claims // 1000):
        claims = (claim(f"data-{n}", storageClassName=f"{'a' * 190}{team:02}{n:03}") for n in range(1000))
        tenant.preload_each(f"{NAMESPACES}/team-{team}/persistentvolumeclaims", claims)


def _update(tenant, copies, done):
    """Keeps changing the large objects, and two copies: one below the limit on labels, and one past it."""
    below, past = dict(itertools.islice(_LABELS.items(), 9_900)), _LABELS
    growth = {copies[0]: below, copies[1]: past}
    answers = Counter()
    for turn, name in enumerate(itertools.cycle([*growth, *_HUGE, *_LABELLED, *_FORGED[:4]])):
        if done.wait(0.05):
            break
        labels = {**growth.get(name, {}), "turn": str(turn)}
        status, _ = tenant.call("PATCH", f"{CLASSES}/{name}", {"metadata": {"labels": labels}})
        answers["updates"] += status == 200
    return answers


def _questions():
    keys = {f"k{number}": "" for number in range(99_000)}
    asked = [
        ("CREATE", "storageclasses", local_storage(mountOptions=_OPTIONS * 5), None),  # past the limit
        ("CREATE", "storageclasses", local_storage(allowedTopologies=[{}] * 99_000), None),
        ("CREATE", "storageclasses", local_storage(parameters=keys, mountOptions=_OPTIONS), None),
        (
            "UPDATE",
            "storageclasses",
            local_storage(labels=keys),
            forged_copy("local-storage", mountOptions=_OPTIONS),
        ),
        ("CREATE", "persistentvolumeclaims", claim("data", storageClassName="a" * 199), None),
        ("CREATE", "persistentvolumeclaims", claim("data", storageClassName="a" * 2**22), None),
    ]
    return [orjson.dumps(review(*question, dry_run=False)) for question in asked]


def _flood(target, done):
    """Bursts with rests between, in which the tenant's allowance fills: a refused request costs little."""
    url, answers = urlsplit(target["url"]), Counter()
    trust = ssl.create_default_context(cadata=base64.b64decode(target["caBundle"]).decode())
    for body in itertools.cycle(_questions()):
        with contextlib.closing(
            http.client.HTTPSConnection(url.netloc, context=trust, timeout=10)
        ) as webhook:
            try:
                webhook.request("POST", url.path, body, {"Content-Type": "application/json"})
                status = webhook.getresponse().status
            except (OSError, http.client.HTTPException):  # refused during the upload, or no answer
                status = "nothing"
        answers[f"reviews answered with {status}"] += 1
        if done.wait(0 if status == 200 else 2):
            break
    return answers
