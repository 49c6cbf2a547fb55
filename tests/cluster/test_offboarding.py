"""syncer uninstall, for one tenant and with --purge."""

import json
import time

import yaml

from syncer.cli.daemons import daemon_is_running
from syncer.kube.auth import kubeconfig
from syncer.kube.client import Client
from tests.cluster.helpers import annotations, guarding, has_classes, label, labels, uid
from tests.deploy.access import service_account_config
from tests.deploy.chart import ROOT
from tests.support.objects import (
    CLASSES,
    CONFIG_MAPS,
    DEFAULT,
    LEASES,
    NAMESPACE,
    RBAC,
    SECRETS,
    WEBHOOKS,
    local_storage,
    published,
)
from tests.support.statuses import install_crd
from tests.support.waiting import eventually

PRIORITIES = "/apis/scheduling.k8s.io/v1/priorityclasses"
PAUSING = [{"tenantSelector": {"matchLabels": {"leaving": "true"}}, "paused": True}]


def test_one_tenant_leaves_beside_a_running_daemon_once_it_is_paused(sup, tenant, other, start, syncer):
    marks = {**DEFAULT, "class-syncer/aliases": "gp2"}
    sup.create(CLASSES, published("standard", {"tier": "basic"}, marks))
    public = published("")["metadata"]["labels"]
    sup.create(PRIORITIES, {"metadata": {"name": "high", "labels": public}, "value": 10})
    for cluster in (tenant, other):
        cluster.adopt(PRIORITIES, "high")
    tenant.create(CLASSES, local_storage())
    red, _ = sup.register(tenant), sup.register(other)
    kinds = ["StorageClass", "PriorityClass"]
    daemon = guarding(start("--leader-elect", admission=True, policies=PAUSING, kinds=kinds), 2)
    tenant.event("Removed")
    copies = has_classes(tenant, "standard", "gp2")

    def uninstall(*flags):
        return syncer("uninstall", "--yes", *flags, policies=PAUSING)

    assert "is not registered" in uninstall("--tenant=").stderr
    refused = uninstall("--tenant", red)
    assert (refused.returncode, "paused: true" in refused.stderr) == (2, True)
    assert tenant.get(WEBHOOKS, "class-syncer")

    sup.patch(SECRETS, "red", label(leaving="true"))
    daemon.wait_for("paused")
    assert uninstall("--tenant", red).returncode == 0
    assert tenant.get(WEBHOOKS, "class-syncer") is None
    assert ("was uninstalled" in tenant.summary(), "enforce" in tenant.summary()) == (True, False)
    assert "Removed" in [line["reason"] for line in tenant.log()]
    assert tenant.classes() == copies

    purged = uninstall("--tenant", red, "--purge")
    assert (purged.returncode, "copies unmarked: 3" in purged.stdout) == (0, True), purged.stdout
    assert tenant.get(CONFIG_MAPS, "class-syncer") is None
    left = tenant.classes()
    assert [uid(each) for each in left.values()] == [uid(each) for each in copies.values()]
    assert (labels(left["standard"]), annotations(left["standard"])) == ({"tier": "basic"}, DEFAULT)
    for each in (left["gp2"], tenant.get(PRIORITIES, "high")):
        assert "class-syncer/" not in str([labels(each), annotations(each)])
    assert len(tenant.saved()) == 1
    assert other.get(WEBHOOKS, "class-syncer")
    assert "Mode: enforce" in other.summary()

    sup.patch(SECRETS, "red", label(leaving=None))
    tenant.event("Adopted", "standard")
    eventually(lambda: "Mode: enforce" in tenant.summary())


