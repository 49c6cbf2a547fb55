"""The random changes and faults under `withdrawal: safe`, with claims and dates of retirement."""

import pytest

from tests.faults.history import History
from tests.faults.settling import labelled, wait_until_quiet
from tests.faults.test_random import NAMES, Chaos, default_copies
from tests.support.objects import CLAIMS, CLASSES, PUBLIC, claim, published
from tests.support.waiting import eventually

RETIRE_ON, RETIRING = "class-syncer/retire-on", "class-syncer/retiring"
KEPT, IN_USE = "kept", "in-use"  # the first is always offered, so that no withdrawal is held


class RetiringChaos(Chaos):
    """Tenants leave classes alone here, so that only the daemon can take a copy away."""

    def weights(self):
        weights = super().weights()
        for action in (self.tenant_creates, self.tenant_edits, self.tenant_deletes):
            del weights[action]
        return weights | {self.unpublish: 3, self.set_date: 3, self.claim: 4, self.release: 2}

    def set_date(self, name, _):
        date = self.random.choice(["2020-01-01", "2999-01-01", None])
        self.sup.call("PATCH", f"{CLASSES}/{name}", {"metadata": {"annotations": {RETIRE_ON: date}}})

    def claim(self, name, tenant):
        tenant.adopt(CLAIMS, name)
        tenant.call("POST", CLAIMS, claim(name, storageClassName=name))

    def release(self, name, tenant):
        tenant.purge(f"{CLAIMS}/{name}")


def marks(item):
    return item["metadata"].get("annotations", {})


@pytest.mark.parametrize(
    ("seed", "steps"), [(0, 50), *(pytest.param(seed, 150, marks=pytest.mark.soak) for seed in range(1, 5))]
)
def test_a_copy_in_use_stays_and_the_others_go(sup, tenant, other, start, behind_proxy, seed, steps):
    proxies = [behind_proxy(cluster) for cluster in (sup, tenant, other)]
    for proxy in proxies[1:]:
        sup.register(proxy.config(), proxy.cluster.name)
    for name in (KEPT, IN_USE, *NAMES[:4]):
        sup.create(CLASSES, published(name, parameters={"type": "x"}))
    tenant.create(CLAIMS, claim("data", storageClassName=IN_USE))
    daemon = start(kubeconfig=proxies[0].config(), withdrawal="safe").wait_for("synced", 2)
    uid = tenant.get(CLASSES, IN_USE)["metadata"]["uid"]
    with History(tenant) as history:
        chaos = RetiringChaos(seed, daemon, proxies)
        for step in range(steps):
            chaos.step()
            if step == steps // 3:
                sup.delete(CLASSES, IN_USE)
        for proxy in proxies:
            proxy.heal()
        public = labelled(sup, PUBLIC)
        offered = {name for name, item in public.items() if marks(item).get(RETIRE_ON) != "2020-01-01"}

        def converged(cluster):
            copies, used = (
                cluster.classes(),
                {each["spec"]["storageClassName"] for each in cluster.items(CLAIMS)},
            )
            retiring = {name for name, item in copies.items() if RETIRING in marks(item)}
            assert copies.keys() - retiring == offered
            assert retiring <= used - set(cluster.defaults())
            return True

        eventually(lambda: converged(tenant) and converged(other), 120)
        daemon.wait_for("synced", 2, seconds=120)
        wait_until_quiet(tenant, other)
        assert converged(tenant) and converged(other)
        assert tenant.get(CLASSES, IN_USE)["metadata"]["uid"] == uid
        assert not other.get(CLASSES, IN_USE)
        assert [copies for state in history.states if len(copies := default_copies(state)) > 1] == []
    assert tenant.events("Retiring", IN_USE) and tenant.events("ClassDeprecated", "data")
