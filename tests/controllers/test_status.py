"""When a TenantStatus is written, and what it keeps."""

import asyncio
import json
import math
import time

import pytest

from syncer.rules.shards import Shard
from tests.cluster.helpers import has_classes
from tests.faults import injections as faults
from tests.support.objects import CLAIMS, CLASSES, NAMESPACE, SECRETS, claim, local_storage, published
from tests.support.statuses import (
    ALL_DELAYS,
    STATUSES,
    install_crd,
    is_ready,
    named,
    ready,
    status_of,
    tenants_with_status,
)
from tests.support.waiting import consistently, eventually

EVERYTHING = (["*"], ["*"], ["*"])


def status_write(exchange):
    return exchange.is_write and "tenantstatuses" in exchange.path


def condition(status, type_):
    return named(status["conditions"], "type").get(type_, {}).get("status")


def decisions(status):
    return [(each["reason"], each["name"]) for each in status["recent"]]


def test_a_recovery_during_the_retry_of_a_write_is_stored(sup, tenant, start, behind_proxy):
    async def mend_the_tenant_meanwhile(exchange):
        outage.times = 0
        await asyncio.sleep(20)
        return await exchange.forward()

    install_crd(sup)
    to_super, to_tenant = behind_proxy(sup), behind_proxy(tenant)
    outage = to_tenant.inject(faults.status(503), faults.anything, math.inf)
    to_super.inject(faults.status(500), status_write, 1)
    retry = to_super.inject(mend_the_tenant_meanwhile, status_write, 1)
    red = sup.register(to_tenant.config(), "red")
    start(kubeconfig=to_super.config())
    found = status_of(sup, red, lambda status: status["state"] == "synced")
    assert (retry.hits, decisions(found)) == (1, [("TenantUnhealthy", red), ("TenantRecovered", red)])


@pytest.mark.parametrize("has_statuses", [True, False], ids=["stored", "not yet stored"])
def test_a_clean_stop_stores_every_decision(sup, borrow, start, has_statuses):
    install_crd(sup)
    tenants = [borrow(f"t{number}") for number in range(20)]
    ids = [sup.register(each) for each in tenants]
    daemon = start()
    time.sleep(ALL_DELAYS if has_statuses else 0)
    sup.create(CLASSES, published("fast"))
    eventually(lambda: all(each.classes() for each in tenants))
    assert daemon.stop() == 0
    stored = {item["status"]["tenant"]: decisions(item["status"]) for item in sup.items(STATUSES)}
    assert stored == {id_: [("Published", "fast")] for id_ in ids}


@pytest.mark.parametrize("fault", [faults.status(403), faults.no_reply], ids=["forbidden", "hung"])
def test_a_stop_is_clean_while_statuses_cannot_be_written(sup, tenant, start, behind_proxy, fault):
    install_crd(sup)
    proxy, red = behind_proxy(sup), sup.register(tenant)
    daemon = start(kubeconfig=proxy.config())
    status_of(sup, red, is_ready)
    writes = proxy.inject(fault, status_write, math.inf)
    sup.create(CLASSES, published("fast"))
    eventually(lambda: writes.hits)
    assert daemon.stop() == 0


@pytest.mark.parametrize(("count", "shards"), [(3, 1), (2, 2)])
def test_every_registration_of_one_apiserver_is_reported(sup, tenant, other, start, count, shards):
    def start_all():
        return [start(f"--shard={number}/{shards}") for number in range(shards)]

    install_crd(sup)
    names = (f"{NAMESPACE}/t{number}" for number in range(99))
    ids = [next(filter(Shard(each % shards, shards).serves, names)) for each in range(count)]
    for id_ in ids:
        sup.register(tenant, id_.partition("/")[2])
    alone, daemons = sup.register(other), start_all()
    for id_ in ids:
        status_of(sup, id_, lambda status: condition(status, "RegisteredOnce") == "False")
    time.sleep(ALL_DELAYS)
    assert condition(status_of(sup, alone), "RegisteredOnce") == "True"
    assert {f"{NAMESPACE}/{each['involvedObject']['name']}" for each in sup.events("Contested")} == {*ids}

    written = sup.writes("tenantstatuses")
    assert [each.stop() for each in daemons] == [0] * shards
    daemons = start_all()
    consistently(lambda: sup.writes("tenantstatuses") == written, ALL_DELAYS)

    for each in daemons[1:]:  # so the other shard's status stays behind
        each.stop()
    for id_ in ids[1:]:
        sup.delete(SECRETS, id_.partition("/")[2])
    status_of(sup, ids[0], lambda status: condition(status, "RegisteredOnce") == "True")


