"""Random slips and faults, on default settings and two shards. Every delete of a class is judged.

In a tenant, no class that a bound claim uses is deleted. In super, only a twin that the daemon made is, if
nobody else has written to it and no claim names it. Claims do not stop a replacement under the same name.
"""

import contextlib
import itertools
import time

import pytest

from syncer.rules.shards import Shard
from tests.cluster.helpers import annotate, annotations, labels, uid
from tests.faults import injections as faults
from tests.faults.history import History
from tests.faults.settling import relaunch, steady
from tests.faults.test_random import KEPT, NAMES, OWN, Chaos, default_copies
from tests.support.clock import DAY, Clock, date_in
from tests.support.objects import CLAIMS, CLASSES, NAMESPACE, PUBLIC, claim, published, storage_class
from tests.support.statuses import install_crd
from tests.support.usage import bind, exported, use
from tests.support.waiting import eventually

ALIASES, RETIRE_ON, RETIRING = "class-syncer/aliases", "class-syncer/retire-on", "class-syncer/retiring"
PAST, NOTE = "2020-01-01", "example.com/note"
# A read and a delete are two requests, and nothing can see a change between them. This is ample for that gap.
GAP = 3


def alias(name):
    return f"{name}-alias"


def own(name):
    return f"{name}-own"


def source(name, kind="x"):
    return published(name, annotations={ALIASES: alias(name)}, parameters={"type": kind})


def is_public(item):
    return PUBLIC.items() <= labels(item).items()


def is_offered(item):
    return is_public(item) and annotations(item).get(RETIRE_ON) != PAST


def is_bound(item):
    return item["status"].get("phase") == "Bound"


def classes_of(claims):
    return {each["spec"]["storageClassName"] for each in claims}


class Slips(Chaos):
    def __init__(self, seed, daemons, proxies, clock):
        super().__init__(seed, daemons, proxies)
        self.clock = clock
        self.deleted, self.edited = set(), set()  # by people, as uids
        self.clones = {}
        self._offsets = itertools.cycle([3 * DAY, -3 * DAY, 0])
        self._round = []

    def weights(self):
        return {
            self.publish: 3,
            self.unpublish: 2,
            self.mistype_label: 3,
            self.mend_label: 2,
            self.delete_source: 1,
            self.move_default: 2,
            self.set_date: 3,
            self.set_alias: 3,
            self.clone_twin: 2,
            self.edit_twin: 2,
            self.tenant_creates: 3,
            self.tenant_deletes: 1,
            self.claim: 4,
            self.claim_in_super: 2,
            self.release: 3,
            self.release_in_super: 1,
            self.set_clock: 2,
            self.break_writes: 2,
            self.break_reads: 1,
            self.break_claim_reads: 2,
            self.gateway_answers: 1,
            self.hold_watches: 1,
            self.release_watches: 3,
            self.restart_into_failing_reads: 2,
        }

    def next_action(self):
        """In shuffled rounds, so that even a short run has every slip and fault."""
        if not self._round:
            self._round = [action for action, times in self.weights().items() for _ in range(times)]
            self.random.shuffle(self._round)
        return self._round.pop()

    def _delete(self, cluster, name):
        status, gone = cluster.call("DELETE", f"{CLASSES}/{name}")
        if status == 200:
            self.deleted.add(uid(gone))

    def _patch(self, name, change):
        return self.sup.call("PATCH", f"{CLASSES}/{name}", change)

    def _any_class(self, name):
        return self.random.choice([name, alias(name), own(name)])

    def publish(self, name, _):
        self._delete(self.sup, name)
        self.sup.must("POST", CLASSES, source(name, self.random.choice("xy")))

    def delete_source(self, name, _):
        self._delete(self.sup, name)

    def mistype_label(self, name, _):
        typo = self.random.choice(["True", "yes", ""])
        self._patch(name, {"metadata": {"labels": dict.fromkeys(PUBLIC, typo)}})

    def mend_label(self, name, _):
        self._patch(name, {"metadata": {"labels": PUBLIC}})

    def move_default(self, name, _):
        default = "storageclass.kubernetes.io/is-default-class"
        for each in (name, *NAMES):
            self._patch(each, annotate({default: "true" if each == name else None}))

    def set_date(self, name, _):
        self._patch(name, annotate({RETIRE_ON: self.random.choice([PAST, date_in(2 * DAY), None])}))

    def set_alias(self, name, _):
        self._patch(name, annotate({ALIASES: self.random.choice([alias(name), None, None])}))

    def clone_twin(self, name, _):
        mark = next(self._marks)
        if twin := self.sup.get(CLASSES, alias(name)):
            self.clones[mark] = self.sup.must("POST", CLASSES, exported(twin, mark, reclaimPolicy="Retain"))

    def edit_twin(self, name, _):
        status, twin = self._patch(alias(name), annotate({NOTE: next(self._marks)}))
        if status == 200:
            self.edited.add(uid(twin))

    def tenant_creates(self, name, tenant):
        if self._may_undo(own(name), tenant):
            tenant.call("POST", CLASSES, storage_class(own(name), provisioner=OWN))

    def tenant_deletes(self, name, tenant):
        if self._may_undo(name, tenant):
            self._delete(tenant, name)

    def claim(self, name, tenant):
        """A claim that is left Pending may be bound by a later step."""
        self._claim(tenant, self._any_class(name))

    def claim_in_super(self, name, _):
        self._claim(self.sup, alias(name))

    def _claim(self, cluster, name):
        if not cluster.get(CLAIMS, name):
            cluster.create(CLAIMS, claim(name, storageClassName=name))
        if self.random.random() < 0.7:
            bind(cluster, name)

    def release(self, name, tenant):
        tenant.purge(f"{CLAIMS}/{self._any_class(name)}")

    def release_in_super(self, name, _):
        self.sup.purge(f"{CLAIMS}/{alias(name)}")

    def set_clock(self, *_):
        self.clock.set(next(self._offsets))

    def _fail_reads(self, proxy, resource):
        def reads(exchange):
            return exchange.method == "GET" and exchange.path.endswith(resource)

        proxy.inject(faults.status(self.random.choice([403, 503])), reads, times=self.random.randint(1, 3))

    def break_claim_reads(self, *_):
        proxy = self.random.choice(self.proxies)
        self._fail_reads(proxy, "persistentvolumeclaims")
        proxy.cut_watches()

    def restart_into_failing_reads(self, *_):
        daemon = self.random.choice(self.daemons)
        daemon.kill()
        self._fail_reads(self.proxies[0], self.random.choice(["secrets", "storageclasses", "namespaces"]))
        self._fail_reads(self.random.choice(self.proxies), "persistentvolumeclaims")
        relaunch(daemon)
        eventually(lambda: daemon.get("/healthz")[0])


