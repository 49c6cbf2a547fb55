"""`claims: enforce` while super is slow or unreadable, and while replicas and shards come and go."""

import signal
import time

import pytest

from tests.cluster import platforms
from tests.cluster.enforcement import (
    copy_pod_up,
    copy_up,
    enforcing,
    is_refused,
    make_ephemeral_claim,
    pod,
    unjudged,
    unsaved,
)
from tests.cluster.helpers import uid
from tests.cluster.stalls import marks, reflect
from tests.faults.injections import anything, status
from tests.support.objects import CLASSES, WEBHOOKS, published
from tests.support.waiting import consistently, eventually

NAME = "class-syncer-claims"
BASIC = {"tier": "basic"}
ENFORCE = {"classSelector": {"matchLabels": BASIC}, "claims": "enforce"}
SETTINGS = {"admission": True, "sources": ["k3k"], "policies": [ENFORCE]}
UNJUDGED = "admitted in super unjudged"


@pytest.fixture(autouse=True)
def red(sup):
    sup.create(CLASSES, published("standard", BASIC))
    sup.create(CLASSES, published("premium"))
    platforms.k3k(sup, "red", {})


def fail(proxy, when=anything):
    proxy.inject(status(503), when, times=10**9)
    proxy.cut_watches()


@pytest.mark.parametrize("fault", [fail, lambda proxy: proxy.freeze()], ids=["errors", "no answer"])
def test_the_last_known_policy_judges_through_an_outage_and_after_it(fault, sup, start, behind_proxy):
    proxy = behind_proxy(sup)
    daemon = enforcing(start(kubeconfig=proxy.config(), **SETTINGS))
    fault(proxy)
    for second in range(90):
        if second == 45:
            proxy.heal()
        assert is_refused(sup, "k3k", "red") and not is_refused(sup, "k3k", "red", "standard"), second
        assert daemon.get("/readyz")[0] == 200
        time.sleep(1)


def test_a_class_that_was_hidden_while_the_watch_was_down_is_refused(sup, start, behind_proxy):
    proxy = behind_proxy(sup)
    enforcing(start(kubeconfig=proxy.config(), **SETTINGS))
    fail(proxy)
    time.sleep(45)
    sup.patch(CLASSES, "standard", {"metadata": {"labels": {"tier": None}}})
    proxy.heal()
    assert is_refused(sup, "k3k", "red", "standard")


def test_whatever_is_admitted_unjudged_is_logged_and_counted(sup, start, behind_proxy):
    in_super = copy_pod_up(sup, "k3k", "red", pod("web", scratch={"storageClassName": "premium"}))
    proxy = behind_proxy(sup)
    daemon = enforcing(start(kubeconfig=proxy.config(), **SETTINGS))
    assert not copy_up(sup, "vcluster", "of-no-source", unsaved("data", "premium"))
    assert "not offered" in make_ephemeral_claim(sup, in_super)
    assert unjudged(daemon) == 0

    assert not copy_up(sup, "k3k", "stranger", unsaved("data", "premium"))
    attributed = unsaved("attributed", "standard")
    attributed["spec"]["volumeAttributesClassName"] = "gold"
    assert not copy_up(sup, "k3k", "red", attributed)
    fail(proxy)
    time.sleep(20)
    assert not copy_up(sup, "k3k", "newcomer", unsaved("data", "premium"))
    assert uid(make_ephemeral_claim(sup, in_super))
    lines = daemon.logs(event=UNJUDGED)
    causes = {
        "data-default-stranger": "no registered tenant",
        "attributed-default-red": "not among the settings' kinds",
        "data-default-newcomer": "the tenants cannot be read",
        "web-default-red-scratch": "its pod cannot be read",
    }
    assert [line["name"] for line in lines] == list(causes)
    assert all(causes[line["name"]] in line["why"] for line in lines)
    assert unjudged(daemon) == 4


def test_a_vcluster_that_puts_its_claims_elsewhere_is_not_taken_for_unregistered(sup, start):
    platforms.vcluster(sup, "red", {})
    platforms.vcluster_config(
        sup, "red", {"experimental": {"syncSettings": {"targetNamespace": "elsewhere"}}}
    )
    sup.namespace("elsewhere")
    daemon = enforcing(start(**SETTINGS | {"sources": ["vcluster"]}))
    for owner, count in (("red", 0), ("stranger", 1)):
        made = unsaved("data", "standard")
        reflect(sup, made, "elsewhere", *marks("vcluster", owner, made)[1:])
        assert unjudged(daemon) == count