@pytest.mark.parametrize("cluster", ["same", "another", "invalid"])
def test_a_registration_that_is_made_again_inherits_only_from_its_own_cluster(
    sup, tenant, other, start, cluster
):
    install_crd(sup)
    sup.create(CLASSES, published("standard"))
    tenant.create(CLAIMS, claim("data", storageClassName="missing"))
    red = sup.register(tenant)
    start()
    time.sleep(ALL_DELAYS)
    before = status_of(sup, red, lambda status: status["requests"] and len(status["recent"]) == 2)
    sup.delete(SECRETS, "red")
    sup.register({"same": tenant, "another": other, "invalid": "not a kubeconfig"}[cluster], "red")
    time.sleep(ALL_DELAYS)
    after = status_of(sup, red)
    if cluster == "same":
        assert after == before
    elif cluster == "another":
        assert (after["requests"], decisions(after)) == ([], [("Published", "standard")])
        assert "count" not in after["recent"][0]
    else:
        assert ("classes" in after, "requests" in after) == (False, False)
        assert decisions(after) == [("TenantUnhealthy", red)]


@pytest.mark.parametrize("delay", [0, 25])
def test_a_new_leader_writes_nothing_however_long_it_takes_to_find_the_problems(
    sup, tenant, start, behind_proxy, delay
):
    install_crd(sup)
    for name in ("fast", "slow"):
        sup.create(CLASSES, published(name))
    for name in ("fast", "slow", "mine"):
        tenant.create(CLASSES, local_storage(name))
    proxy = behind_proxy(tenant)
    red = sup.register(proxy.config(), "red")
    daemon = start(mode="warn", admission=True)
    time.sleep(ALL_DELAYS)
    before = status_of(sup, red)
    assert [condition(before, each) for each in ("Copied", "OnlySupportedClasses")] == ["False", "False"]
    written = sup.writes("tenantstatuses")
    daemon.kill()
    proxy.inject(faults.slow(delay), lambda exchange: not exchange.is_watch, 6)
    start(mode="warn", admission=True)
    time.sleep(6 * delay + ALL_DELAYS)
    assert sup.writes("tenantstatuses") == written
    tenant.delete(CLASSES, "mine")
    status_of(sup, red, lambda status: condition(status, "OnlySupportedClasses") == "True")


def test_a_status_without_our_annotations_is_taken_over_whole(sup, tenant, start):
    install_crd(sup)
    tenant.create(CLAIMS, claim("data", storageClassName="missing"))
    red = sup.register(tenant)
    daemon = start()
    before = status_of(sup, red, lambda status: status["recent"] and status.get("requests"))
    daemon.stop()
    sup.patch(STATUSES, "class-syncer.red", {"metadata": {"annotations": None}})
    start()
    eventually(lambda: sup.get(STATUSES, "class-syncer.red")["metadata"].get("annotations"))
    assert status_of(sup, red) == before


