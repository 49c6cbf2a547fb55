"""`claims: enforce`. The tests stand in for the platforms' claim syncers."""

import pytest

from tests.cluster import platforms
from tests.cluster.enforcement import copy_up, denied, enforcing, is_refused, unsaved
from tests.cluster.helpers import guarding
from tests.support.objects import (
    CLAIMS,
    CLASSES,
    DEFAULT,
    WEBHOOKS,
    claim,
    published,
    storage_class,
)
from tests.support.statuses import install_crd, named, status_of

NAME = "class-syncer-claims"
BASIC = {"tier": "basic"}
ENFORCE = {"classSelector": {"matchLabels": BASIC}, "claims": "enforce"}
READS = (["*"], ["*"], ["get", "list", "watch"])
WRITES = ([""], ["secrets", "events"], ["*"])


@pytest.fixture(autouse=True)
def classes(sup):
    sup.create(CLASSES, published("standard", BASIC))
    sup.create(CLASSES, published("premium"))
    sup.create(CLASSES, storage_class("internal", annotations=DEFAULT))


def test_only_a_tenant_under_enforce_has_the_condition(sup, tenant, start):
    def enforced(status):
        return named(status["conditions"], "type").get("ClaimsEnforced", {}).get("reason")

    install_crd(sup)
    platforms.vcluster(sup, "red", tenant.config())
    daemon = start(admission=True, sources=["vcluster"], policies=[ENFORCE])
    status_of(sup, "platform/red", lambda status: enforced(status) == "Enforced")
    daemon.stop()
    start(admission=True, sources=["vcluster"])
    status_of(sup, "platform/red", lambda status: not enforced(status))


def test_each_shard_judges_its_own_tenants(sup, start):
    names = ("a", "b", "c", "d", "e", "f")
    for name in names:
        platforms.vcluster(sup, name, {})
    shards = [
        start(f"--shard={number}/2", admission=True, sources=["vcluster"], policies=[ENFORCE])
        for number in (0, 1)
    ]
    served = [len(enforcing(shard).logs(event="the tenant joined")) for shard in shards]
    assert all(served)
    assert [each["metadata"]["name"] for each in sup.items(WEBHOOKS)] == [NAME, f"{NAME}-1"]
    assert all(copy_up(sup, "vcluster", name, unsaved("data", "premium")) for name in names)
    assert list(map(denied, shards)) == served


@pytest.mark.parametrize("cause", ["--webhook-url", "forbidden", "namespace elsewhere"])
def test_where_it_cannot_work_the_operator_is_told(cause, sup, tenant, start):
    platforms.vcluster(sup, "red", tenant.config())
    if cause == "namespace elsewhere":
        sup.create(
            WEBHOOKS, {"metadata": {"name": NAME, "annotations": {"class-syncer/namespace": "elsewhere"}}}
        )
    daemon = start(
        admission=cause != "--webhook-url",
        kubeconfig=sup.grant("daemon", [READS, WRITES]) if cause == "forbidden" else None,
        sources=["vcluster"],
        policies=[ENFORCE],
    )
    assert cause in sup.event("ClaimsNotEnforced", "vc-red")["message"]
    assert not any(each.get("webhooks") for each in sup.items(WEBHOOKS))
    if cause == "forbidden":
        guarding(daemon)
        assert tenant.call("POST", CLAIMS, claim("data", storageClassName="premium"))[0] == 403
        assert len(daemon.logs(event="claims are not enforced in super")) == 1


def test_a_class_that_the_watch_has_not_shown_yet_is_admitted(sup, start, behind_proxy):
    platforms.vcluster(sup, "red", {})
    proxy = behind_proxy(sup)
    enforcing(start(admission=True, kubeconfig=proxy.config(), sources=["vcluster"], policies=[ENFORCE]))
    proxy.hold_watches()
    sup.create(CLASSES, published("new", BASIC))
    assert not is_refused(sup, "vcluster", "red", "new")
    assert is_refused(sup, "vcluster", "red")