def test_storage_that_no_class_decides_is_admitted_and_reported(sup, start):
    def inline(name, driver):
        made = pod(name)
        made["spec"]["volumes"] = [{"name": "data", "csi": {"driver": driver}}]
        return made

    daemon = enforcing(start(**SETTINGS))
    claims = {
        "no-class": ("", {}),
        "named": ("", {"volumeName": "nfs"}),
        "selected": ("", {"selector": {"matchLabels": BASIC}}),
        "named-with-class": ("standard", {"volumeName": "nfs"}),
        "selected-with-class": ("standard", {"selector": {"matchLabels": BASIC}}),
    }
    driver = sup.get(CLASSES, "premium")["provisioner"]
    for source, owner in (("k3k", "red"), ("vcluster", "of-no-source")):
        for name, (class_name, spec) in claims.items():
            original = unsaved(name, class_name)
            original["spec"] |= spec
            assert not copy_up(sup, source, owner, original)
        assert uid(copy_pod_up(sup, source, owner, inline("disk", driver)))
        assert uid(copy_pod_up(sup, source, owner, inline("secrets", "secrets-store.csi.k8s.io")))
    lines = daemon.logs(event=UNJUDGED)
    reported = ["named", "selected", "named-with-class", "disk"]
    assert [line["name"] for line in lines] == [f"{name}-default-red" for name in reported]
    assert driver in lines[-1]["why"]
    assert unjudged(daemon) == 4


@pytest.mark.parametrize("source", ["k3k", "vcluster"])
def test_an_owner_that_is_no_pod_in_super_does_not_hide_a_tenants_claim(source, sup, start):
    platforms.vcluster(sup, "blue", {})
    enforcing(start(**SETTINGS | {"sources": [source]}))
    in_tenant = pod("web", scratch={"storageClassName": "premium"})
    namespace, _, *as_tenant = marks(source, "red" if source == "k3k" else "blue", unsaved("data", ""))
    in_tenant["metadata"]["namespace"] = namespace
    assert "not offered" in make_ephemeral_claim(sup, in_tenant, *as_tenant)


def test_a_failing_source_whose_claims_never_reach_super_does_not_hold_up_readiness(sup, start, behind_proxy):
    proxy = behind_proxy(sup)
    fail(proxy, lambda exchange: "tenantcontrolplanes" in exchange.path)
    enforcing(start(kubeconfig=proxy.config(), **SETTINGS | {"sources": ["k3k", "kamaji"]}))
    assert is_refused(sup, "k3k", "red")


@pytest.mark.parametrize("unread", ["validatingwebhookconfigurations", "clusters", "secrets", "namespaces"])
def test_a_replica_is_ready_only_once_it_can_judge(unread, sup, start, behind_proxy):
    proxy = behind_proxy(sup)
    fail(
        proxy, lambda exchange: unread in exchange.path.split("/")[-2:] and "kube-system" not in exchange.path
    )
    policy = {
        **ENFORCE,
        "namespaceSelector": {"matchExpressions": [{"key": "x", "operator": "DoesNotExist"}]},
    }
    daemon = start(kubeconfig=proxy.config(), ready=False, **SETTINGS | {"policies": [policy]})
    time.sleep(20)
    assert daemon.get("/readyz")[0] == 503
    proxy.heal()
    enforcing(daemon.ready())
    assert is_refused(sup, "k3k", "red")


@pytest.mark.parametrize(
    ("signals", "calls_for", "seconds"),
    [
        ([signal.SIGTERM], 0, 5),
        ([signal.SIGTERM], 7, 12),
        ([signal.SIGTERM], 14, 15),
        ([signal.SIGTERM, signal.SIGTERM], 0, 0),
        ([signal.SIGINT], 0, 0),
    ],
)
def test_it_answers_after_sigterm_until_super_stops_calling(signals, calls_for, seconds, sup, start):
    daemon = enforcing(start(**SETTINGS))
    began = time.monotonic()
    for number in signals:
        daemon.signal_handlers[number]()
    for _ in range(calls_for):
        time.sleep(1)
        assert is_refused(sup, "k3k", "red")
        assert daemon.get("/readyz")[0] == 503
    eventually(lambda: daemon.get("/healthz")[0] == 0)
    assert time.monotonic() - began == pytest.approx(seconds, abs=1)


def test_a_former_shards_configuration_goes_once_that_shard_has_stopped(sup, start):
    def names():
        return sorted(each["metadata"]["name"] for each in sup.items(WEBHOOKS))

    first, second = (enforcing(start(f"--shard={number}/2", **SETTINGS)) for number in (0, 1))
    foreign = {"name": f"{NAME}-2", "annotations": {"class-syncer/namespace": "elsewhere"}}
    sup.create(WEBHOOKS, {"metadata": foreign, "webhooks": []})
    before = uid(sup.get(WEBHOOKS, f"{NAME}-1"))
    first.stop()
    enforcing(start(**SETTINGS))
    consistently(lambda: uid(sup.get(WEBHOOKS, f"{NAME}-1")) == before, 30)
    second.stop()
    eventually(lambda: names() == [NAME, f"{NAME}-2"])
