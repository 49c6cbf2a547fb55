"""Tenants come and go with their platforms' objects. The platforms themselves do not run here."""

import hashlib
import json

import pytest

from tests.cluster import platforms
from tests.cluster.helpers import annotate, come_to_rest, copy_of, has_classes, labels, uid
from tests.cluster.platforms import HOME, VIRTUALCLUSTER_CRD, VIRTUALCLUSTERS, Registered, custom, encoded
from tests.support.objects import CLASSES, DEFAULT, NAMESPACE, RBAC, SECRETS, crd, local_storage, published
from tests.support.waiting import consistently, eventually

EVERYTHING = [(["*"], ["*"], ["*"])]
SOURCES = ["secret", "virtualcluster", "vcluster", "k3k", "cluster-api", "kamaji"]


def passed_over(daemon):
    return sorted(line["object"] for line in daemon.logs(event="passed over"))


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


def test_secrets_that_only_look_like_registrations_are_passed_over_and_named_once(sup, tenant, other, start):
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
    certificates = {"name": "red-certs", "labels": exported["labels"]}
    Registered(sup, HOME, certificates, "ca.crt", "")
    Registered(sup, HOME, {**authority, "name": "blue-user-kubeconfig"}, "value", other.config())
    Registered(sup, HOME, {**authority, "name": "green-kubeconfig"}, "value", other.config())
    for name, value in (("mistyped", "True"), ("switched-off", "false")):
        sup.register(other, name, {"class-syncer/tenant": value})
    platforms.vcluster_config(sup, "red", {})
    platforms.vcluster_config(sup, "old", {})
    daemon = start(sources=SOURCES).wait_for("synced")
    assert daemon.metric("syncer_tenants") == 1
    assert not other.requests()

    sup.patch(platforms.HOME_SECRETS, "exported", annotate({"changed": "yes"}))
    sup.register("not a kubeconfig", "broken")  # the roster is built again
    daemon.wait_for("invalid")
    assert passed_over(daemon) == [
        *(f"{NAMESPACE}/{name}" for name in ("mistyped", "vc-r0", "vc-r1", "vc-r2")),
        *(f"{HOME}/{name}" for name in ("exported", "green-kubeconfig", "red-kubeconfig", "vc-config-old")),
    ]
    assert "earlier source" in daemon.logs(object=f"{HOME}/red-kubeconfig")[0]["reason"]


def test_plan_names_what_is_passed_over_outside_its_output(sup, tenant, syncer):
    sup.register(tenant, "mistyped", {"class-syncer/tenant": "yes"})
    done = syncer("plan", "-o", "json")
    assert json.loads(done.stdout)["tenants"] == []
    assert f"{NAMESPACE}/mistyped" in done.stderr


def test_odd_objects_in_super_keep_no_other_tenant_from_being_served(sup, tenant, start):
    def virtualcluster(name, status, secret=None):
        metadata = {"annotations": {"tenancy.x-k8s.io/secret.admin-kubeconfig": secret}} if secret else {}
        custom(sup, VIRTUALCLUSTER_CRD, VIRTUALCLUSTERS, name, metadata, status=status)

    huge, running = "x" * 200_000, {"phase": "Running"}
    for number, status in enumerate(("Running", [1], {"phase": {"a": 1}}, {"phase": f"\x1b[2J{huge}"})):
        virtualcluster(f"odd-{number}", status)
    for number, root in enumerate(({"a": [1]}, "..", "a/b?c", huge)):
        virtualcluster(f"root-{number}", running | {"clusterNamespace": root})
    for number, secret in enumerate(("a,type=b", "\N{SNOWMAN}", huge)):
        virtualcluster(f"secret-{number}", running, secret)
    custom(sup, platforms.KAMAJI_CRD, platforms.KAMAJI_PLANES, "odd", **platforms.kamaji_status([1], {}))
    # Another project's CRD of the same name.
    sup.install(crd("k3k.io", "Cluster", "clusters", "v1beta1", scope="Cluster"))
    body = {"apiVersion": "k3k.io/v1beta1", "kind": "Cluster", "metadata": {"name": "global"}, "spec": 1}
    sup.create("/apis/k3k.io/v1beta1/clusters", body)
    sup.create(
        SECRETS,
        {
            "metadata": {"name": "empty", "labels": {"class-syncer/tenant": "true"}},
            "data": {"kubeconfig": None},
        },
    )
    platforms.virtualcluster(sup, "red", tenant.config())

    daemon = start(sources=SOURCES).wait_for("synced").wait_for("invalid", 8)
    assert passed_over(daemon) == ["global", f"{HOME}/odd", *(f"{HOME}/odd-{number}" for number in range(4))]
    assert max(map(len, daemon.text().splitlines())) < 2000
    assert max(len(each["requestURI"]) for each in sup.requests()) < 1000


