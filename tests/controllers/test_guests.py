"""Tenants with their own nodes: classes that pass through to super, and drivers of their own."""

import resource
import time

import pytest

from syncer.rules.objects import MANAGED
from tests.cluster.guests import (
    CSI_DRIVERS,
    CSI_NODES,
    GUEST,
    HARVESTER,
    KUBEVIRT,
    SOURCES,
    own_class,
    register,
    run_drivers,
)
from tests.cluster.helpers import (
    apply,
    come_to_rest,
    copy_of,
    guarding,
    has_classes,
    restart_writes_nothing,
    uid,
)
from tests.cluster.stalls import bind
from tests.cluster.test_live_settings import Mount
from tests.support.objects import CLAIMS, CLASSES, DEFAULT, claim, published, storage_class
from tests.support.statuses import install_crd, is_ready, named, ready, status_of
from tests.support.waiting import consistently, eventually

ENFORCE = {"sources": SOURCES, "policies": [{"mode": "enforce"}]}


def provisioned_by(driver):
    return lambda copy: copy["provisioner"] == driver


def drivers_condition(sup, status):
    def condition(found):
        return named(found["conditions"], "type")["DriversRunning"]

    return condition(status_of(sup, GUEST, lambda found: condition(found)["status"] == status))


def test_turning_it_on_and_off_replaces_the_class_under_a_bound_claim(sup, tenant, start, tmp_path):
    sup.create(CLASSES, published("fast", annotations=DEFAULT, parameters={"pool": "ssd"}))
    sup.register(tenant)  # the `secret` source, which cannot tell whose the nodes are
    run_drivers(tenant, KUBEVIRT)
    (mount := Mount(tmp_path)).write()
    start(mount.flag).wait_for("synced")
    data = bind(tenant, tenant.create(CLAIMS, claim("data", storageClassName="fast")))
    tenant.patch(CLASSES, "fast", {"metadata": {"labels": {"team": "red"}}})
    assert not [each for each in tenant.requests() if "csinodes" in each["requestURI"]]

    for setting, driver in (("kubevirt", KUBEVIRT), ("harvester", HARVESTER), ("none", "csi.example.com")):
        mount.write(policies=[{"passThrough": setting}])
        copy = copy_of(tenant, "fast", provisioned_by(driver))
        assert (copy["metadata"]["labels"]["team"], tenant.defaults()) == ("red", ["fast"])
        assert ("pool" in copy["parameters"]) == (setting == "none")
    come_to_rest(tenant)
    assert tenant.get(CLAIMS, "data") == data
    assert not tenant.events("Withdrawn") + tenant.events("ClassWithdrawn")


def test_a_guests_own_default_stays_the_only_one(sup, tenant, start):
    sup.create(CLASSES, published("fast", annotations=DEFAULT))
    register(sup, tenant, KUBEVIRT)
    start(sources=SOURCES, policies=[{"passThrough": "kubevirt"}]).wait_for("synced")
    assert tenant.defaults() == ["fast"]
    tenant.create(CLASSES, own_class("kubevirt-csi-infra-default", annotations=DEFAULT))
    eventually(lambda: tenant.defaults() == ["kubevirt-csi-infra-default"])


def test_under_enforce_only_a_class_without_its_driver_is_refused_or_removed(sup, tenant, start):
    sup.create(CLASSES, published("replicated"))
    register(sup, tenant, KUBEVIRT)
    kept = [tenant.create(CLASSES, own_class(name)) for name in ("replicated", "mine")]
    tenant.create(CLASSES, storage_class("dead"))
    guarding(start(admission=True, **ENFORCE))

    assert "cannot work" not in tenant.event("Removed", "dead")["message"]
    assert apply(tenant, own_class("more"), "--dry-run=server").stderr == ""
    refusal = apply(tenant, storage_class("dead")).stderr
    assert "Classes you can use: mine, replicated." in refusal
    assert "cannot work" not in refusal
    assert [tenant.get(CLASSES, name) for name in ("replicated", "mine")] == kept


def test_a_driver_that_starts_within_the_grace_period_saves_its_class(sup, tenant, start):
    register(sup, tenant)
    tenant.create(CLASSES, own_class("mine"))
    daemon = start(gracePeriod="2m", **ENFORCE)
    tenant.event("RemovalScheduled", "mine")
    restart_writes_nothing(daemon, lambda: start(gracePeriod="2m", **ENFORCE), tenant)
    run_drivers(tenant, KUBEVIRT, node="second")
    time.sleep(150)
    assert tenant.get(CLASSES, "mine")

    tenant.delete(CSI_NODES, "second")
    time.sleep(100)
    assert tenant.get(CLASSES, "mine"), "it gets a new grace period"
    tenant.event("Removed", "mine")


