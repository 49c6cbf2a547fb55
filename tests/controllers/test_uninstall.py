"""`syncer uninstall`, when part of the installation has gone before it, or another is beside it."""

import time

import pytest

from tests.cluster import platforms
from tests.controllers.harness.daemon import run_command
from tests.support.daemon import common_flags
from tests.support.objects import CLASSES, CRDS, LEASES, NAMESPACE, NAMESPACES, SECRETS, WEBHOOKS, published
from tests.support.statuses import GROUP, STATUSES, install_crd, status_of
from tests.support.waiting import eventually


@pytest.fixture
def without_settings(loop, sup, tmp_path):
    def run(*flags, kubeconfig=None):
        super_flag, _ = common_flags(tmp_path / "uninstall", kubeconfig or sup.config(), {})
        return run_command(loop, ["uninstall", "--yes", super_flag, *flags])

    return run


@pytest.mark.parametrize("source", ["vcluster", "k3k", "kamaji", "secret"])
def test_with_the_settings_pruned_it_finds_the_tenants_of_any_source(
    sup, tenant, start, without_settings, source
):
    sup.create(CLASSES, published("standard"))
    getattr(platforms, source)(sup, "red", tenant.config())
    daemon = start(admission=True, sources=[source])
    eventually(lambda: tenant.get(WEBHOOKS, "class-syncer"))
    assert daemon.stop() == 0

    result = without_settings()
    assert (result.returncode, tenant.items(WEBHOOKS)) == (0, []), result.stdout


def test_with_no_settings_and_no_tenant_it_fails_and_says_what_it_needs(sup, without_settings, syncer):
    sup.namespace(NAMESPACE)
    result = without_settings()
    assert (result.returncode, "--config" in result.stdout) == (2, True)
    assert syncer("uninstall", "--yes").returncode == 0


def test_without_the_namespace_it_cleans_what_it_finds_and_fails(sup, tenant, start, syncer):
    platforms.vcluster(sup, "red", tenant.config())
    daemon = start(admission=True, sources=["vcluster"])
    eventually(lambda: tenant.get(WEBHOOKS, "class-syncer"))
    assert daemon.stop() == 0

    result = syncer("uninstall", "--yes", "--namespace=deleted", sources=["secret", "vcluster"])
    assert (result.returncode, tenant.items(WEBHOOKS)) == (2, [])
    assert "The namespace deleted does not exist" in result.stdout
    assert syncer("uninstall", "--yes", "--namespace=deleted", sources=["vcluster"]).returncode == 0


def test_a_tenant_whose_registration_went_first_is_named(sup, tenant, start, syncer):
    install_crd(sup)
    red = sup.register(tenant, "red")
    daemon = start(admission=True)
    status_of(sup, red)
    assert daemon.stop() == 0
    sup.delete(SECRETS, "red")

    result = syncer("uninstall", "--yes")
    assert (result.returncode, f"{red}: not reached" in result.stdout) == (2, True)
    assert f"kubectl -n {NAMESPACE} delete tenantstatus {NAMESPACE}.red" in result.stdout
    sup.delete(STATUSES, f"{NAMESPACE}.red")
    assert syncer("uninstall", "--yes").returncode == 0


@pytest.mark.parametrize("flags", [[], ["--leader-elect"]])
def test_it_waits_out_the_leases_of_a_daemon_that_could_not_release_them(sup, tenant, start, syncer, flags):
    """Helm deletes the daemon's RBAC while its pod is stopping."""
    sup.register(tenant)
    daemon = start(*flags, admission=True)
    eventually(lambda: tenant.get(WEBHOOKS, "class-syncer"))
    refused = syncer("uninstall", "--yes")
    assert (refused.returncode, "Stop the daemon first" in refused.stderr) == (2, True)
    daemon.kill()

    result = syncer("uninstall", "--yes")
    assert (result.returncode, tenant.items(WEBHOOKS)) == (0, []), result.stderr
    assert "Waiting" in result.stderr


def test_a_namespace_that_is_being_deleted_counts_as_gone(sup, tenant, start, syncer):
    sup.register(tenant, "red")
    daemon = start(admission=True)
    eventually(lambda: tenant.get(WEBHOOKS, "class-syncer"))
    assert daemon.stop() == 0
    sup.patch(NAMESPACES, NAMESPACE, {"metadata": {"finalizers": ["example.com/held"]}})
    sup.delete(NAMESPACES, NAMESPACE)
    sup.delete(SECRETS, "red")

    result = syncer("uninstall", "--yes")
    assert (result.returncode, "Register them again" in result.stdout) == (2, True), result.stdout


