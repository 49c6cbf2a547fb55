"""What the other tests here rely on. Each also shows how to use one part of the harness."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.cluster import platforms, stalls
from tests.cluster.helpers import guarding, has_classes
from tests.faults.injections import class_create, status
from tests.support.objects import CLAIMS, CLASSES, claim, published, storage_class
from tests.support.statuses import install_crd, is_ready, status_of
from tests.support.waiting import consistently, eventually


def test_a_grace_period_is_waited_out_across_a_crash(sup, tenant, start):
    sup.create(CLASSES, published("fast"))
    sup.register(tenant)
    daemon = start(mode="enforce", gracePeriod="10m").wait_for("synced")
    tenant.create(CLASSES, storage_class("mine"))
    time.sleep(300)
    daemon.kill()
    start(mode="enforce", gracePeriod="10m")
    time.sleep(295)
    assert sorted(tenant.classes()) == ["fast", "mine"]
    eventually(lambda: sorted(tenant.classes()) == ["fast"], 10)


def test_the_wall_clock_can_be_set(sup, tenant, start, clock):
    day = (datetime.now(UTC) + timedelta(days=30)).date()
    sup.create(CLASSES, published("old", annotations={"class-syncer/retire-on": str(day)}))
    sup.create(CLASSES, published("new"))
    sup.register(tenant)
    assert start().wait_for("synced").stop() == 0
    has_classes(tenant, "old", "new")
    clock.shift(31 * 86400)
    start()
    has_classes(tenant, "new")


def test_a_failed_request_is_tried_again(sup, tenant, start, behind_proxy):
    sup.create(CLASSES, published("fast"))
    proxy = behind_proxy(tenant)
    failures = proxy.inject(status(503), class_create, times=5)
    sup.register(proxy.config(), "red")
    daemon = start()
    has_classes(tenant, "fast")
    assert failures.hits == 5
    assert daemon.metric("syncer_api_requests_total", code="503") == 5


def test_admission_refuses_a_class(sup, tenant, start):
    sup.register(tenant)
    guarding(start(admission=True, mode="enforce"))
    assert tenant.call("POST", CLASSES, storage_class("mine"))[0] == 403


def test_each_daemon_has_its_own_log_and_metrics(sup, tenant, start):
    first = start("--leader-elect")
    eventually(first.leads)
    second = start("--leader-elect")
    consistently(lambda: first.leads() and not second.leads(), 20)
    first.kill()
    eventually(second.leads)
    assert [len(daemon.logs(event="started")) for daemon in (first, second)] == [1, 1]


def test_a_status_follows_an_outage_and_a_command_reads_it(sup, tenant, start, syncer):
    install_crd(sup)
    red = sup.register(tenant)
    start()
    status_of(sup, red, is_ready)
    result = syncer("status", "-o", "json")
    assert (result.returncode, len(json.loads(result.stdout)["tenants"])) == (0, 1)
    tenant.go_down()
    status_of(sup, red, lambda found: not is_ready(found))
    tenant.come_up()
    status_of(sup, red, is_ready)


@pytest.mark.parametrize("source", stalls.SOURCES)
def test_a_failure_in_super_reaches_the_claim(sup, tenant, start, source):
    sup.create(CLASSES, published("fast"))
    getattr(platforms, source)(sup, "red", tenant.config())
    start(sources=[source]).wait_for("synced")
    original = tenant.create(CLAIMS, claim("data", storageClassName="fast"))
    counterpart = stalls.reflect(sup, original, *stalls.marks(source, "red", original))
    stalls.fail(sup, counterpart, "the pool is full")
    eventually(lambda: any("the pool is full" in event["message"] for event in tenant.events(name="data")))
