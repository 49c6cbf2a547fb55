"""A Lease is not a fence: a daemon with an old view may write beside one with a new view."""

import math
import random
import signal
import time
from collections import defaultdict

import pytest
import yaml

from tests.cluster.helpers import come_to_rest, has_classes, watch_history
from tests.faults import injections as faults
from tests.faults.settling import recovered, stopped
from tests.support.objects import CLASSES, CONFIG_MAPS, local_storage
from tests.support.waiting import eventually


def edit(number):
    return {"mountOptions": [f"edit={number}"]}


def edit_in(config_map):
    """The name of the saved class, and which edit of it this is."""
    manifest = yaml.safe_load(config_map["data"]["manifest.yaml"])
    return manifest["metadata"]["name"], int(manifest["mountOptions"][0].removeprefix("edit="))


class Manifests:
    """Every content that each saved manifest has had."""

    def __init__(self, tenant):
        self._tenant, self._edits = tenant, defaultdict(list)
        self._version = tenant.must("GET", CONFIG_MAPS)["metadata"]["resourceVersion"]

    def catch_up(self):
        for change, item in watch_history(self._tenant, CONFIG_MAPS, self._version):
            assert change != "ERROR", item
            self._version = item["metadata"]["resourceVersion"]
            if "manifest.yaml" in item.get("data", {}):
                self._edits[item["metadata"]["name"]].append(edit_in(item)[1])

    def went_back(self):
        self.catch_up()
        assert self._edits
        return {name: edits for name, edits in self._edits.items() if edits != sorted(edits)}


@pytest.mark.parametrize("watch", ["silent", pytest.param("late", marks=pytest.mark.soak)])
def test_a_daemon_that_wakes_up_puts_no_old_content_over_a_manifest(sup, tenant, start, behind_proxy, watch):
    proxy, manifests, names = behind_proxy(tenant), Manifests(tenant), [f"own-{n}" for n in range(5)]
    for name in names:
        tenant.create(CLASSES, local_storage(name, **edit(0)))
    sup.register(proxy.config(), "red")
    # However slow the machine, the first daemon removes nothing.
    proxy.inject(faults.status(503), lambda exchange: exchange.method == "DELETE", math.inf)
    first = start(gracePeriod="2s")
    eventually(lambda: len(tenant.events("RemovalScheduled")) == 5 and proxy.watching("storageclasses"))
    with stopped(first.process):
        if watch == "silent":
            proxy.silence_watches()
        for name in names:
            tenant.patch(CLASSES, name, edit(1))
        proxy.heal()
        start(gracePeriod="2s")
        has_classes(tenant)
        eventually(lambda: len(tenant.events("Removed")) == 5)
    come_to_rest(tenant)
    assert manifests.went_back() == {}
    for name in names:
        assert recovered(tenant, "Removed", name)["mountOptions"] == ["edit=1"]


@pytest.mark.parametrize(
    ("seed", "steps"), [(0, 60), *(pytest.param(seed, 200, marks=pytest.mark.soak) for seed in range(1, 9))]
)
def test_views_of_different_ages_lose_no_edit(sup, tenant, start, behind_proxy, seed, steps):
    """A seed fixes the steps, though not how they interleave with the daemons."""
    proxy, manifests, chance = behind_proxy(tenant), Manifests(tenant), random.Random(seed)
    sup.register(proxy.config(), "red")
    daemons = [start().wait_for("synced") for _ in range(2)]
    latest = {}  # the last edit of each class that the apiserver took

    def create(number, _):
        tenant.must("POST", CLASSES, local_storage(f"own-{number}", **edit(number)))
        latest[f"own-{number}"] = number

    def change(number, _):
        for name in list(latest)[-3:]:
            if tenant.call("PATCH", f"{CLASSES}/{name}", edit(number))[0] == 200:
                latest[name] = number

    def lag(_, daemon):
        """This daemon sees all that has happened so far, and then nothing until the other takes its turn."""
        wake()
        proxy.release_watches()
        time.sleep(0.1)
        ports = {each[0] for each in daemon.descriptors() if isinstance(each, tuple)}
        proxy.hold_watches(lambda watch: watch.client_port in ports)

    def freeze(_, daemon):
        wake()
        daemon.process.popen.send_signal(signal.SIGSTOP)

    def wake(*_):
        for daemon in daemons:
            daemon.process.popen.send_signal(signal.SIGCONT)

    weights = {create: 5, change: 6, lag: 2, freeze: 0.5, wake: 1}
    for number in range(steps):
        [action] = chance.choices(list(weights), list(weights.values()))
        which = chance.randrange(2)
        print(action.__name__, number, which)
        action(number, daemons[which])
        time.sleep(chance.choice([0, 0.02, 0.1, 0.4]))
        if number % 100 == 99:
            manifests.catch_up()  # before the apiserver forgets
    wake()
    come_to_rest(tenant)  # what the old views lead to, before they are refreshed
    proxy.release_watches()
    eventually(lambda: not tenant.classes(), 120)
    come_to_rest(tenant)
    assert manifests.went_back() == {}
    assert latest.items() - {edit_in(each) for each in tenant.saved()} == set()
