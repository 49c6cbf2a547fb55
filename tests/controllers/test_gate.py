"""Nothing in use is deleted, whatever a watch, a clock or another replica believes."""

import json
import time

import pytest

from tests.cluster.helpers import annotate, copy_of, guarding, has_classes, uid
from tests.cluster.stalls import bind
from tests.faults.injections import answer, class_create, page, status
from tests.support.objects import CLAIMS, CLASSES, PUBLIC, WEBHOOKS, claim, published, storage_class
from tests.support.waiting import consistently, eventually

ALIASES = "class-syncer/aliases"
DAY = 86400


def use(cluster, class_name, name="data"):
    return bind(cluster, cluster.create(CLAIMS, claim(name, storageClassName=class_name)))


def claim_list(exchange):
    return exchange.path == "/api/v1/persistentvolumeclaims" and not exchange.is_watch


def test_a_claim_that_binds_behind_a_hung_watch_keeps_a_tenant_made_class(sup, tenant, start, behind_proxy):
    proxy = behind_proxy(tenant)
    sup.register(proxy.config(), "red")
    tenant.create(CLASSES, storage_class("mine"))
    start(gracePeriod="20s")
    tenant.event("RemovalScheduled", "mine")
    eventually(lambda: proxy.watching("persistentvolumeclaims"))
    proxy.hold_watches(lambda watch: "persistentvolumeclaims" in watch.path)
    use(tenant, "mine")
    consistently(lambda: tenant.get(CLASSES, "mine"), 40)
    proxy.release_watches()
    assert "a bound claim uses it" in tenant.event("RemovalBlocked", "mine", 90)["message"]


def test_a_bound_claim_keeps_its_class_until_it_has_really_gone(sup, tenant, start, syncer):
    sup.register(tenant)
    tenant.create(CLASSES, storage_class("mine"))
    use(tenant, "mine")
    tenant.patch(CLAIMS, "data", {"metadata": {"finalizers": ["kubernetes.io/pvc-protection"]}})
    tenant.delete(CLAIMS, "data")
    start()
    tenant.event("RemovalBlocked", "mine")
    [planned] = json.loads(syncer("plan", "-o", "json").stdout)["tenants"]
    assert (planned["changes"], [note["reason"] for note in planned["notes"]]) == ([], ["RemovalBlocked"])
    consistently(lambda: tenant.get(CLASSES, "mine") and not tenant.events("RemovalScheduled"), 10)
    tenant.purge(f"{CLAIMS}/data")
    tenant.event("Removed", "mine")


@pytest.mark.parametrize("fault", [status(403), status(503), answer({"metadata": {}})])
def test_claims_that_cannot_be_read_keep_a_tenant_made_class(sup, tenant, start, behind_proxy, fault):
    proxy = behind_proxy(tenant)
    proxy.inject(fault, claim_list, times=1000)
    sup.register(proxy.config(), "red")
    tenant.create(CLASSES, storage_class("mine"))
    start()
    assert "cannot be read" in tenant.event("RemovalBlocked", "mine")["message"]
    consistently(lambda: tenant.get(CLASSES, "mine"), 30)
    proxy.heal()
    tenant.event("Removed", "mine", 90)


def test_a_class_in_use_makes_way_only_for_a_copy_that_will_be_accepted(sup, tenant, start, behind_proxy):
    sup.create(CLASSES, published("fast"))
    tenant.create(CLASSES, storage_class("fast", parameters={"made": "here"}))
    use(tenant, "fast")
    proxy = behind_proxy(tenant)
    proxy.inject(status(403), lambda exchange: exchange.method == "POST" and exchange.path == CLASSES, 1000)
    sup.register(proxy.config(), "red")
    start()
    tenant.event("RemovalBlocked", "fast")
    assert tenant.get(CLASSES, "fast")["parameters"] == {"made": "here"}
    proxy.heal()
    copy_of(tenant, "fast", lambda found: "parameters" not in found)