def test_only_slow_work_shows_as_syncing(sup, tenant, start, behind_proxy):
    install_crd(sup)
    proxy = behind_proxy(tenant)
    proxy.inject(faults.slow(20), faults.anything, 1)
    red = sup.register(proxy.config(), "red")
    start()
    eventually(lambda: tenants_with_status(sup), 10)
    assert ready(status_of(sup, red)) == ("False", "Starting")
    before = status_of(sup, red, lambda status: is_ready(status) and condition(status, "ClaimsExplained"))

    sup.create(CLASSES, published("first"))
    has_classes(tenant, "first")
    proxy.inject(faults.slow(3), faults.class_create, 3)
    for number in range(3):
        sup.create(CLASSES, published(f"quick-{number}"))
        consistently(lambda: is_ready(status_of(sup, red)), 4)
    assert named(status_of(sup, red)["conditions"], "type")["Ready"] == before["conditions"][0]

    proxy.inject(faults.slow(20), faults.class_create, 1)
    sup.create(CLASSES, published("slow"))
    eventually(lambda: ready(status_of(sup, red)) == ("False", "Pending"), 10)
    status_of(sup, red, is_ready)


def test_counts_and_the_policy_follow_although_no_condition_changes(sup, tenant, start):
    install_crd(sup)
    sup.create(CLASSES, published("standard"))
    red = sup.register(tenant)
    start(policies=[{"name": "gold", "tenantSelector": {"matchLabels": {"plan": "gold"}}}])
    time.sleep(ALL_DELAYS)
    tenant.create(CLAIMS, claim("data", storageClassName="standard"))
    status_of(sup, red, lambda status: status["classes"][0]["claims"] == 1)
    sup.register(tenant, labels={"plan": "gold"})
    status_of(sup, red, lambda status: status["policy"] == "gold")


def test_lasting_trouble_rests_across_a_crash_and_keeps_the_last_counts(
    sup, tenant, other, start, syncer, behind_proxy
):
    install_crd(sup)
    sup.create(CLASSES, published("standard"))
    other.create(CLAIMS, claim("data", storageClassName="standard"))
    proxy = behind_proxy(tenant)
    proxy.inject(faults.status(500), faults.class_create, math.inf)
    red, blue = sup.register(proxy.config(), "red"), sup.register(other)
    daemon = start()
    status_of(sup, blue, lambda s: is_ready(s) and s["classes"][0].get("claims"))
    other.go_down()
    refused = status_of(sup, red, lambda s: ready(s) == ("False", "SyncFailed") and s["recent"])
    assert refused["classes"][0]["status"] == "blocked"
    status_of(sup, blue, lambda s: ready(s) == ("False", "Unreachable"))
    sup.event("TenantUnhealthy", "blue")
    before = [item["status"] for item in sup.items(STATUSES)]
    daemon.kill()
    eventually(lambda: "No daemon is running" in syncer("status").stderr)
    start()
    consistently(lambda: [item["status"] for item in sup.items(STATUSES)] == before, 20)
    assert status_of(sup, blue)["classes"][0]["claims"] == 1
    other.come_up()
    status_of(sup, blue, is_ready)
    time.sleep(ALL_DELAYS)
    assert sup.event("TenantRecovered", "blue")["count"] == 1


def test_a_status_goes_with_its_tenant_but_not_on_an_unknown_roster_or_for_another_shard(sup, start, syncer):
    install_crd(sup)
    names = [f"t{number}" for number in range(20)]
    (stays, leaves, *_), (of_other, *_) = (
        [name for name in names if Shard(number, 2).serves(f"{NAMESPACE}/{name}")] for number in (0, 1)
    )
    ids = {name: sup.register("not a kubeconfig", name) for name in (stays, leaves, of_other)}
    settings = {"policies": [{"paused": True}]}
    first, second = start("--shard=0/2", **settings), start("--shard=1/2", **settings)
    eventually(lambda: tenants_with_status(sup) == set(ids.values()))
    assert syncer("status").returncode == 0

    assert second.stop() == 0
    result = syncer("status", "-o", "json")
    assert (result.returncode, "for shard 1/2" in result.stderr, "0/2" in result.stderr) == (1, True, False)
    assert [each["tenant"] for each in json.loads(result.stdout)["tenants"] if each["stale"]] == [
        ids[of_other]
    ]
    assert first.stop() == 0
    for name in (leaves, of_other):
        sup.delete(SECRETS, name)

    no_secrets = (["*"], ["tenantstatuses", "leases", "storageclasses", "virtualclusters"], ["*"])
    start("--shard=0/2", kubeconfig=sup.grant("syncer", [no_secrets]), **settings)
    for name in (stays, leaves):
        status_of(sup, ids[name], lambda s: ready(s) == ("Unknown", "RegistrationUnreadable"))
    sup.grant("syncer", [(["*"], ["*"], ["*"])])
    status_of(sup, ids[stays], lambda s: ready(s) == ("Unknown", "Paused"))
    eventually(lambda: tenants_with_status(sup) == {ids[stays], ids[of_other]})

    sup.delete(SECRETS, stays)
    eventually(lambda: tenants_with_status(sup) == {ids[of_other]})
    assert ready(status_of(sup, ids[of_other])) == ("Unknown", "Paused")