def test_without_the_crd_the_daemons_last_count_shows_that_tenants_are_missing(
    sup, tenant, other, start, syncer
):
    install_crd(sup)
    ids = [sup.register(tenant, "red"), sup.register(other, "blue")]
    daemon = start(admission=True)
    for id_ in ids:
        status_of(sup, id_)
    assert daemon.stop() == 0
    sup.delete(CRDS, f"tenantstatuses.{GROUP}")
    assert syncer("uninstall", "--yes").returncode == 0
    sup.delete(SECRETS, "red")

    result = syncer("uninstall", "--yes")
    assert (result.returncode, "last served: 2" in result.stdout) == (2, True), result.stdout
    assert f"kubectl -n {NAMESPACE} delete lease class-syncer-status" in result.stdout
    sup.delete(LEASES, "class-syncer-status")
    assert syncer("uninstall", "--yes").returncode == 0


def test_the_tenants_of_another_release_are_left_while_it_runs(sup, tenant, other, start, without_settings):
    install_crd(sup)
    sup.create(CLASSES, published("standard"))
    sup.namespace("first")
    platforms.vcluster(sup, "red", tenant.config())
    platforms.kamaji(sup, "blue", other.config())
    first = start("--namespace=first", admission=True, sources=["kamaji"])
    second = start(admission=True, sources=["vcluster"])
    red = f"{platforms.HOME}/red"
    status_of(sup, red)
    eventually(lambda: tenant.get(WEBHOOKS, "class-syncer") and other.get(WEBHOOKS, "class-syncer"))
    assert first.stop() == 0
    before = tenant.items(WEBHOOKS), tenant.classes()

    result = without_settings("--namespace=first", "--purge")
    assert (tenant.items(WEBHOOKS), tenant.classes()) == before
    assert (result.returncode, other.items(WEBHOOKS)) == (0, []), result.stdout
    assert f"{red}: left alone, since the daemon in namespace {NAMESPACE} serves it" in result.stdout
    refused = without_settings("--namespace=first", f"--tenant={red}")
    assert (refused.returncode, tenant.items(WEBHOOKS)) == (2, before[0])

    assert second.stop() == 0
    assert (without_settings("--namespace=first").returncode, tenant.items(WEBHOOKS)) == (0, [])


@pytest.mark.parametrize("was_ours", [False, True])
def test_a_tenant_that_another_release_pauses_is_left_unless_it_was_ours(
    sup, tenant, start, without_settings, was_ours
):
    install_crd(sup)
    sup.namespace("first")
    platforms.vcluster(sup, "red", tenant.config())
    red, namespace = f"{platforms.HOME}/red", "first" if was_ours else NAMESPACE
    owner = start(f"--namespace={namespace}", admission=True, sources=["vcluster"])
    eventually(
        lambda: (
            tenant.get(WEBHOOKS, "class-syncer")
            and sup.items(STATUSES.replace(f"/{NAMESPACE}/", f"/{namespace}/"))
        )
    )
    assert owner.stop() == 0
    start(admission=True, sources=["vcluster"], policies=[{"paused": True}])
    eventually(lambda: status_of(sup, red)["state"] == "paused")

    without_settings("--namespace=first")
    assert bool(tenant.items(WEBHOOKS)) != was_ours


def test_a_cluster_that_was_never_served_does_not_make_up_for_a_missing_tenant(
    sup, tenant, other, start, without_settings
):
    install_crd(sup)
    red = sup.register(tenant, "red")
    platforms.vcluster(sup, "stranger", other.config())
    daemon = start(admission=True, sources=["secret"])
    status_of(sup, red)
    time.sleep(60)
    assert daemon.stop() == 0
    sup.delete(CRDS, f"tenantstatuses.{GROUP}")
    assert [without_settings().returncode for _ in range(2)] == [0, 0]
    sup.delete(SECRETS, "red")

    result = without_settings()
    assert (result.returncode, "last served: 1" in result.stdout) == (2, True), result.stdout


def test_where_it_lacks_a_permission_or_a_tenant_is_down_it_fails_and_says_so(
    sup, tenant, other, start, without_settings
):
    red, _ = sup.register(tenant, "red"), sup.register(other)
    daemon = start(admission=True)
    eventually(lambda: tenant.get(WEBHOOKS, "class-syncer") and other.get(WEBHOOKS, "class-syncer"))
    assert daemon.stop() == 0

    for resources, needed in (([], "list Leases"), (["leases"], "cannot read storageclasses")):
        result = without_settings(kubeconfig=sup.grant("pruned", [(["*"], resources, ["*"])]))
        assert (result.returncode, needed in result.stderr) == (2, True), result.stderr
    tenant.go_down()
    result = without_settings()
    assert (result.returncode, f"{red}: not reached" in result.stdout, other.items(WEBHOOKS)) == (2, True, [])
