"""`syncer status` does not call a fleet well while the daemon cannot see all of it."""

from tests.support.objects import CLASSES, published
from tests.support.statuses import install_crd, is_ready, ready, status_of
from tests.support.waiting import eventually

EVERYTHING = (["*"], ["*"], ["*"])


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