class Judge:
    """Watches the classes and claims of each cluster, and so sees even a delete that is undone at once."""

    def __init__(self, stack, sup, *tenants):
        self.sup = sup
        self.classes = {each: stack.enter_context(History(each)) for each in (sup, *tenants)}
        self.claims = {each: stack.enter_context(History(each, CLAIMS)) for each in (sup, *tenants)}
        self.judged = set()

    def check(self, chaos):
        for cluster, history in self.classes.items():
            for change in history.deletions():
                if uid(change.deleted) not in self.judged | chaos.deleted:
                    self.judged.add(uid(change.deleted))
                    self.claims[cluster].catch_up()
                    self.classes[self.sup].catch_up()
                    if cluster is self.sup:
                        self._check_in_super(change, chaos.edited)
                    else:
                        self._check_in_tenant(cluster, change)

    def _check_in_tenant(self, tenant, change):
        name = change.deleted["metadata"]["name"]
        is_replaced = any(
            name in classes and is_offered(classes[name]) and differ(classes[name], change.deleted)
            for classes in self._super_around(change)
        )
        in_use = name in classes_of(filter(is_bound, self._lasting_claims(tenant, change)))
        assert is_replaced or not in_use, f"{name} was deleted in {tenant.name}, where a bound claim uses it"

    def _check_in_super(self, change, edited):
        name = change.deleted["metadata"]["name"]
        assert name in map(alias, NAMES), f"{name} was deleted in super, and is no twin"
        assert uid(change.deleted) not in edited, f"{name} was deleted in super, after somebody edited it"
        is_replaced = any(
            is_public(item) and annotations(item).get(ALIASES) == name and differ(item, change.deleted)
            for classes in self._super_around(change)
            for item in classes.values()
        )
        is_named = name in classes_of(self._lasting_claims(self.sup, change))
        assert is_replaced or not is_named, f"{name} was deleted in super, where a claim names it"

    def _super_around(self, change):
        recent = self.classes[self.sup].since(change.seen - GAP)
        return [each.state for each in recent if each.seen < change.seen + GAP]

    def _lasting_claims(self, cluster, change):
        """The claims that were there at the delete, as they were before the daemon's last look."""
        history = self.claims[cluster]
        at_the_delete = {uid(each) for each in history.at_version(change.version).values()}
        return [
            each for each in history.since(change.seen - GAP)[0].state.values() if uid(each) in at_the_delete
        ]