def test_the_least_credential_can_purge_and_one_without_admission_does_what_it_can(
    sup, tenant, start, syncer
):
    for item in yaml.safe_load_all((ROOT / "config/tenant-rbac.yaml").read_text()):
        api = RBAC if "rbac" in item["apiVersion"] else "/api/v1"
        where = "/namespaces/kube-system" if "namespace" in item["metadata"] else ""
        tenant.create(f"{api}{where}/{item['kind'].lower()}s", item)
    sup.register(service_account_config(tenant, "kube-system", "class-syncer"), "red")
    sup.create(CLASSES, published("standard"))
    assert start().wait_for("synced").stop() == 0

    roles = f"{RBAC}/clusterroles"
    rules = tenant.get(roles, "class-syncer")["rules"]
    tenant.patch(roles, "class-syncer", {"rules": [rule for rule in rules if "admission" not in str(rule)]})
    result = syncer("uninstall", "--yes")
    assert (result.returncode, "the rest not reached" in result.stdout) == (2, True), result.stdout
    assert "was uninstalled" in tenant.summary()

    tenant.patch(roles, "class-syncer", {"rules": rules})
    assert syncer("uninstall", "--yes", "--purge").returncode == 0
    assert (labels(tenant.classes()["standard"]), tenant.summary()) == ({}, "")


def test_it_refuses_beside_any_daemon_and_works_once_the_last_has_stopped(sup, tenant, start, syncer):
    """These have no status CRD and no --leader-elect."""

    def refuses():
        result = syncer("uninstall", "--yes", "--purge")
        return result.returncode == 2 and "Stop the daemon first" in result.stderr

    def plan_sees_it():
        return json.loads(syncer("plan", "-o", "json").stdout)["daemonRunning"]

    sup.create(CLASSES, published("standard"))
    sup.register(tenant)
    first, second, twin = (start(f"--shard={number}/2", ready=False) for number in (0, 1, 1))
    for daemon in (first, second, twin):
        daemon.ready()
    copies = has_classes(tenant, "standard")
    assert refuses()
    assert plan_sees_it() is True
    assert (first.stop(), second.stop()) == (0, 0)
    assert refuses()
    assert plan_sees_it() is False
    assert tenant.classes() == copies

    assert twin.stop() == 0
    assert syncer("uninstall", "--yes", "--purge").returncode == 0
    assert labels(tenant.classes()["standard"]) == {}


def test_it_refuses_where_it_cannot_tell_and_status_says_that_none_is_kept(sup, tenant, start, syncer):
    def allowed(user, *more):
        resources = ["secrets", "namespaces", "events", "storageclasses", "virtualclusters", *more]
        return sup.grant(user, [(["*"], resources, ["*"])])

    install_crd(sup)
    red = sup.register(tenant, labels={"leaving": "true"})
    start(kubeconfig=allowed("no-statuses", "leases")).wait_for("synced")
    before, blind = eventually(tenant.summary), allowed("no-leases")
    for flags in ([], ["--tenant", red]):
        result = syncer("uninstall", "--yes", "--purge", *flags, kubeconfig=blind, policies=PAUSING)
        assert (result.returncode, "whether a daemon is running" in result.stderr) == (2, True), flags
    assert tenant.summary() == before

    status = syncer("status")
    assert (status.returncode, "cannot write statuses" in status.stderr) == (1, True)
    assert "Stop the daemon first" in syncer("uninstall", "--yes").stderr


async def test_a_crashed_daemon_is_forgotten_and_a_standby_counts_whatever_our_clock_says(
    sup, start, monkeypatch
):
    crashed = "process.class-syncer/0a1b2c3d"
    marks = {crashed: "0/1 2020-01-01T00:00:00.000000Z gone"}
    sup.create(LEASES, {"metadata": {"name": "class-syncer-status", "annotations": marks}})
    spec = {
        "holderIdentity": "gone",
        "leaseDurationSeconds": 3600,
        "renewTime": "2020-01-01T00:00:00.000000Z",
    }
    sup.create(LEASES, {"metadata": {"name": "class-syncer"}, "spec": spec})  # a standby waits out its term
    async with Client(kubeconfig.parse(yaml.safe_dump(sup.config()).encode()), "super") as client:
        assert await daemon_is_running(client, NAMESPACE) is False
        standby = start("--leader-elect")
        eventually(lambda: crashed not in annotations(sup.get(LEASES, "class-syncer-status")))
        right = time.time
        monkeypatch.setattr(time, "time", lambda: right() + 3600)
        assert await daemon_is_running(client, NAMESPACE) is True
    assert not standby.leads()
