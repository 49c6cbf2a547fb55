"""An answer that may be a gateway's shows neither that something is absent, nor that a write was done."""

import math

import pytest

from tests.faults import injections as faults
from tests.faults.injections import GATEWAY_ANSWERS
from tests.faults.settling import mirrors, times_said
from tests.support.objects import CLASSES, WEBHOOKS, local_storage, published
from tests.support.waiting import consistently, eventually


@pytest.mark.parametrize("answer", GATEWAY_ANSWERS)
def test_super_behind_a_broken_gateway_is_unhealthy_and_nothing_goes(
    sup, tenant, start, behind_proxy, answer
):
    gateway = behind_proxy(sup)
    sup.create(CLASSES, published("fast"))
    sup.register(tenant)
    daemon = start(kubeconfig=gateway.config(), sources=["secret"]).wait_for("synced")
    copies = tenant.classes()

    def health():
        return {sample.value for sample in daemon.samples("syncer_super_watch_healthy")}

    eventually(lambda: gateway.watching("storageclasses") and gateway.watching("secrets"))
    gateway.inject(GATEWAY_ANSWERS[answer], times=math.inf)
    gateway.cut_watches()
    eventually(lambda: health() == {0})
    consistently(lambda: tenant.classes() == copies and daemon.metric("syncer_tenants") == 1, 1)
    gateway.heal()
    eventually(lambda: health() == {1})
    assert tenant.classes() == copies


def test_a_tenants_list_is_not_taken_for_empty(sup, tenant, start, behind_proxy):
    sup.create(CLASSES, published("fast"))
    gateways = {name: behind_proxy(tenant) for name in GATEWAY_ANSWERS}
    injected = []
    for name, gateway in gateways.items():
        injected.append(gateway.inject(GATEWAY_ANSWERS[name], faults.class_list, math.inf))
        sup.register(gateway.config(), name)
    daemon = start()

    def believed():
        return [name for name, gateway in gateways.items() if ("POST", CLASSES) in gateway.writes()]

    eventually(lambda: believed() or all(each.hits >= 2 for each in injected))
    assert believed() == []
    assert daemon.metric("syncer_tenants", state="synced") == 0


@pytest.mark.parametrize("reason", ["Published", "Withdrawn", "Removed"])
def test_a_write_is_announced_only_once_the_apiserver_has_done_it(sup, tenant, start, behind_proxy, reason):
    """One class for each answer, which its gets receive too."""
    gateway = behind_proxy(tenant)
    sup.register(gateway.config(), "red")
    if reason == "Withdrawn":
        for name in ("kept", *GATEWAY_ANSWERS):
            sup.create(CLASSES, published(name))
    daemon = start(gracePeriod="0").wait_for("synced")
    injected = [
        gateway.inject(answer, faults.about_class(name), math.inf) for name, answer in GATEWAY_ANSWERS.items()
    ]
    for name in GATEWAY_ANSWERS:
        if reason == "Published":
            sup.create(CLASSES, published(name))
        elif reason == "Withdrawn":
            sup.delete(CLASSES, name)
        else:
            tenant.create(CLASSES, local_storage(name))

    def announced():
        return sorted(event["involvedObject"]["name"] for event in tenant.events(reason))

    eventually(lambda: announced() or all(each.hits >= 2 for each in injected))
    consistently(lambda: announced() == [], 1)
    gateway.heal()
    eventually(lambda: mirrors(tenant, sup) and announced() == sorted(GATEWAY_ANSWERS))
    daemon.wait_for("synced")
    assert times_said(tenant, reason) == len(GATEWAY_ANSWERS)
    assert not tenant.events("Restored")


@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_uninstall_does_not_report_a_webhook_gone_that_is_there(
    sup, tenant, other, syncer, behind_proxy, method
):
    def about_the_webhook(exchange):
        return exchange.method == method and exchange.path.startswith(WEBHOOKS)

    tenant.create(WEBHOOKS, {"metadata": {"name": "class-syncer"}})
    ids = []
    for name, answer in GATEWAY_ANSWERS.items():
        gateway = behind_proxy(tenant)
        gateway.inject(answer, about_the_webhook, math.inf)
        ids.append(sup.register(gateway.config(), name))
    without = sup.register(other)
    result = syncer("uninstall", "--yes")
    assert [each for each in ids if f"{each}: not reached" not in result.stdout] == [], result.stdout
    assert f"{without}: had no webhook" in result.stdout
    assert result.returncode == 2
    assert tenant.get(WEBHOOKS, "class-syncer")
