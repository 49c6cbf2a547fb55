"""The real daemon on the shipped RBAC: nothing that it asks is forbidden, and the grants are needed."""

import base64

import yaml

from syncer.rules.kinds import KINDS
from syncer.supercluster.platforms import PLATFORMS
from tests.deploy.access import forbidden, granted, service_account_config, used
from tests.deploy.certificates import own_certificate
from tests.deploy.chart import ROOT, render
from tests.support.objects import (
    CLAIMS,
    CLASSES,
    NAMESPACE,
    RBAC,
    SECRETS,
    WEBHOOKS,
    claim,
    crd,
    local_storage,
    published,
)
from tests.support.waiting import eventually

ALIASES = "class-syncer/aliases"
OPTIONAL_APIS = [
    crd("snapshot.storage.k8s.io", "VolumeSnapshotClass", "volumesnapshotclasses", scope="Cluster"),
    crd("tenancy.x-k8s.io", "VirtualCluster", "virtualclusters", "v1alpha1"),
    crd("k3k.io", "Cluster", "clusters", "v1beta1"),
    crd("cluster.x-k8s.io", "Cluster", "clusters", "v1beta1"),
    crd("kamaji.clastix.io", "TenantControlPlane", "tenantcontrolplanes", "v1alpha1"),
]


def chart_grants(sup):
    return granted(
        sup.get(f"{RBAC}/clusterroles", f"class-syncer:{NAMESPACE}"),
        sup.get(f"{RBAC}/namespaces/{NAMESPACE}/roles", "class-syncer"),
    )


def refuses(tenant, name):
    return tenant.call("POST", CLASSES, local_storage(name))[0] == 403


def test_the_chart_knows_each_source_and_whether_it_has_counterparts():
    for name, platform in PLATFORMS.items():
        grants = granted(*render("ClusterRole", settings={"sources": [name]}).values())
        assert (("watch", "persistentvolumeclaims") in grants) == platform.has_counterparts, name


def test_an_install_with_no_values_syncs_warns_and_removes_nothing(sup, tenant, install, run_pod):
    install()
    tenant.create(CLASSES, local_storage())
    sup.create(CLASSES, published("fast", annotations={ALIASES: "gp2"}))
    sup.register(tenant)
    sup.register("not a kubeconfig", "broken")
    daemon = run_pod()

    eventually(lambda: set(tenant.classes()) == {"fast", "gp2", "local-storage"})
    tenant.event("NotSupported", "local-storage")
    sup.event("TenantUnhealthy", "broken")
    eventually(lambda: daemon.metric("syncer_tenant_webhook_reachable") == 1)
    sup.patch(CLASSES, "fast", {"allowVolumeExpansion": True})
    eventually(lambda: sup.classes()["gp2"].get("allowVolumeExpansion"))
    assert daemon.stop() == 0
    assert forbidden(sup) == set()


def test_every_source_and_kind_uses_what_the_chart_grants_and_no_more(sup, tenant, install, run_pod):
    for definition in OPTIONAL_APIS:
        sup.install(definition)
    settings = {
        "sources": list(PLATFORMS),
        "kinds": list(KINDS),
        "withdrawDelay": "0s",
        "policies": [{"namespaceSelector": {"matchLabels": {"team": "a"}}}],
    }
    install(settings=settings, shards=2)
    sup.create(CLASSES, published("fast", annotations={ALIASES: "gp2"}))
    kubeconfig = base64.b64encode(yaml.safe_dump(tenant.config()).encode()).decode()
    virtual_cluster = {
        "apiVersion": "tenancy.x-k8s.io/v1alpha1",
        "kind": "VirtualCluster",
        "metadata": {"name": "red", "annotations": {"tenancy.x-k8s.io/admin-kubeconfig": kubeconfig}},
        "status": {"phase": "Running"},
    }
    sup.create("/apis/tenancy.x-k8s.io/v1alpha1/namespaces/default/virtualclusters", virtual_cluster)
    sup.register("not a kubeconfig", "broken")
    daemons = [run_pod(), run_pod("class-syncer-1")]

    eventually(lambda: set(tenant.classes()) == {"fast", "gp2"})
    sup.event("TenantUnhealthy", "broken")
    sup.patch(CLASSES, "fast", {"allowVolumeExpansion": True})
    eventually(lambda: sup.classes()["gp2"].get("allowVolumeExpansion"))
    sup.patch(CLASSES, "fast", {"metadata": {"annotations": {ALIASES: None}}})
    eventually(lambda: set(tenant.classes()) == {"fast"})
    eventually(lambda: set(sup.classes()) == {"fast"}, 90)  # the first shard may have to look again
    sup.patch(SECRETS, "class-syncer-webhook", {"data": {"tls.crt": ""}})
    eventually(lambda: sup.get(SECRETS, "class-syncer-webhook")["data"]["tls.crt"])
    assert [daemon.stop() for daemon in daemons] == [0, 0]

    assert forbidden(sup) == set()
    # An Event is patched when its problem has lasted 50 minutes.
    assert chart_grants(sup) - used(sup) <= {("patch", "events")}


