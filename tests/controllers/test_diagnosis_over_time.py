"""A claim's one diagnosis follows the facts, and outlasts restarts and outages."""

import time

from tests.cluster.helpers import restart_writes_nothing
from tests.cluster.platforms import HOME
from tests.cluster.stalls import (
    bind,
    fail,
    resize,
)
from tests.controllers.hosted import Hosted, told
from tests.support.objects import (
    CLAIMS,
    CLASSES,
    claim,
    published,
)
from tests.support.statuses import install_crd, named, status_of


def test_the_advice_follows_the_offer_even_over_a_restart(sup, tenant, start):
    sup.register(tenant)
    tenant.create(CLAIMS, claim("data", storageClassName="fast"))
    daemon = start(shareCatalogue=True)
    assert "kube-" not in told(tenant, "data", "Classes you can use: none yet.")
    sup.create(CLASSES, published("standard"))
    assert "-n kube-public get cm class-syncer-catalogue" in told(tenant, "data", "you can use: standard.")
    daemon.stop()
    sup.create(CLASSES, published("gold"))
    start()
    assert "kube-" not in told(tenant, "data", "Classes you can use: gold, standard.")
    sup.create(CLASSES, published("fast"))
    told(tenant, "data", "Resolved: The earlier ClassNotOffered Event")


def test_the_status_shows_the_events_diagnosis_and_an_outage_or_restart_changes_neither(sup, tenant, start):
    red = Hosted(sup, tenant)
    install_crd(sup)
    sup.create(CLASSES, published("lazy", volumeBindingMode="WaitForFirstConsumer"))
    daemon = start(**red.settings).wait_for("synced")
    red.both("no-pod", storageClassName="lazy")
    original, counterpart = red.both("unserved")
    growing, _ = red.bound("growing")
    tenant.create(CLAIMS, claim("typo", storageClassName="standart"))
    time.sleep(5)
    resize(tenant, growing, "2Gi")

    def stuck(count):
        found = status_of(sup, f"{HOME}/red", lambda status: status.get("stuck", 0) == count)
        return named(found["stuckClaims"])

    before = stuck(3)
    assert {name: each["actor"] for name, each in before.items()} == {
        "typo": "tenant",
        "unserved": "operator",
        "growing": "operator",
    }
    assert before["unserved"]["since"] == original["metadata"]["creationTimestamp"]
    assert before["growing"]["since"] > growing["metadata"]["creationTimestamp"]
    for name, each in before.items():
        told(tenant, name, f"{each['reason']}: {each['message']}")
    restart_writes_nothing(daemon, lambda: start(**red.settings), tenant)
    writes = tenant.writes("events")
    sup.go_down()
    time.sleep(20)
    sup.come_up()
    time.sleep(45)
    assert (stuck(3), tenant.writes("events")) == (before, writes)

    fail(sup, counterpart, "the pool is full")
    told(tenant, "unserved", "the pool is full")
    bind(sup, counterpart)
    bind(tenant, original)
    told(tenant, "unserved", "Resolved")
    assert stuck(2).keys() == {"typo", "growing"}


def test_a_trouble_that_ends_while_no_daemon_runs_is_resolved(sup, tenant, start):
    red = Hosted(sup, tenant)
    daemon = start(**red.settings).wait_for("synced")
    cured = red.both("cured")
    red.both("lasting")
    for name in ("cured", "lasting"):
        told(tenant, name, "ProvisioningStalled")
    lasting = tenant.events(name="lasting")
    daemon.kill()
    bind(tenant, cured[0])
    bind(sup, cured[1])
    daemon = start(**red.settings).wait_for("synced")
    told(tenant, "cured", "Resolved: The earlier ProvisioningStalled Event")
    restart_writes_nothing(daemon, lambda: start(**red.settings), tenant)
    assert tenant.events(name="lasting") == lasting


def test_a_class_is_not_suggested_while_its_provisioner_leaves_claims_waiting(sup, tenant, start):
    red = Hosted(sup, tenant)
    sup.create(CLASSES, published("archive", provisioner="tape.example.com"))
    daemon = start(**red.settings).wait_for("synced")
    tenant.create(CLAIMS, claim("typo", storageClassName="archiv"))
    told(tenant, "typo", "Classes you can use: archive, standard.")
    _, counterpart = red.both("unserved", storageClassName="archive")
    assert 'Did you mean "archive"?' in told(tenant, "typo", "Classes you can use: standard.")
    restart_writes_nothing(daemon, lambda: start(**red.settings), tenant)
    bind(sup, counterpart)
    told(tenant, "typo", "Classes you can use: archive, standard.")
