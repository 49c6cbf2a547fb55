"""syncer uninstall, for one tenant and with --purge."""

import yaml

from tests.cluster.helpers import annotations, guarding, has_classes, label, labels, uid
from tests.deploy.access import service_account_config
from tests.deploy.chart import ROOT
from tests.support.objects import (
    CLASSES,
    CONFIG_MAPS,
    DEFAULT,
    RBAC,
    SECRETS,
    WEBHOOKS,
    local_storage,
    published,
)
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
