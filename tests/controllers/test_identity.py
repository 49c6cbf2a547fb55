"""A registration that leads to super gets no writes, whatever stands between."""

import math

import pytest

from tests.cluster.helpers import come_to_rest, guarding
from tests.faults import injections as faults
from tests.faults.settling import mirrors
from tests.support.objects import CLASSES, NAMESPACES, local_storage, published
from tests.support.waiting import consistently, eventually


def make_classes(sup):
    sup.create(CLASSES, published("fast"))
    sup.create(CLASSES, local_storage("private"))
    return sup.classes()


def is_refused_without_a_write(daemon, *gateways):
    def writes():
        return [write for gateway in gateways for write in gateway.writes()]

    eventually(lambda: writes() or daemon.metric("syncer_tenants", state="invalid") == len(gateways))
    consistently(lambda: not writes())
    return True


def test_a_gateways_answer_at_first_contact_does_not_make_super_a_tenant(sup, start, behind_proxy):
    classes = make_classes(sup)
    gateways, injected = [], []
    for name, answer in faults.GATEWAY_ANSWERS.items():
        gateways.append(behind_proxy(sup))
        injected.append(gateways[-1].inject(answer, times=2))
        sup.register(gateways[-1].config(), name)
    daemon = start(admission=True)
    eventually(lambda: all(each.hits == 2 for each in injected))
    eventually(lambda: all(any(each.status for each in gateway.exchanges) for gateway in gateways))
    assert is_refused_without_a_write(daemon, *gateways)
    assert sup.classes() == classes


@pytest.mark.parametrize("outage", [False, True], ids=["at-once", "after-an-outage"])
def test_a_registration_that_turns_into_super_gets_no_write(sup, tenant, start, behind_proxy, outage):
    make_classes(sup)
    gateway = behind_proxy(tenant)
    sup.register(gateway.config(), "red")
    daemon = guarding(start(admission=True))
    come_to_rest(tenant)
    gateway.exchanges.clear()
    if outage:
        gateway.inject(faults.status(503), times=math.inf)
    gateway.switch_to(sup)
    sup.create(CLASSES, published("pending"))  # so that a write is due
    if outage:
        daemon.wait_for("unreachable")
        gateway.heal()
    assert is_refused_without_a_write(daemon, gateway)
    assert "super cluster itself" in sup.event("TenantUnhealthy", "red")["message"]

    gateway.switch_to(tenant)
    eventually(lambda: mirrors(tenant, sup))
    daemon.wait_for("synced")


def test_supers_own_classes_are_known_by_their_uids(sup, tenant, start, behind_proxy):
    classes = make_classes(sup)
    gateway = behind_proxy(sup)
    disguise = faults.answer(tenant.get(NAMESPACES, "kube-system"))
    gateway.inject(disguise, lambda exchange: exchange.path == f"{NAMESPACES}/kube-system", math.inf)
    sup.register(gateway.config(), "disguised")
    daemon = start(gracePeriod="0")
    eventually(
        lambda: (
            any(map(faults.class_list, gateway.exchanges)) or daemon.metric("syncer_tenants", state="invalid")
        )
    )
    consistently(lambda: sup.classes() == classes and not sup.saved(), 3)
    assert not [write for write in gateway.writes() if write[0] == "DELETE"]
