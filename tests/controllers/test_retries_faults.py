"""A retry is neither lost nor repeated over restarts, failed writes and missing permissions."""

import math
import time

import pytest

from tests.cluster import platforms
from tests.cluster.helpers import annotate, annotations
from tests.cluster.stalls import bind, marks, quota, reflect, resize
from tests.controllers.held_claims import (
    READS,
    RETRIED_AT,
    VCLUSTER,
    ask,
    held,
    retried,
    set_quota,
)
from tests.faults import injections as faults
from tests.support.objects import CLAIMS, CLASSES, published
from tests.support.waiting import eventually


def test_a_cure_while_no_daemon_runs_is_neither_lost_nor_repeated(sup, tenant, start):
    daemon = held(sup, tenant, start, stallAfter="1s")
    ask(tenant, "classless", "1Gi", "new")
    tenant.event("ClassNotOffered", "classless")
    daemon.kill()
    set_quota(sup, "20Gi")
    sup.create(CLASSES, published("new"))
    for _ in range(2):
        daemon = start(**VCLUSTER, stallAfter="1s").wait_for("synced")
        retried(tenant, "data", "classless")
        daemon.kill()


def test_quotas_that_cannot_be_read_are_not_lifted(sup, tenant, start, behind_proxy):
    held(sup, tenant, start).kill()
    proxy = behind_proxy(sup)
    proxy.inject(faults.status(503), lambda exchange: "resourcequotas" in exchange.path, times=math.inf)
    start(kubeconfig=proxy.config(), **VCLUSTER)
    time.sleep(30)
    retried(tenant)


def on_claim(exchange):
    return faults.write(exchange) and "persistentvolumeclaims" in exchange.path


@pytest.mark.parametrize("fault", [faults.lost_reply, faults.error_after_the_write, faults.status(503)])
def test_a_write_that_fails_takes_effect_once(fault, sup, tenant, start, behind_proxy):
    proxy = behind_proxy(tenant)
    held(sup, tenant, start, proxy.config())
    since = tenant.get(CLAIMS, "data")["metadata"]["resourceVersion"]
    injected = proxy.inject(fault, on_claim, times=2)
    set_quota(sup, "20Gi")
    time.sleep(60)
    assert (injected.hits, tenant.event("Retried", "data")["count"]) == (2, 1)
    assert len(tenant.history(CLAIMS, since)) == 1


def test_a_kill_before_the_write_loses_nothing(sup, tenant, start, behind_proxy):
    proxy = behind_proxy(tenant)
    daemon = held(sup, tenant, start, proxy.config(), stallAfter="1s")
    injected = proxy.inject(faults.slow(1000), on_claim)
    set_quota(sup, "20Gi")
    eventually(lambda: injected.hits)
    time.sleep(10)
    daemon.kill()
    start(**VCLUSTER, stallAfter="1s")
    retried(tenant, "data")


def test_a_claim_that_is_made_again_meanwhile_is_not_written(sup, tenant, start, behind_proxy):
    proxy = behind_proxy(tenant)
    held(sup, tenant, start, proxy.config())
    injected = proxy.inject(faults.slow(5), on_claim)
    set_quota(sup, "20Gi")
    eventually(lambda: injected.hits)
    tenant.patch(CLAIMS, "data", {"metadata": {"finalizers": None}})
    tenant.delete(CLAIMS, "data")
    ask(tenant)
    time.sleep(30)
    assert RETRIED_AT not in annotations(tenant.get(CLAIMS, "data"))
    assert not tenant.events("Retried")


def test_a_credential_that_may_not_patch_claims_is_told_of_once(sup, tenant, start):
    rest = (["*"], ["storageclasses", "events", "configmaps", "validatingwebhookconfigurations"], ["*"])
    daemon = held(sup, tenant, start, tenant.grant("daemon", [READS, rest]))
    ask(tenant, "second")
    tenant.event("QuotaExceeded", "second")
    set_quota(sup, "20Gi")
    time.sleep(30)
    assert daemon.text().count("Retried is off") == 1
    assert not tenant.events("Retried")
    daemon.wait_for("synced")
    tenant.grant("daemon", [READS, rest, ([""], ["persistentvolumeclaims"], ["patch"])])
    time.sleep(270)
    retried(tenant, "data", "second")


@pytest.mark.parametrize("hard", ["20Gi", "2Gi"], ids=["raised", "still full"])
def test_a_resize_whose_refusal_no_daemon_saw_gets_one_retry(hard, sup, tenant, start):
    sup.create(CLASSES, published("standard", allowVolumeExpansion=True))
    platforms.virtualcluster(sup, "red", tenant.config())
    original = ask(tenant, size="1Gi")
    bind(sup, reflect(sup, original, *marks("virtualcluster", "red", original)))
    quota(sup, "root-red-default", "storage", {"requests.storage": hard}, {"requests.storage": "1Gi"})
    resize(tenant, bind(tenant, original), "3Gi")
    settings = {"sources": ["virtualcluster"], "stallAfter": "30s"}
    daemon = start(**settings).wait_for("synced")
    retried(tenant)
    expected = ["data"] * (hard == "20Gi")
    for annotation_is_stripped in (False, True, True):
        time.sleep(35)
        retried(tenant, *expected)
        daemon.kill()
        if annotation_is_stripped:
            tenant.patch(CLAIMS, "data", annotate({RETRIED_AT: None}))
        daemon = start(**settings).wait_for("synced")
    assert len(tenant.events("Retried")) == len(expected)