@pytest.mark.parametrize("cause", ["forbidden", "too many"])
def test_unknown_drivers_cost_no_class_and_are_logged_once(sup, tenant, start, cause):
    install_crd(sup)
    sup.create(CLASSES, published("fast"))
    resources = ["storageclasses", "namespaces", "events", "configmaps", "persistentvolumeclaims"]
    if cause == "forbidden":
        register(sup, tenant, config=tenant.grant("narrow", [(["*"], resources, ["*"])]))
    else:
        register(sup, tenant, *(f"driver-{n}" for n in range(40)))
    tenant.create(CLASSES, own_class("mine"))
    daemon = start(**ENFORCE).wait_for("synced")
    time.sleep(120)
    has_classes(tenant, "fast", "mine")
    drivers_condition(sup, "True")
    assert daemon.text().count("cannot tell which storage drivers run") == 1


def test_a_class_blocks_an_offered_name_only_while_its_driver_is_missing(sup, tenant, start):
    install_crd(sup)
    sup.create(CLASSES, published("replicated"))
    register(sup, tenant, "other.example.com")
    own = tenant.create(CLASSES, own_class("replicated"))
    start(sources=SOURCES)
    assert KUBEVIRT in tenant.event("NameConflict", "replicated")["message"]
    status_of(sup, GUEST, lambda status: ready(status) == ("False", "NameConflict"))

    run_drivers(tenant, KUBEVIRT)
    status_of(sup, GUEST, is_ready)
    consistently(lambda: uid(tenant.get(CLASSES, "replicated")) == uid(own))


def test_the_operator_hears_of_a_copy_without_its_driver_until_that_runs(sup, tenant, start):
    install_crd(sup)
    sup.create(CLASSES, published("fast"))
    register(sup, tenant, HARVESTER)
    start(sources=SOURCES, policies=[{"passThrough": "kubevirt"}])
    assert "set passThrough: harvester" in drivers_condition(sup, "False")["message"]
    assert KUBEVIRT in sup.event("DriverMissing", "guest-kubeconfig")["message"]
    assert "storageClassName" not in tenant.event("Published", "fast")["message"]
    status_of(sup, GUEST, is_ready)

    run_drivers(tenant, HARVESTER, KUBEVIRT)
    drivers_condition(sup, "True")


def test_a_stale_view_of_the_drivers_removes_nothing(sup, tenant, start, behind_proxy):
    proxy = behind_proxy(tenant)
    register(sup, tenant, config=proxy.config())
    tenant.create(CLASSES, own_class("mine"))
    start(gracePeriod="20s", **ENFORCE)
    tenant.event("RemovalScheduled", "mine")
    proxy.hold_watches()
    run_drivers(tenant, KUBEVIRT)
    time.sleep(40)
    assert tenant.get(CLASSES, "mine")


def test_a_guest_that_is_scaled_to_zero_keeps_the_classes_of_its_installed_drivers(
    sup, tenant, start, syncer
):
    install_crd(sup)
    sup.create(CLASSES, published("replicated"))
    register(sup, tenant, KUBEVIRT)
    tenant.create(CSI_DRIVERS, {"metadata": {"name": KUBEVIRT}, "spec": {}})
    kept = [tenant.create(CLASSES, own_class(name)) for name in ("replicated", "mine")]
    daemon = start(**ENFORCE).wait_for("synced")
    tenant.delete(CSI_NODES, "worker")
    time.sleep(120)
    assert [tenant.get(CLASSES, name) for name in ("replicated", "mine")] == kept
    status_of(sup, GUEST, is_ready)
    assert syncer("plan", **ENFORCE).returncode == 0
    restart_writes_nothing(daemon, lambda: start(**ENFORCE), tenant)

    # Neither a copy from super nor an object whose driver is on none of the working nodes is evidence.
    tenant.create(CSI_DRIVERS, {"metadata": {"name": HARVESTER, "labels": {MANAGED: "true"}}, "spec": {}})
    tenant.create(CLASSES, own_class("dead", HARVESTER))
    tenant.event("Removed", "dead")
    run_drivers(tenant, "other.example.com")
    tenant.event("Removed", "mine")


def test_the_summary_names_a_guests_own_classes_and_a_missing_driver(sup, tenant, start):
    for name in ("fast", "replicated"):
        sup.create(CLASSES, published(name))
    register(sup, tenant, KUBEVIRT)
    for name in ("replicated", "mine"):
        tenant.create(CLASSES, own_class(name))
    start(sources=SOURCES)
    lines = (
        "  fast: no node here runs its driver, csi.example.com; tell an administrator.",
        "  replicated: your own class, in place of the offered one.",
        "Your own classes: mine, replicated",
    )
    eventually(lambda: set(lines) <= set(tenant.summary().splitlines()))
    run_drivers(tenant, KUBEVIRT, "csi.example.com")
    eventually(lambda: "  fast: fixed size." in tenant.summary().splitlines())


def test_the_open_files_that_are_asked_for_include_the_watches_of_drivers(sup, tenant, start, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (100, 100))
    monkeypatch.setattr(resource, "setrlimit", lambda *_: None)  # or this process would keep that limit
    register(sup, tenant)
    daemon = start(**ENFORCE).wait_for("synced")
    assert daemon.logs(limit=100, tenants=1, needed=256 + 5 + 2)
