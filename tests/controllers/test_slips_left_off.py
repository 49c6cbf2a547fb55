"""A platform or a kind that super has, and that the settings leave off, is named."""

import time

import pytest

from tests.cluster import platforms
from tests.controllers.slips import counted, planned, warns
from tests.support.objects import (
    CRDS,
    PUBLIC,
    crd,
)


@pytest.mark.parametrize("source", ["vcluster", "k3k", "kamaji"])
def test_a_platform_whose_source_is_off_is_named(source, sup, tenant, start, syncer):
    daemon = start()
    warns(daemon)
    table = syncer("plan").stdout
    assert ("sources that are on: secret, virtualcluster" in table, "Warning" in table) == (True, False)
    registered = getattr(platforms, source)(sup, "red", tenant.config())
    time.sleep(60)
    warns(daemon, SourceOff=1)
    assert f"sources: [secret, virtualcluster, {source}]" in syncer("plan").stdout
    registered.remove()
    time.sleep(60)
    warns(daemon)


def test_plan_names_a_public_object_whose_kind_is_not_published(sup, tenant, syncer):
    sup.create(CRDS, crd("example.com", "Widget", "widgets", labels=PUBLIC))
    sup.register(tenant)
    [slip] = planned(syncer)
    assert (slip["kind"], slip["name"], slip["reason"]) == ("Settings", "kinds", "NotPublished")
    for part in ("widgets.example.com", "kinds: [StorageClass, CustomResourceDefinition]"):
        assert part in slip["message"]
    assert not planned(syncer, kinds=["StorageClass", "CustomResourceDefinition"])
    # VirtualCluster's own syncer copies CRDs by the same label.
    platforms.virtualcluster(sup, "red", tenant.config())
    assert not planned(syncer)


def test_a_platform_may_be_left_off_on_purpose(sup, tenant, other, syncer):
    platforms.vcluster(sup, "red", tenant.config())
    sup.register(other)
    assert [each["reason"] for each in planned(syncer)] == ["SourceOff"]
    assert not planned(syncer, sources=["secret", "k3k"])


@pytest.mark.parametrize("sources", [["secret"], ["secret", "virtualcluster"]])
def test_the_sources_that_the_chart_writes_by_default_are_no_choice(sources, sup, tenant, other, syncer):
    platforms.vcluster(sup, "red", tenant.config())
    sup.register(other)
    assert [each["reason"] for each in planned(syncer, sources=sources)] == ["SourceOff"]


def test_without_permission_it_does_not_look_for_platforms_and_says_so_once(sup, tenant, start):
    platforms.vcluster(sup, "red", tenant.config())
    rules = [(["*"], ["storageclasses", "namespaces", "leases", "events", "tenantstatuses"], ["*"])]
    daemon = start(kubeconfig=sup.grant("narrow", rules), sources=["k3k"])
    time.sleep(150)
    assert (counted(daemon), len(daemon.logs(source="vcluster"))) == ({}, 1)
    assert not [each for each in sup.requests() if "vcluster" in each["requestURI"]]
