"""Tenants come and go with their platforms' objects. The platforms themselves do not run here."""

import hashlib

import pytest

from tests.cluster import platforms
from tests.cluster.helpers import annotate, come_to_rest, copy_of, has_classes, labels, uid
from tests.cluster.platforms import HOME, VIRTUALCLUSTER_CRD, VIRTUALCLUSTERS, Registered, custom, encoded
from tests.support.objects import CLASSES, DEFAULT, NAMESPACE, RBAC, local_storage, published
from tests.support.waiting import consistently, eventually

EVERYTHING = [(["*"], ["*"], ["*"])]
SOURCES = ["secret", "virtualcluster", "vcluster", "k3k", "cluster-api"]


@pytest.mark.parametrize("source", SOURCES)
def test_a_tenant_is_registered_rotated_and_removed(source, sup, tenant, start):
    sup.create(CLASSES, published("first"))
    registered = getattr(platforms, source.replace("-", "_"))(sup, "red", tenant.grant("old", EVERYTHING))
    daemon = start(sources=SOURCES).wait_for("synced")
    tenant_id = f"{NAMESPACE if source == 'secret' else HOME}/red"
    assert daemon.metric("syncer_tenant_synced", tenant=tenant_id) == 1
    has_classes(tenant, "first")

    tenant.delete(f"{RBAC}/clusterrolebindings", "old")
    eventually(lambda: tenant.kubectl("auth", "can-i", "create", "sc", "--as=old").returncode)
    sup.create(CLASSES, published("second"))
    daemon.wait_for("unauthorized")
    registered.rotate(tenant.grant("new", EVERYTHING))
    has_classes(tenant, "first", "second")
    daemon.wait_for("synced")

    registered.remove()
    eventually(lambda: not daemon.samples("syncer_tenant_synced"))
    secrets = [
        each["requestURI"]
        for each in sup.requests()
        if each.get("objectRef", {}).get("resource") == "secrets"
    ]
    assert secrets
    assert all("Selector=" in uri for uri in secrets)


def test_a_virtualcluster_api_that_arrives_later_is_followed_through_its_phases(sup, tenant, other, start):
    daemon = start()
    inline = {"annotations": {"tenancy.x-k8s.io/admin-kubeconfig": encoded(tenant.config())}}
    custom(sup, VIRTUALCLUSTER_CRD, VIRTUALCLUSTERS, "inline", inline, status={"phase": "Creating"})
    named = {"annotations": {"tenancy.x-k8s.io/secret.admin-kubeconfig": "own-name"}}
    cluster = custom(sup, VIRTUALCLUSTER_CRD, VIRTUALCLUSTERS, "named", named, status={"phase": "Running"})
    assert "own-name does not exist" in sup.event("TenantUnhealthy", "named")["message"]
    root = f"{HOME}-{hashlib.sha256(uid(cluster).encode()).hexdigest()[:6]}-named"
    Registered(
        sup, root, {"name": "own-name"}, "value", other.config(f"https://[localhost]:{other.plane.port}")
    )
    daemon.wait_for("synced")
    assert not tenant.requests()

    sup.patch(VIRTUALCLUSTERS, "inline", {"status": {"phase": "Running"}})
    daemon.wait_for("synced", 2)
    sup.patch(VIRTUALCLUSTERS, "named", {"status": {"phase": "Updating"}})
    sup.patch(VIRTUALCLUSTERS, "inline", {"status": {"phase": "Error"}})
    eventually(
        lambda: (
            [each.labels["tenant"] for each in daemon.samples("syncer_tenant_synced")] == [f"{HOME}/named"]
        )
    )


def test_secrets_that_only_look_like_registrations_are_ignored(sup, tenant, other, start):
    reflections = [
        {"labels": {"vcluster.loft.sh/managed-by": "x"}},
        {"labels": {"k3k.io/clusterName": "x"}},
        annotate({"tenancy.x-k8s.io/cluster": "x"})["metadata"],
    ]
    for number, marks in enumerate(reflections):
        own = {"app": "vcluster", "vcluster-name": f"r{number}", "class-syncer/tenant": "true"}
        metadata = {**marks, "name": f"vc-r{number}", "labels": own | marks.get("labels", {})}
        Registered(sup, NAMESPACE, metadata, "config", other.config())
    exported = {"name": "exported", "labels": {"app": "vcluster", "vcluster-name": "red"}}
    Registered(sup, HOME, exported, "config", other.config())
    authority = {"name": "blue-ca", "labels": {"cluster.x-k8s.io/cluster-name": "blue"}}
    Registered(sup, HOME, authority, "value", other.config(), type="cluster.x-k8s.io/secret")
    platforms.vcluster(sup, "red", tenant.config())
    platforms.cluster_api(sup, "red", other.config())  # the same id, from a later source
    daemon = start(sources=SOURCES).wait_for("synced")
    assert daemon.metric("syncer_tenants") == 1
    assert not other.requests()