@pytest.mark.parametrize("answered_by", ["leader", "standby"])
def test_the_backup_of_a_class_is_admitted_only_while_a_bound_claim_uses_it(sup, tenant, start, answered_by):
    sup.create(CLASSES, published("standard"))
    sup.register(tenant)
    use(tenant, "mine")
    leader = guarding(start("--leader-elect", admission=True))
    if answered_by == "standby":
        standby = start("--leader-elect", admission=True)
        time.sleep(5)
        leader.kill()  # its Lease has yet to run out
        hooks = tenant.get(WEBHOOKS, "class-syncer")["webhooks"]
        target = hooks[0]["clientConfig"]
        target["url"] = target["url"].replace(str(leader.webhook_port), str(standby.webhook_port))
        tenant.patch(WEBHOOKS, "class-syncer", {"webhooks": hooks})
        assert not standby.leads()
    assert tenant.call("POST", CLASSES, storage_class("unused"))[0] == 403
    assert tenant.call("POST", CLASSES, storage_class("mine"))[0] == 201


def test_a_clock_that_is_ahead_ends_no_grace_period_and_expires_no_manifest(sup, tenant, start):
    sup.register(tenant)
    tenant.create(CLASSES, storage_class("gone"))
    daemon = start()
    tenant.event("Removed", "gone")
    daemon.stop()
    tenant.create(CLASSES, storage_class("noticed"))
    daemon = start(gracePeriod="2m")
    tenant.event("RemovalScheduled", "noticed")
    daemon.stop()
    start(gracePeriod="2m", skew=40 * DAY)
    consistently(lambda: tenant.get(CLASSES, "noticed") and len(tenant.saved()) == 2, 100)
    has_classes(tenant)


def test_a_refusal_of_a_twin_does_not_relay_a_credential(sup, start, behind_proxy):
    denial = {"kind": "Status", "reason": "Forbidden", "message": "denied: options has password=hunter2"}
    proxy = behind_proxy(sup)
    proxy.inject(page(403, json.dumps(denial), "application/json"), class_create, times=1000)
    sup.create(CLASSES, published("standard", annotations={ALIASES: "gp2"}))
    daemon = start(kubeconfig=proxy.config())
    message = sup.event("AliasRefused", "standard")["message"]
    assert ("password=***" in message, "hunter2" in message + daemon.text()) == (True, False)


def test_a_twin_in_use_costs_one_list_of_all_claims_however_long_it_stays(sup, start):
    sup.create(CLASSES, published("standard", annotations={ALIASES: "gp2"}))
    start()
    copy_of(sup, "gp2")
    for name in ("first", "second"):
        use(sup, "gp2", name)
    sup.patch(CLASSES, "standard", annotate({ALIASES: None}))
    sup.event("AliasKept", "gp2")
    time.sleep(120)
    assert (
        sum(each["requestURI"].startswith("/api/v1/persistentvolumeclaims") for each in sup.requests()) == 1
    )
    sup.purge(f"{CLAIMS}/second")
    consistently(lambda: sup.get(CLASSES, "gp2"), 30)
    sup.purge(f"{CLAIMS}/first")
    has_classes(sup, "standard")


def test_a_copy_is_put_back_if_its_offer_ends_halfway_through_its_replacement(
    sup, tenant, start, behind_proxy
):
    for name in ("fast", "other"):
        sup.create(CLASSES, published(name))
    proxy = behind_proxy(tenant)
    sup.register(proxy.config(), "red")
    use(tenant, "fast")
    start().wait_for("synced")
    proxy.inject(status(503), class_create, times=1000)
    sup.delete(CLASSES, "fast")
    sup.create(CLASSES, published("fast", parameters={"new": "yes"}))
    has_classes(tenant, "other")
    sup.patch(CLASSES, "fast", {"metadata": {"labels": dict.fromkeys(PUBLIC, "True")}})
    time.sleep(5)
    proxy.heal()
    tenant.event("Retiring", "fast")
    assert not tenant.events("Withdrawn") + tenant.events("ClassWithdrawn")


def test_an_alias_moves_to_other_storage_only_when_no_claim_in_super_names_it(sup, start):
    sup.create(CLASSES, published("standard", annotations={ALIASES: "gp2"}))
    sup.create(CLASSES, published("nfs", provisioner="nfs.example.com"))
    start()
    twin = copy_of(sup, "gp2")
    use(sup, "gp2")
    sup.patch(CLASSES, "standard", annotate({ALIASES: None}))
    sup.patch(CLASSES, "nfs", annotate({ALIASES: "gp2"}))
    assert "twin of standard" in sup.event("AliasRefused", "nfs")["message"]
    consistently(lambda: uid(sup.get(CLASSES, "gp2")) == uid(twin), 30)
    sup.purge(f"{CLAIMS}/data")
    copy_of(sup, "gp2", lambda found: found["provisioner"] == "nfs.example.com")
