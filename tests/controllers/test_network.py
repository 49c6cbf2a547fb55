"""Faults between the daemon and its apiservers."""

import math
import time

import pytest

from tests.faults import injections as faults
from tests.faults.scenarios import SCENARIOS
from tests.faults.settling import class_writes, mirrors, was_saved_and_announced
from tests.support.objects import CLASSES, DEFAULT, published
from tests.support.waiting import consistently, eventually

READ_FAULTS = {
    "list-500": (faults.status(500), faults.class_list, 1),
    "list-cut-off": (faults.half_a_body, faults.class_list, 1),
    "list-410-on-second-page": (faults.second_page_expired, faults.class_list, 2),
    "list-too-deep": (faults.list_too_deep, faults.class_list, 1),
    "watch-410": (faults.watch_expired, faults.class_watch, 1),
    "watch-truncated-line": (faults.truncated_line, faults.class_watch, 1),
    "watch-oversized-line": (faults.oversized_line, faults.class_watch, 1),
    "watch-too-deep": (faults.line_too_deep, faults.class_watch, 1),
}
WRITE_FAULTS = {
    "lost-reply": faults.lost_reply,
    "502-after-the-write": faults.error_after_the_write,
    "503": faults.status(503),
}


def connect(sup, tenant, start, behind_proxy):
    """Starts a daemon behind two proxies, and returns super's and the tenant's once it watches both."""
    proxies = behind_proxy(sup), behind_proxy(tenant)
    sup.create(CLASSES, published("kept"))
    sup.create(CLASSES, published("tampered"))
    sup.register(proxies[1].config(), "red")
    start(kubeconfig=proxies[0].config()).wait_for("synced")
    eventually(lambda: mirrors(tenant, sup) and all(p.watching("storageclasses") for p in proxies))
    return proxies


def follows_both_sides(sup, tenant, seconds=45):
    sup.create(CLASSES, published("new"))
    tenant.delete(CLASSES, "tampered")
    eventually(lambda: mirrors(tenant, sup), seconds)
    assert class_writes(tenant, "delete") == []


@pytest.mark.parametrize("fault", READ_FAULTS)
def test_a_bad_read_deletes_nothing_and_loses_nothing(sup, tenant, start, behind_proxy, fault):
    proxies = connect(sup, tenant, start, behind_proxy)
    injected = [proxy.inject(*READ_FAULTS[fault]) for proxy in proxies]
    for proxy in proxies:
        proxy.cut_watches()
    eventually(lambda: all(injection.hits == injection.times for injection in injected))
    follows_both_sides(sup, tenant)


@pytest.mark.parametrize("side", [0, 1], ids=["super", "tenant"])
def test_a_stale_list_changes_no_copy(sup, tenant, start, behind_proxy, side):
    stale = (sup, tenant)[side].must("GET", CLASSES)
    proxy = connect(sup, tenant, start, behind_proxy)[side]
    copies = tenant.classes()
    # Only once: a daemon can do no better than to confirm with another consistent read.
    injection = proxy.inject(faults.answer(stale), faults.class_list)
    proxy.hold_watches()  # or the watch would mend the view before the daemon acted on it
    proxy.cut_watches()
    eventually(lambda: injection.hits)
    consistently(lambda: tenant.classes() == copies)
    proxy.heal()
    follows_both_sides(sup, tenant)


@pytest.mark.parametrize("fault", WRITE_FAULTS)
def test_each_write_fails_once_and_takes_effect_once(sup, tenant, start, behind_proxy, fault):
    for scenario in SCENARIOS:
        scenario.prepare(sup)
    _, proxy = connect(sup, tenant, start, behind_proxy)
    tried = set()

    def first_try(exchange):
        is_first = exchange.is_write and faults.purpose(exchange) not in tried
        if is_first:
            tried.add(faults.purpose(exchange))
        return is_first

    injection = proxy.inject(WRITE_FAULTS[fault], first_try, times=math.inf)
    for scenario in SCENARIOS:
        scenario.change_super(sup)
        scenario.change_tenant(tenant)
    eventually(lambda: all(scenario.is_done(tenant) for scenario in SCENARIOS) and mirrors(tenant, sup))
    eventually(lambda: was_saved_and_announced(tenant, "local-storage", "no-provisioner"))
    eventually(lambda: "next-default" in tenant.summary() and "retired" not in tenant.summary())
    for reason, name in (("Published", "new"), ("Updated", "next-default"), ("Withdrawn", "retired")):
        tenant.event(reason, name, seconds=20)
    assert injection.hits >= 7
    assert len(tenant.saved()) == 1
    assert sorted(class_writes(tenant, "delete")) == ["local-storage", "retired", "upgraded"]
    assert sorted(class_writes(tenant, "create")) == sorted([*sup.classes(), "retired", "upgraded"])


def test_a_write_of_unknown_outcome_leads_to_no_second_default(sup, tenant, start, behind_proxy):
    _, proxy = connect(sup, tenant, start, behind_proxy)
    proxy.hold_watches()

    def first_choice(exchange):
        return exchange.is_write and exchange.path == f"{CLASSES}/kept"

    proxy.inject(faults.error_after_the_write, first_choice)
    proxy.inject(faults.status(503), first_choice, times=math.inf)
    sup.patch(CLASSES, "kept", {"metadata": {"annotations": DEFAULT}})
    eventually(lambda: tenant.defaults() == ["kept"])
    sup.patch(CLASSES, "kept", {"metadata": {"annotations": None}})
    sup.patch(CLASSES, "tampered", {"metadata": {"annotations": DEFAULT}})
    consistently(lambda: len(tenant.defaults()) == 1, 1)
    proxy.heal()
    eventually(lambda: tenant.defaults() == ["tampered"])


def test_a_429_is_not_retried_before_its_retry_after(sup, tenant, start, behind_proxy):
    above, below = connect(sup, tenant, start, behind_proxy)
    lists, creates = [], []

    def throttle(proxy, moments, when):
        def noted(exchange):
            if when(exchange):
                moments.append(time.monotonic())
            return when(exchange) and len(moments) == 1

        proxy.inject(faults.status(429, {"Retry-After": "2"}), noted, times=math.inf)

    throttle(above, lists, faults.class_list)
    throttle(below, creates, lambda exchange: exchange.is_write and exchange.path == CLASSES)
    tenant.delete(CLASSES, "tampered")
    eventually(lambda: mirrors(tenant, sup))
    above.cut_watches()
    eventually(lambda: len(lists) > 1)
    assert min(lists[1] - lists[0], creates[1] - creates[0]) > 1.99


def test_silent_watches_are_noticed_and_nothing_is_missed(sup, tenant, start, behind_proxy):
    for proxy in connect(sup, tenant, start, behind_proxy):
        proxy.silence_watches()
    follows_both_sides(sup, tenant, seconds=90)


def test_a_write_that_gets_no_reply_is_tried_again(sup, tenant, start, behind_proxy):
    injection = connect(sup, tenant, start, behind_proxy)[1].inject(
        faults.no_reply, lambda e: e.is_write and e.path == CLASSES
    )
    follows_both_sides(sup, tenant, seconds=90)
    assert injection.hits == 1
