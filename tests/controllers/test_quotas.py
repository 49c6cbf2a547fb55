"""A claim that super's quota blocks is told so, with the figures that are its tenant's to know."""

import pytest

from tests.cluster import platforms
from tests.cluster.helpers import apply, come_to_rest, guarding, restart_writes_nothing
from tests.cluster.platforms import HOME
from tests.cluster.stalls import SOURCES, bind, marks, of_class, of_size, quota, reflect, resize, stateful_set
from tests.support.objects import CLAIMS, CLASSES, NAMESPACES, claim, published, storage_class
from tests.support.waiting import eventually


@pytest.mark.parametrize("source", SOURCES)
def test_a_claim_that_does_not_fit_is_warned_at_apply_and_told_while_it_waits(source, sup, tenant, start):
    sup.create(CLASSES, published("standard", allowVolumeExpansion=True))
    sup.create(CLASSES, storage_class("secret"))
    getattr(platforms, source)(sup, "red", tenant.config())
    home = "root-red-default" if source == "virtualcluster" else HOME
    hard = {"requests.storage": "10Gi", of_class("secret"): "0"}
    quota(sup, home, "no-secret", hard, {"requests.storage": "2Gi"})
    quota(sup, "elsewhere", "none", {"requests.storage": "0"})
    guarding(start(admission=True, sources=[source], stallAfter="2s"))
    eventually(lambda: "quota left: 8Gi" in tenant.summary())

    def warning(obj):
        result = apply(tenant, obj, "--dry-run=server")
        assert result.returncode == 0, result.stderr
        return result.stderr

    fits = claim("fits", storageClassName="standard", **of_size("6Gi"))
    assert warning(fits) == ""
    assert "12Gi asked, 2Gi used, 10Gi allowed" in warning(stateful_set("db", fits, replicas=2))
    assert "quota" not in warning(claim("private", storageClassName="secret"))
    original = tenant.create(CLAIMS, fits)
    counterpart = reflect(sup, original, *marks(source, "red", original))
    bind(sup, counterpart)
    used = {"status": {"used": {"requests.storage": "8Gi"}}}  # a real apiserver has counted it already
    sup.patch(f"{NAMESPACES}/{home}/resourcequotas", "no-secret/status", used)
    bind(tenant, original)

    large = claim("large", storageClassName="standard", **of_size("3Gi"))
    eventually(lambda: "3Gi asked, 8Gi used, 10Gi allowed" in warning(large))
    tenant.create(CLAIMS, large)
    resize(tenant, original, "9Gi")
    message = tenant.event("QuotaExceeded", "large")["message"]
    assert warning(claim("again", **large["spec"])) == f"Warning: {message}\n"
    if source != "k3k":  # it passes no resize on, whatever the quota
        assert "resize does not fit" in tenant.event("QuotaExceeded", "fits")["message"]
    eventually(lambda: "quota left: 2Gi" in tenant.summary())
    assert not tenant.events("ProvisioningStalled")
    assert "secret" not in tenant.summary() + str(tenant.events())


def test_busy_quotas_cost_a_tenant_one_write_and_a_restart_none(sup, tenant, start):
    sup.create(CLASSES, published("standard"))
    platforms.vcluster(sup, "red", tenant.config())
    quota(sup, HOME, "storage", {"requests.storage": "100Gi"})
    daemon = start(sources=["vcluster"]).wait_for("synced")
    eventually(lambda: "quota left: 100Gi" in tenant.summary())
    restart_writes_nothing(daemon, lambda: start(sources=["vcluster"]), tenant)
    before = len(tenant.writes())
    for batch in range(2):
        for used in range(10 * batch + 1, 10 * batch + 10):
            status = {"status": {"used": {"requests.storage": f"{used}Gi"}}}
            sup.patch(f"{NAMESPACES}/{HOME}/resourcequotas", "storage/status", status)
        eventually(lambda: "quota left: 100Gi" not in tenant.summary())
        [writes] = come_to_rest(tenant)
    assert len(writes) == before + 1


def test_a_tenant_whose_prefix_begins_anothers_does_not_see_its_quota(sup, tenant, other, start):
    sup.create(CLASSES, published("standard"))
    platforms.virtualcluster(sup, "red", tenant.config())
    platforms.virtualcluster(sup, "red-too", other.config())
    quota(sup, "root-red-apps", "storage", {"requests.storage": "3Gi"})
    quota(sup, "root-red-too-apps", "storage", {"requests.storage": "7Gi"})
    start(sources=["virtualcluster"])
    eventually(lambda: "In namespace apps, quota left: 7Gi in all." in other.summary())
    eventually(lambda: "In namespace apps, quota left: 3Gi in all." in tenant.summary())
    assert "7Gi" not in tenant.summary()
