"""Random changes and faults. A seed fixes the steps, though not how they interleave with the daemon."""

import functools
import itertools
import random
import time

import pytest

from tests.faults import injections as faults
from tests.faults.history import History
from tests.faults.settling import labelled, mirrors, relaunch, wait_until_quiet, was_saved_and_announced
from tests.support.objects import CLASSES, DEFAULT, PUBLIC, published, storage_class
from tests.support.waiting import eventually

NAMES = [f"class-{letter}" for letter in "abcdef"]
KEPT = "kept"  # always offered, so that no withdrawal is held
OWN = "tenant.example.com"
WRITE_FAULTS = [
    faults.lost_reply,
    faults.error_after_the_write,
    faults.status(500),
    faults.status(429, {"Retry-After": "1"}),
]
GATEWAY_ANSWERS = list(faults.GATEWAY_ANSWERS.values())
# Small, past what a cache should hold, and past what is saved as YAML.
MOUNT_OPTIONS = [0, 0, 3000, 40_000]
READ_FAULTS = [
    (faults.half_a_body, faults.class_list),
    (faults.status(503), faults.class_list),
    (faults.watch_expired, faults.class_watch),
    (faults.truncated_line, faults.class_watch),
]


class Chaos:
    """Each step draws the same numbers whatever state it finds, and may be refused by that state."""

    def __init__(self, seed, daemons, proxies):
        self.random, self.daemons, self.proxies = random.Random(seed), daemons, proxies
        self.sup, *self.tenants = (proxy.cluster for proxy in proxies)
        self.made = {}  # the mark of each class that a tenant made and did not itself delete
        self._marks = (f"mark-{number:04}" for number in itertools.count())
        self._undone = set()

    def weights(self):
        return {
            self.publish: 5,
            self.unpublish: 1,
            self.change: 2,
            self.move_default: 4,
            self.tenant_creates: 3,
            self.tenant_edits: 1,
            self.tenant_deletes: 1,
            self.break_writes: 3,
            self.break_reads: 1,
            self.gateway_answers: 2,
            self.hold_watches: 1,
            self.release_watches: 2,
            self.crash: 0.3,
        }

    def next_action(self):
        weights = self.weights()
        return self.random.choices(list(weights), list(weights.values()))[0]

    def step(self):
        action = self.next_action()
        name, tenant = self.random.choice(NAMES), self.random.choice(self.tenants)
        print(action.__name__, name, tenant.name)
        action(name, tenant)
        time.sleep(self.random.choice([0, 0, 0.02, 0.1, 0.4]))  # so that steps land in and between writes

    def publish(self, name, _):
        self.sup.call("DELETE", f"{CLASSES}/{name}")
        body = published(name, parameters={"type": self.random.choice("xy")}, mountOptions=self._options())
        self.sup.must("POST", CLASSES, body)

    def _options(self):
        return ["a"] * self.random.choice(MOUNT_OPTIONS)

    def unpublish(self, name, _):
        self.sup.call("PATCH", f"{CLASSES}/{name}", {"metadata": {"labels": None}})

    def change(self, name, _):
        self.sup.call("PATCH", f"{CLASSES}/{name}", {"allowVolumeExpansion": self.random.random() < 0.5})

    def move_default(self, name, _):
        self.sup.call("PATCH", f"{CLASSES}/{name}", {"metadata": {"annotations": DEFAULT}})
        for other in {*self.sup.defaults()} - {name}:
            self.sup.patch(CLASSES, other, {"metadata": {"annotations": None}})

    def tenant_creates(self, name, tenant):
        mark, is_default = next(self._marks), self.random.random() < 0.3
        name = name if self.random.random() < 0.4 and self._may_undo(name, tenant) else f"own-{mark}"
        body = storage_class(name, None, DEFAULT if is_default else None, parameters={"mark": mark})
        if (
            tenant.call("POST", CLASSES, {**body, "provisioner": OWN, "mountOptions": self._options()})[0]
            == 201
        ):
            self.made[mark] = tenant, name

    def tenant_edits(self, name, tenant):
        options = ["noatime", *self._options()]
        if self._may_undo(name, tenant):
            tenant.call("PATCH", f"{CLASSES}/{name}", {"mountOptions": options})

    def tenant_deletes(self, name, tenant):
        if self._may_undo(name, tenant):
            status, gone = tenant.call("DELETE", f"{CLASSES}/{name}")
            if status == 200:
                self.made.pop(gone["parameters"].get("mark"), None)

    def _may_undo(self, name, tenant):
        """Once a name, since the daemon rightly slows down for a tenant that keeps at it."""
        is_first = (name, tenant) not in self._undone
        self._undone.add((name, tenant))
        return is_first

    def break_writes(self, *_):
        proxy, fault = self.random.choice(self.proxies[1:]), self.random.choice(WRITE_FAULTS)
        proxy.inject(fault, faults.write, times=self.random.randint(1, 3))

    def break_reads(self, *_):
        proxy = self.random.choice(self.proxies)
        proxy.inject(*self.random.choice(READ_FAULTS))
        proxy.cut_watches()

    def gateway_answers(self, *_):
        proxy, fault = self.random.choice(self.proxies), self.random.choice(GATEWAY_ANSWERS)
        requests = self.random.choice([faults.anything, faults.write, faults.class_list])
        proxy.inject(fault, requests, times=self.random.randint(1, 3))
        if self.random.random() < 0.3:
            proxy.cut_watches()

    def hold_watches(self, *_):
        self.random.choice(self.proxies).hold_watches()

    def release_watches(self, *_):
        for proxy in self.proxies:
            proxy.release_watches()

    def crash(self, *_):
        for daemon in self.daemons:
            daemon.kill()
            relaunch(daemon).ready()


def default_copies(state):
    return [
        name
        for name, item in state.items()
        if item["provisioner"] != OWN and DEFAULT.items() <= item["metadata"].get("annotations", {}).items()
    ]


@pytest.mark.parametrize(
    ("seed", "steps"), [(0, 50), *(pytest.param(seed, 150, marks=pytest.mark.soak) for seed in range(1, 13))]
)
def test_once_changes_and_faults_stop_tenants_converge(sup, tenant, other, start, behind_proxy, seed, steps):
    proxies = [behind_proxy(cluster) for cluster in (sup, tenant, other)]
    for proxy in proxies[1:]:
        sup.register(proxy.config(), proxy.cluster.name)
    for name in (KEPT, *NAMES[:4]):
        sup.create(CLASSES, published(name, parameters={"type": "x"}))
    with History(tenant) as first, History(other) as second:
        daemon = start(kubeconfig=proxies[0].config()).wait_for("synced", 2)
        chaos = Chaos(seed, [daemon], proxies)
        for _ in range(steps):
            chaos.step()
        for proxy in proxies:
            proxy.heal()
        default = [name for name in sup.defaults() if name in labelled(sup, PUBLIC)]

        def converged():
            return all(mirrors(cluster, sup) and cluster.defaults() == default for cluster in chaos.tenants)

        eventually(converged, 120)
        daemon.wait_for("synced", 2, seconds=120)
        wait_until_quiet(tenant, other)
        assert converged()
        for history, cluster in ((first, tenant), (second, other)):
            assert history.states[-1].keys() == cluster.classes().keys()
            assert [copies for state in history.states if len(copies := default_copies(state)) > 1] == []
    assert chaos.made
    for mark, (cluster, name) in chaos.made.items():
        eventually(functools.partial(was_saved_and_announced, cluster, name, mark), 120)