def test_with_its_own_certificate_and_every_switch_off_it_still_refuses(sup, tenant, install, run_pod):
    sup.create(SECRETS, {"metadata": {"name": "own"}, "stringData": own_certificate("127.0.0.1", days=90)})
    install(
        settings={"sources": ["secret"], "mode": "enforce"},
        webhook={"certSecret": "own"},
        rbac={"aliases": False, "provisioningStalled": False},
    )
    sup.register(tenant)
    daemon = run_pod()
    eventually(lambda: daemon.metric("syncer_tenant_webhook_reachable") == 1)
    assert refuses(tenant, "mine")
    assert forbidden(sup) == set()


def test_a_missing_permission_is_audited_and_costs_only_its_feature(sup, tenant, install, run_pod):
    install(rbac={"aliases": False})
    sup.create(CLASSES, published("fast", annotations={ALIASES: "gp2"}))
    sup.register(tenant)
    run_pod()
    sup.event("AliasRefused", "fast")
    eventually(lambda: set(tenant.classes()) == {"fast"})
    eventually(lambda: forbidden(sup) == {("create", "storageclasses.storage.k8s.io")})


def test_the_least_tenant_credential_is_enough(sup, tenant, start, syncer):
    objects = list(yaml.safe_load_all((ROOT / "config/tenant-rbac.yaml").read_text()))
    for item in objects:
        api = RBAC if "rbac" in item["apiVersion"] else "/api/v1"
        where = "/namespaces/kube-system" if "namespace" in item["metadata"] else ""
        tenant.create(f"{api}{where}/{item['kind'].lower()}s", item)
    sup.register(service_account_config(tenant, "kube-system", "class-syncer"), "red")
    sup.create(CLASSES, published("fast"))
    sup.create(CLASSES, published("slow"))  # a tenant's last class is not withdrawn
    tenant.create(CLASSES, local_storage())
    tenant.create(CLAIMS, claim("data", storageClassName="missing"))
    daemon = start(admission=True)

    tenant.event("Removed", "local-storage")
    tenant.event("ClassNotOffered", "data")
    eventually(lambda: daemon.metric("syncer_tenant_webhook_reachable") == 1)
    assert refuses(tenant, "mine")
    tenant.event("Rejected", "mine")
    assert refuses(tenant, "mine")
    eventually(lambda: tenant.event("Rejected", "mine")["count"] == 2)
    tenant.patch(WEBHOOKS, "class-syncer", {"webhooks": []})
    eventually(lambda: tenant.get(WEBHOOKS, "class-syncer").get("webhooks"))
    sup.patch(CLASSES, "fast", {"allowVolumeExpansion": True})
    tenant.event("Updated", "fast")
    sup.delete(CLASSES, "fast")
    tenant.event("Withdrawn", "fast")
    eventually(lambda: "Withdrawn" in [line["reason"] for line in tenant.log()])
    assert daemon.stop() == 0
    assert syncer("uninstall", "--yes").returncode == 0
    assert tenant.items(WEBHOOKS) == []

    assert forbidden(tenant) == set()
    # A saved manifest is deleted after 30 days, and a class is read again only after a conflict.
    unused = granted(*(item for item in objects if "rules" in item)) - used(tenant)
    seldom = {("delete", "configmaps"), ("get", "storageclasses.storage.k8s.io")}
    # For a platform that retries, a StatefulSet's claim, and a tenant with its own nodes.
    elsewhere = {("patch", "persistentvolumeclaims"), ("list", "statefulsets.apps")}
    elsewhere |= {
        (verb, f"{kind}.storage.k8s.io") for verb in ("list", "watch") for kind in ("csinodes", "csidrivers")
    }
    assert unused <= seldom | elsewhere
