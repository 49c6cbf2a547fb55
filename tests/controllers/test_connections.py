"""One tenant's trouble costs only that tenant, and super's trouble costs nobody a class."""

from tests.cluster.helpers import has_classes
from tests.support.objects import CLASSES, SECRETS, local_storage, published, storage_class
from tests.support.waiting import consistently, eventually


def test_a_running_tenant_whose_kubeconfig_breaks_is_invalid_until_it_is_mended(sup, tenant, start):
    sup.register(tenant)
    daemon = start().wait_for("synced")
    for broken in (tenant.config("https://xn--a:1"), "a: !!map [b]"):
        sup.register(broken, "red")
        daemon.wait_for("invalid")
        sup.register(tenant)
        daemon.wait_for("synced")


def test_a_watch_that_is_dropped_without_a_reset_is_noticed(sup, tenant, start, behind_proxy):
    sup.create(CLASSES, published("standard"))
    to_super, to_tenant = behind_proxy(sup), behind_proxy(tenant)
    sup.register(to_tenant.config(), "red")
    daemon = start(kubeconfig=to_super.config()).wait_for("synced")
    for proxy in (to_super, to_tenant):
        eventually(lambda proxy=proxy: proxy.watching("storageclasses"))
        proxy.silence_watches()
    sup.create(CLASSES, published("new"))
    tenant.delete(CLASSES, "standard")
    eventually(lambda: sorted(tenant.classes()) == ["new", "standard"], 100)
    assert daemon.stop() == 0


def test_without_permission_to_list_classes_in_super_nothing_is_deleted(sup, tenant, start):
    def grant(*more):
        return sup.grant("daemon", [(["*"], ["secrets", "namespaces", "events", *more], ["*"])])

    sup.register(tenant)
    sup.create(CLASSES, published("standard"))
    config = grant("storageclasses")
    first = start(kubeconfig=config, sources=["secret"], gracePeriod="2s").wait_for("synced")
    grant()
    tenant.create(CLASSES, local_storage())
    eventually(lambda: [line for line in first.logs(level="error") if "forbidden" in line["error"]])
    first.kill()
    second = start(kubeconfig=config, sources=["secret"], ready=False)
    eventually(lambda: second.logs(level="error", resource="storageclasses"))
    consistently(lambda: sorted(tenant.classes()) == ["local-storage", "standard"], 2)
    assert second.get("/readyz")[0] == 503
    assert [sample.value for sample in second.samples("syncer_super_watch_healthy")].count(0) == 1
    grant("storageclasses")
    has_classes(tenant, "standard")


def test_a_stale_view_of_super_removes_nothing(sup, tenant, start, behind_proxy):
    sup.register(tenant)
    proxy = behind_proxy(sup)
    start(kubeconfig=proxy.config()).wait_for("synced")
    proxy.hold_watches()
    sup.create(CLASSES, published("wanted"))
    tenant.create(CLASSES, storage_class("wanted"))
    tenant.event("Adopted", "wanted")  # the confirming read shows that the watch is behind
    assert "delete" not in [verb for verb, *_ in tenant.writes()]


def test_one_apiserver_under_two_ids_ends_in_contested(sup, tenant, start):
    sup.create(CLASSES, published("gold", {"tier": "gold"}))
    sup.register(tenant, "one")
    sup.register(tenant, "two", {"plan": "basic"})
    basic = {
        "tenantSelector": {"matchLabels": {"plan": "basic"}},
        "classSelector": {"matchLabels": {"tier": "x"}},
    }
    start(policies=[basic], admission=True)
    for cause in ("are one apiserver", "keeps undoing"):
        eventually(lambda cause=cause: any(cause in event["message"] for event in sup.events("Contested")))
    tenant.event("Contested")
    consistently(lambda: len(tenant.writes("storageclasses")) < 25, 3)
    assert len(tenant.writes("validatingwebhookconfigurations")) < 25


def test_a_tenant_that_leaves_takes_its_series_and_keeps_its_classes(sup, tenant, start):
    tenant_id = sup.register(tenant)
    sup.create(CLASSES, published("standard"))
    daemon = start().wait_for("synced")
    assert daemon.metric("syncer_tenant_synced", tenant=tenant_id) == 1
    assert tenant_id in daemon.get("/metrics")[1]
    sup.delete(SECRETS, "red")
    eventually(lambda: tenant_id not in daemon.get("/metrics")[1])
    sup.create(CLASSES, published("later"))
    consistently(lambda: list(tenant.classes()) == ["standard"], 1)
