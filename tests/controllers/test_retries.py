"""When what kept a claim out of super is over, the platform is made to try again, once."""

import time

import pytest

from tests.cluster import platforms
from tests.cluster.enforcement import copy_up, enforcing
from tests.cluster.helpers import annotate, annotations, label, uid
from tests.cluster.platforms import HOME
from tests.cluster.stalls import bind, marks, of_class, quota, reflect, resize
from tests.controllers.held_claims import (
    PUBLIC,
    QUOTAS,
    RETRIED_AT,
    VCLUSTER,
    ask,
    held,
    patches,
    reconfigure,
    retried,
    set_quota,
)
from tests.support.objects import CLAIMS, CLASSES, NAMESPACES, published, storage_class
from tests.support.statuses import ALL_DELAYS, install_crd, status_of
from tests.support.waiting import consistently, eventually


@pytest.mark.parametrize("source", ["vcluster", "virtualcluster"])
def test_a_claim_and_a_resize_are_retried_when_the_quota_is_raised(source, sup, tenant, start):
    sup.create(CLASSES, published("standard", allowVolumeExpansion=True))
    getattr(platforms, source)(sup, "red", tenant.config())
    home = "root-red-default" if source == "virtualcluster" else HOME
    start(sources=[source], stallAfter="1s").wait_for("synced")
    for name in ("healthy", "grown"):
        original = ask(tenant, name, "1Gi")
        bind(sup, reflect(sup, original, *marks(source, "red", original)))
        bind(tenant, original)
    quota(sup, home, "storage", {"requests.storage": "2Gi"}, {"requests.storage": "2Gi"})
    resize(tenant, original, "3Gi")
    before = ask(tenant, "new")
    ask(tenant, "huge", "1Ti")
    for name in ("grown", "new", "huge"):
        tenant.event("QuotaExceeded", name)
    assert not patches(tenant)

    set_quota(sup, "20Gi", "2Gi", f"{NAMESPACES}/{home}/resourcequotas")
    assert "resize to 3Gi" in tenant.event("Retried", "grown")["message"]
    event = tenant.event("Retried", "new")
    assert (event["type"], event["involvedObject"]["uid"]) == ("Normal", uid(before))
    assert "now fits the storage quota" in event["message"]
    consistently(lambda: sorted(patches(tenant)) == ["grown", "new"])
    after = tenant.get(CLAIMS, "new")
    assert annotations(after).keys() - annotations(before).keys() == {RETRIED_AT}
    assert (after["spec"], after["status"]) == (before["spec"], before["status"])


@pytest.mark.parametrize("cure", ["deleted", "usage fell"])
def test_other_ends_of_a_quota(cure, sup, tenant, start):
    held(sup, tenant, start, hard="10Gi", used="9Gi")
    sup.delete(QUOTAS, "storage") if cure == "deleted" else set_quota(sup, "10Gi", "1Gi")
    retried(tenant, "data")


def test_a_claim_is_retried_only_when_the_last_of_its_holds_is_over(sup, tenant, start):
    ranges = f"{NAMESPACES}/{sup.namespace(HOME)}/limitranges"
    limit = {"type": "PersistentVolumeClaim", "min": {"storage": "1Gi"}}
    held(sup, tenant, start)
    sup.create(
        ranges, {"metadata": {"name": "sizes"}, "spec": {"limits": [limit | {"max": {"storage": "2Gi"}}]}}
    )
    set_quota(sup, "20Gi")
    retried(tenant)
    sup.patch(ranges, "sizes", {"spec": {"limits": [limit]}})
    retried(tenant, "data")


def test_a_class_that_is_published_offered_or_no_longer_refused(sup, tenant, start):
    sup.create(CLASSES, storage_class("private", {"tier": "basic"}))
    sup.create(CLASSES, published("premium"))
    platforms.vcluster(sup, "red", tenant.config())
    basic = {"classSelector": {"matchLabels": {"tier": "basic"}}}
    for name in ("private", "premium", "other"):
        ask(tenant, name, class_name=name)
    daemon = start(admission=True, **VCLUSTER, policies=[basic | {"claims": "enforce"}]).wait_for("synced")
    retried(tenant)
    sup.patch(CLASSES, "private", label(**{PUBLIC: "true"}))
    retried(tenant, "private")
    sup.patch(CLASSES, "premium", label(tier="basic"))
    retried(tenant, "private", "premium")
    assert "is now offered" in tenant.event("Retried", "premium")["message"]
    reconfigure(daemon, policies=[basic])
    tenant.event("Retried", "other")
    retried(tenant, "private", "premium", "other")


