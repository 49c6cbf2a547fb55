"""`syncer uninstall`, when part of the installation has gone before it."""

import pytest

from tests.cluster import platforms
from tests.controllers.harness.daemon import run_command
from tests.support.daemon import common_flags
from tests.support.objects import CLASSES, NAMESPACE, SECRETS, WEBHOOKS, published
from tests.support.statuses import STATUSES, install_crd, status_of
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
