"""Published classes reach every tenant, and follow every change."""

from tests.cluster.helpers import (
    annotate,
    annotations,
    come_to_rest,
    has_classes,
)
from tests.support.objects import CLASSES, CONFIG_MAPS, DEFAULT, published, storage_class
from tests.support.waiting import consistently, eventually

NOT_DEFAULT = dict.fromkeys(DEFAULT, "false")


def test_a_class_recreated_unchanged_within_the_delay_is_not_touched(sup, tenant, start):
    sup.register(tenant)
    sup.create(CLASSES, published("standard", annotations=DEFAULT))
    daemon = start(withdrawDelay="1h").wait_for("synced")
    sup.delete(CLASSES, "standard")
    eventually(lambda: daemon.metric("syncer_published_objects") == 0)
    come_to_rest(tenant)
    sup.create(CLASSES, published("standard", annotations=DEFAULT))
    eventually(lambda: daemon.metric("syncer_published_objects") == 1)
    come_to_rest(tenant)
    assert [write[0] for write in tenant.writes("storageclasses")] == ["create"]


def test_changes_made_while_the_daemon_is_down_arrive_once(sup, tenant, start):
    sup.register(tenant)
    for name in ("changed", "dropped"):
        sup.create(CLASSES, published(name))
    assert start().wait_for("synced").stop() == 0
    sup.delete(CLASSES, "dropped")
    sup.delete(CLASSES, "changed")
    sup.create(CLASSES, published("changed", parameters={"type": "new"}))
    start()
    tenant.event("Withdrawn", "dropped")
    tenant.event("Replaced", "changed")
    assert has_classes(tenant, "changed")["changed"]["parameters"] == {"type": "new"}
    assert [verb for verb, _, name, _ in tenant.writes("storageclasses") if name == "changed"] == [
        "create",
        "delete",
        "create",
    ]


def test_the_default_moves_without_there_ever_being_two(sup, tenant, start):
    sup.register(tenant)
    since = tenant.must("GET", CLASSES)["metadata"]["resourceVersion"]
    sup.create(CLASSES, published("b", annotations=DEFAULT))
    start(withdrawDelay="1h").wait_for("synced")
    sup.create(CLASSES, published("a", annotations=DEFAULT))  # newer, or as new and first by name
    eventually(lambda: tenant.defaults() == ["a"])
    sup.patch(CLASSES, "a", annotate(NOT_DEFAULT))
    eventually(lambda: tenant.defaults() == ["b"])
    sup.delete(CLASSES, "b")  # its copy lingers, and must not keep the default from the next
    sup.create(CLASSES, published("c", annotations=DEFAULT))
    eventually(lambda: tenant.defaults() == ["c"])
    state = {}
    for _, changed in tenant.history(CLASSES, since):
        state[changed["metadata"]["name"]] = DEFAULT.items() <= annotations(changed).items()
        assert sum(state.values()) <= 1
    assert state == {"a": False, "b": False, "c": True}
    assert not tenant.events("Restored")


def test_no_copy_is_the_default_while_a_tenant_made_class_is(sup, tenant, start):
    sup.register(tenant)
    sup.create(CLASSES, published("standard", annotations=DEFAULT))
    start(mode="allow").wait_for("synced")
    for _ in range(4):
        tenant.create(CLASSES, storage_class("own", annotations=DEFAULT))
        eventually(lambda: tenant.defaults() == ["own"])
        tenant.delete(CLASSES, "own")
        eventually(lambda: tenant.defaults() == ["standard"])
    come_to_rest(tenant)
    assert any('your own "own"' in event["message"] for event in tenant.events("Updated", "standard"))
    assert not tenant.events("Contested")


def test_a_write_that_failed_is_not_announced_when_super_takes_it_back(sup, tenant, start):
    rules = [(["*"], ["*"], ["get", "list", "watch"]), ([""], ["events", "configmaps"], ["*"])]
    sup.register(tenant.grant("reader", rules), "red")
    daemon = start().wait_for("synced")
    sup.create(CLASSES, published("never"))
    daemon.wait_for("unauthorized")
    sup.delete(CLASSES, "never")
    daemon.wait_for("synced")
    assert not daemon.logs(reason="Published")


def test_a_reflected_class_is_never_published_and_an_empty_summary_says_why(sup, tenant, start):
    sup.create(CLASSES, published("a", {"vcluster.loft.sh/managed-by": "x"}))
    sup.create(CLASSES, published("b", {"k3k.io/clusterName": "x"}))
    sup.create(CLASSES, published("c", annotations={"tenancy.x-k8s.io/cluster": "x"}))
    sup.register(tenant)
    start().wait_for("synced")
    consistently(lambda: not tenant.classes(), 0.5)
    summary = tenant.summary()
    for part in ("No class is published", "administrator", "super.public=true", "storage@example.com"):
        assert part in summary
    tenant.delete(CONFIG_MAPS, "class-syncer")
    eventually(lambda: tenant.summary() == summary)


def test_a_finalizer_on_a_copy_holds_up_its_replacement_and_says_so(sup, tenant, start):
    sup.register(tenant)
    sup.create(CLASSES, published("standard"))
    start().wait_for("synced")
    tenant.patch(CLASSES, "standard", {"metadata": {"finalizers": ["example.com/hold"]}})
    sup.delete(CLASSES, "standard")
    sup.create(CLASSES, published("standard", reclaimPolicy="Retain"))
    assert "example.com/hold" in tenant.event("RemovalBlocked", "standard")["message"]
    tenant.patch(CLASSES, "standard", {"metadata": {"finalizers": None}})
    tenant.event("Replaced", "standard")
    assert tenant.get(CLASSES, "standard")["reclaimPolicy"] == "Retain"