def test_a_resize_is_retried_when_its_class_allows_expansion_again(sup, tenant, start):
    sup.create(CLASSES, published("standard"))
    platforms.vcluster(sup, "red", tenant.config())
    start(**VCLUSTER).wait_for("synced")
    original = ask(tenant)
    bind(sup, reflect(sup, original, *marks("vcluster", "red", original)))
    resize(tenant, bind(tenant, original), "6Gi")
    retried(tenant)
    sup.patch(CLASSES, "standard", {"allowVolumeExpansion": True})
    retried(tenant, "data")


def test_a_quota_is_not_lifted_by_withdrawing_its_class(sup, tenant, start):
    quota(sup, HOME, "class", {of_class("standard"): "0"})
    held(sup, tenant, start, hard="1Ti")
    sup.patch(CLASSES, "standard", label(**{PUBLIC: None}))
    retried(tenant)


def test_nothing_is_written_where_it_does_not_help(sup, tenant, other, start):
    sup.create(CLASSES, published("standard"))
    platforms.k3k(sup, "red", tenant.config())
    platforms.virtualcluster(sup, "blue", other.config())
    quota(sup, HOME, "storage", {"requests.storage": "2Gi"})
    quota(sup, "root-blue-default", "storage", {"requests.storage": "9Gi"})
    start(sources=["k3k", "virtualcluster"], stallAfter="1s").wait_for("synced", 2)
    ask(tenant)
    ask(other, "never-held")
    tenant.event("QuotaExceeded", "data")
    set_quota(sup, "20Gi")
    set_quota(sup, "20Gi", path=f"{NAMESPACES}/root-blue-default/resourcequotas")
    retried(tenant)
    assert not patches(other)


@pytest.mark.parametrize("policy", [{"mode": "warn"}, {"paused": True}], ids=["warn", "paused"])
def test_the_retry_waits_while_the_daemon_may_not_act(policy, sup, tenant, start):
    daemon = held(sup, tenant, start)
    reconfigure(daemon, policies=[policy])
    time.sleep(10)
    set_quota(sup, "20Gi")
    retried(tenant)
    reconfigure(daemon)
    tenant.event("Retried", "data")
    retried(tenant, "data")


def test_each_change_has_one_retry_whatever_becomes_of_it(sup, tenant, start):
    daemon = held(sup, tenant, start)
    set_quota(sup, "20Gi")
    retried(tenant, "data")
    tenant.patch(CLAIMS, "data", annotate({RETRIED_AT: None}))
    set_quota(sup, "30Gi")
    time.sleep(20)
    daemon.kill()
    start(**VCLUSTER).wait_for("synced")
    time.sleep(40)
    retried(tenant, "data")
    set_quota(sup, "2Gi")
    time.sleep(10)
    set_quota(sup, "20Gi")
    retried(tenant, "data", "data")
    assert tenant.event("Retried", "data")["count"] == 2


def test_usage_that_flaps_gets_ever_fewer_retries(sup, tenant, start):
    held(sup, tenant, start, hard="10Gi", used="9Gi")
    for _ in range(20):
        for used in ("1Gi", "9Gi"):
            set_quota(sup, "10Gi", used)
            time.sleep(5)
    assert patches(tenant) == ["data"] * 3  # at once, and after 30 s and 60 s more
    set_quota(sup, "20Gi", "9Gi")
    retried(tenant, *["data"] * 4)


def test_seven_claims_that_compete_for_room_for_one(sup, tenant, start):
    held(sup, tenant, start)
    names = ["data", *(f"rival-{number}" for number in range(6))]
    winner = [ask(tenant, name) for name in names[1:]][-1]
    tenant.event("QuotaExceeded", names[-1])
    set_quota(sup, "5Gi")
    eventually(lambda: names[-1] in patches(tenant))
    set_quota(sup, "5Gi", "5Gi")
    reflect(sup, winner, *marks("vcluster", "red", winner))
    time.sleep(40)
    retried(tenant, *names)


@pytest.mark.parametrize("has_own_class", [False, True])
def test_seven_refused_claims_get_one_event_each_and_are_a_demand_of_seven(has_own_class, sup, tenant, start):
    install_crd(sup)
    sup.create(CLASSES, storage_class("premium"))
    if has_own_class:
        tenant.create(CLASSES, storage_class("premium"))
    platforms.vcluster(sup, "red", tenant.config())
    originals = [ask(tenant, f"data-{number}", class_name="premium") for number in range(7)]
    settings = {"mode": "allow", "stallAfter": "5s", "policies": [{"claims": "enforce"}]}
    enforcing(start(admission=True, **VCLUSTER, **settings).wait_for("synced"))
    for _ in range(5):
        assert all(copy_up(sup, "vcluster", "red", original) for original in originals)
        time.sleep(2)
    time.sleep(ALL_DELAYS)
    assert [(each["name"], each["count"]) for each in status_of(sup, "platform/red")["requests"]] == [
        ("premium", 7)
    ]
    for original in originals:
        assert [each["reason"] for each in tenant.events(name=original["metadata"]["name"])] == [
            "ClassNotOffered"
        ]