def only(*resources):
    return ["*"], ["tenantstatuses", "leases", "events", "namespaces", "virtualclusters", *resources], ["*"]


def test_no_tenant_is_ready_while_supers_classes_are_forbidden(sup, tenant, start, syncer):
    install_crd(sup)
    sup.create(CLASSES, published("standard"))
    red = sup.register(tenant)
    start(kubeconfig=sup.grant("syncer", [only("secrets")]), ready=False)
    status_of(sup, red, lambda status: ready(status) == ("False", "SuperUnreadable"))
    assert syncer("status").returncode == 1
    sup.grant("syncer", [EVERYTHING])
    status_of(sup, red, is_ready)


def test_a_new_leader_that_cannot_list_supers_classes_says_so(sup, tenant, start, behind_proxy):
    install_crd(sup)
    proxy, red = behind_proxy(sup), sup.register(tenant)
    daemon = start()
    status_of(sup, red, is_ready)
    daemon.stop()
    proxy.inject(faults.status(500), faults.class_list, math.inf)
    start(kubeconfig=proxy.config(), ready=False)
    status_of(sup, red, lambda status: ready(status) == ("False", "SuperUnreadable"))
    proxy.heal()
    status_of(sup, red, is_ready)


def test_it_fails_while_tenants_may_be_missing(sup, tenant, start, syncer):
    def says(words):
        result = syncer("status")
        return result.returncode == 1 and words in result.stderr

    install_crd(sup)
    sup.register(tenant)
    start(kubeconfig=sup.grant("syncer", [only("storageclasses")]), ready=False)
    eventually(lambda: says("has not read all registrations"))
    sup.grant("syncer", [EVERYTHING])
    eventually(lambda: syncer("status").returncode == 0, 75)


def test_plan_says_when_one_shard_has_no_daemon(sup, start, syncer):
    def is_running():
        return "No daemon is running" not in syncer("plan").stdout

    install_crd(sup)
    _, second = start("--shard=0/2"), start("--shard=1/2")
    eventually(is_running)
    assert (second.stop(), is_running()) == (0, False)


def test_a_recovery_is_announced_without_the_crd(sup, tenant, start):
    sup.register("not a kubeconfig", "red")
    start()
    sup.event("TenantUnhealthy", "red")
    sup.register(tenant)
    assert sup.event("TenantRecovered", "red")["type"] == "Normal"


def test_a_late_probe_changes_nothing_and_the_condition_goes_with_admission(sup, tenant, start, behind_proxy):
    install_crd(sup)
    proxy = behind_proxy(tenant)
    red = sup.register(proxy.config(), "red")
    daemon = start(admission=True)
    before = status_of(
        sup, red, lambda status: condition(status, "WebhookReachable") == "True" and "classes" in status
    )
    daemon.stop()
    probes = proxy.inject(faults.no_reply, faults.about_class("class-syncer-probe"), times=math.inf)
    daemon = start(admission=True).wait_for("synced")
    consistently(lambda: status_of(sup, red) == before, ALL_DELAYS)
    assert probes.hits
    daemon.stop()
    start()
    status_of(sup, red, lambda status: condition(status, "WebhookReachable") is None)