def differ(one, other):
    return any(one.get(field) != other.get(field) for field in ("provisioner", "parameters"))


def super_has_settled(chaos):
    classes, named = chaos.sup.classes(), classes_of(chaos.sup.items(CLAIMS))
    for name in NAMES:
        found, twin = classes.get(name), classes.get(alias(name))
        is_asked_for = found and is_public(found) and ALIASES in annotations(found)
        is_edited = twin and uid(twin) in chaos.edited
        if is_asked_for and is_edited and differ(twin, found):  # to follow, it would have to be deleted
            assert not is_public(twin) and chaos.sup.events("AliasRefused", name), alias(name)
        elif is_asked_for:
            assert twin and is_public(twin) and not differ(twin, found), alias(name)
            assert is_offered(twin) == is_offered(found), alias(name)
        elif twin:
            assert not is_public(twin) and (alias(name) in named or is_edited), alias(name)
    assert {name: chaos.sup.get(CLASSES, name) for name in chaos.clones} == chaos.clones
    return True


def tenant_has_settled(tenant, chaos):
    """It has what is offered, and otherwise only what its claims keep."""
    offered = {name: item for name, item in chaos.sup.classes().items() if is_offered(item)}
    classes, claims = tenant.classes(), tenant.items(CLAIMS)
    retiring = {name for name, item in classes.items() if RETIRING in annotations(item)}
    its_own = {name for name, item in classes.items() if item["provisioner"] == OWN}
    assert classes.keys() - retiring - its_own == offered.keys(), tenant.name
    assert not [name for name, item in offered.items() if differ(item, classes[name])], tenant.name
    assert retiring <= classes_of(claims) - set(tenant.defaults()), tenant.name
    assert its_own <= classes_of(filter(is_bound, claims)), tenant.name
    return True


@pytest.mark.parametrize(
    ("seed", "steps"), [(0, 51), *(pytest.param(seed, 153, marks=pytest.mark.soak) for seed in range(1, 9))]
)
def test_nothing_in_use_is_deleted_and_the_rest_goes(
    sup, tenant, other, start, behind_proxy, tmp_path, seed, steps
):
    proxies = [behind_proxy(cluster) for cluster in (sup, tenant, other)]
    shards, clock = [Shard(0, 2), Shard(1, 2)], Clock(tmp_path)
    for shard, proxy in zip(shards, proxies[1:], strict=True):
        sup.register(proxy.config(), next(name for name in "abcdefgh" if shard.serves(f"{NAMESPACE}/{name}")))
    if seed % 2:
        install_crd(sup)
    sup.create(CLASSES, published(KEPT))
    for name in NAMES:
        sup.create(CLASSES, source(name))
    for name in NAMES[:4]:
        use(sup, alias(name), alias(name))
        for cluster, used in ((tenant, name), (tenant, own(name)), (other, alias(name))):
            use(cluster, used, used)

    with contextlib.ExitStack() as stack:
        judge = Judge(stack, sup, tenant, other)
        options = {"kubeconfig": proxies[0].config(), "program": clock.command, "ready": False}
        daemons = [start(f"--shard={shard}", **options) for shard in shards]
        chaos = Slips(seed, daemons, proxies, clock)

        def has_settled():
            return super_has_settled(chaos) and all(tenant_has_settled(each, chaos) for each in chaos.tenants)

        eventually(has_settled)
        for _ in range(steps):
            chaos.step()
            time.sleep(0.1)  # so that a slip often outlasts the delays
            judge.check(chaos)
        clock.set(0)
        for proxy in proxies:
            proxy.heal()
        try:
            eventually(has_settled, 120)
            steady(lambda: [len(cluster.writes("storageclasses")) for cluster in judge.classes])
        finally:
            for history in judge.classes.values():
                history.catch_up()
            judge.check(chaos)
        assert has_settled()
        for cluster in chaos.tenants:
            states = judge.classes[cluster].states
            assert [copies for state in states if len(copies := default_copies(state)) > 1] == []
    assert judge.judged, "the daemon deleted nothing, so nothing was judged"