def test_a_vcluster_is_reached_by_its_short_name_and_left_alone_while_it_sleeps(sup, tenant, start):
    # With this name and namespace, <name>.<namespace> is the loopback address that the certificate holds.
    platforms.vcluster(sup, "127.0.0", tenant.config(f"https://127.0.0.1.svc:{tenant.plane.port}"), "1")
    sup.create(CLASSES, published("first"))
    daemon = start(sources=["vcluster"]).wait_for("synced")
    assert "vcluster.loft.sh/controlled-by" in labels(copy_of(tenant, "first"))
    come_to_rest(tenant)

    deployments, app = "/apis/apps/v1/namespaces/1/deployments", {"app": "vcluster"}
    pod = {"metadata": {"labels": app}, "spec": {"containers": [{"name": "syncer", "image": "vcluster"}]}}
    metadata = {"name": "127.0.0", "labels": app, "annotations": {"loft.sh/paused": "true"}}
    sup.create(
        deployments, {"metadata": metadata, "spec": {"selector": {"matchLabels": app}, "template": pod}}
    )
    daemon.wait_for("paused")
    sup.create(CLASSES, published("second"))
    consistently(lambda: list(tenant.classes()) == ["first"] and not sup.events(), 1)
    sup.patch(deployments, "127.0.0", annotate({"loft.sh/paused": None}))
    has_classes(tenant, "first", "second")


def test_tenants_with_their_own_nodes_keep_their_classes_and_get_no_default(sup, tenant, other, start):
    sup.create(CLASSES, published("standard", annotations=DEFAULT))
    platforms.cluster_api(sup, "red", tenant.config())
    platforms.k3k(sup, "blue", other.config(), mode="virtual")
    custom(sup, platforms.CLUSTER_API_CRD, platforms.CLUSTER_API_CLUSTERS, "red", spec={})
    for cluster in (tenant, other):
        cluster.create(CLASSES, local_storage())
    named = {"tenantSelector": {"matchLabels": {"default": "yes"}}, "defaultClass": "standard"}
    daemon = start(sources=SOURCES, gracePeriod="0", policies=[named]).wait_for("synced", 2)
    come_to_rest(tenant, other)
    for cluster in (tenant, other):
        assert (sorted(cluster.classes()), cluster.defaults()) == (["local-storage", "standard"], [])
        assert not cluster.events(name="local-storage")
    sup.patch(platforms.CLUSTER_API_CLUSTERS, "red", {"metadata": {"labels": {"default": "yes"}}})
    eventually(lambda: tenant.defaults() == ["standard"])
    sup.patch(platforms.CLUSTER_API_CLUSTERS, "red", {"spec": {"paused": True}})
    daemon.wait_for("paused")
    sup.delete(platforms.CLUSTER_API_CLUSTERS, "red")  # its Secret outlives it, and has none of its labels
    eventually(lambda: daemon.metric("syncer_tenants") == 1)
    assert tenant.defaults() == ["standard"]


def test_it_backs_off_from_a_platform_sync_that_wins_and_tells_the_operator_once(sup, tenant, start):
    gold = published("gold", {"tier": "gold"})
    sup.create(CLASSES, gold)
    sup.register(tenant)
    start(policies=[{"classSelector": {"matchLabels": {"tier": "basic"}}}], gracePeriod="0").wait_for(
        "synced"
    )

    def go_syncer_sweeps():
        tenant.call("POST", CLASSES, gold)
        return sup.events("Contested")

    eventually(go_syncer_sweeps)
    consistently(lambda: [event["count"] for event in go_syncer_sweeps()] == [1], 3)
    assert len(tenant.writes("storageclasses")) <= 6