def test_a_vclusters_own_settings_decide_its_mode_and_its_copies(sup, tenant, other, start):
    skipped_by_vcluster = "vcluster.loft.sh/controlled-by"
    sup.create(CLASSES, published("standard", annotations=DEFAULT))
    platforms.vcluster_config(sup, "red", {"sync": {"toHost": {"storageClasses": {"enabled": True}}}})
    platforms.vcluster_config(sup, "blue", {"privateNodes": {"enabled": True}})
    for cluster in (tenant, other):
        platforms.vcluster(sup, cluster.name, cluster.config())
        cluster.create(CLASSES, local_storage())
    start(sources=["vcluster"], gracePeriod="0").wait_for("synced", 2)
    come_to_rest(tenant, other)
    for cluster in (tenant, other):
        assert sorted(cluster.classes()) == ["local-storage", "standard"]
        assert not cluster.events(name="local-storage")
    assert (tenant.defaults(), other.defaults()) == (["standard"], [])
    assert skipped_by_vcluster not in labels(copy_of(tenant, "standard"))

    platforms.vcluster_config(sup, "red", {"sync": {"toHost": {"storageClasses": {"enabled": False}}}})
    sup.delete(platforms.HOME_SECRETS, "vc-config-blue")
    for cluster in (tenant, other):
        has_classes(cluster, "standard")
    copy_of(tenant, "standard", lambda copy: skipped_by_vcluster in labels(copy))


def test_nothing_is_removed_in_a_vcluster_while_its_settings_are_unreadable(sup, tenant, start):
    sup.create(CLASSES, published("standard"))
    platforms.vcluster_config(sup, "red", "sync: [password")
    platforms.vcluster(sup, "red", tenant.config())
    tenant.create(CLASSES, local_storage())
    daemon = start(sources=["vcluster"], gracePeriod="0")
    has_classes(tenant, "local-storage", "standard")
    sup.patch(platforms.HOME_SECRETS, "vc-config-red", annotate({"changed": "yes"}))
    consistently(lambda: "local-storage" in tenant.classes(), 2)
    assert len(daemon.logs(level="warning", secret=f"{HOME}/vc-config-red")) == 1
    assert "password" not in daemon.text()

    platforms.vcluster_config(sup, "red", {"sync": {}})
    has_classes(tenant, "standard")


def test_a_kamaji_control_plane_is_followed_through_its_statuses(sup, tenant, start):
    def becomes(status, version=None):
        sup.patch(platforms.KAMAJI_PLANES, "red", platforms.kamaji_status(status, version))

    sup.create(CLASSES, published("standard", annotations=DEFAULT))
    tenant.create(CLASSES, local_storage())
    platforms.kamaji(sup, "red", tenant.config(), "NotReady")
    daemon = start(sources=["kamaji"], gracePeriod="0")
    eventually(lambda: passed_over(daemon) == [f"{HOME}/red"])
    assert not tenant.requests()
    for paused, served in (("Sleeping", "Ready"), ("WriteLimited", "NotReady"), ("Migrating", "Upgrading")):
        becomes(paused, "v1.34.0")
        daemon.wait_for("paused")
        becomes(served, "v1.34.0")
        daemon.wait_for("synced")
    come_to_rest(tenant)
    assert (sorted(tenant.classes()), tenant.defaults()) == (["local-storage", "standard"], [])
    sup.delete(platforms.HOME_SECRETS, "red-admin-kubeconfig")
    assert "red-admin-kubeconfig does not exist" in sup.event("TenantUnhealthy", "red")["message"]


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
    platforms.cluster_api(sup, "red", tenant.config(), secret_type="Opaque")  # as several providers leave it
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
