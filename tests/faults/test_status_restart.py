"""What a new leader has yet to find out stays in a TenantStatus as it is."""

import math

from tests.faults import injections as faults
from tests.faults.settling import relaunch
from tests.support.statuses import ALL_DELAYS, install_crd, named, status_of
from tests.support.waiting import consistently


def webhook(status):
    return named(status["conditions"], "type").get("WebhookReachable", {}).get("status")


def test_a_late_probe_changes_nothing_and_the_condition_goes_with_admission(sup, tenant, start, behind_proxy):
    install_crd(sup)
    proxy = behind_proxy(tenant)
    red = sup.register(proxy.config(), "red")
    daemon = start(admission=True)
    before = status_of(sup, red, lambda status: webhook(status) == "True" and "classes" in status)
    daemon.stop()
    probes = proxy.inject(faults.no_reply, faults.about_class("class-syncer-probe"), times=math.inf)
    relaunch(daemon).wait_for("synced")
    consistently(lambda: status_of(sup, red) == before, ALL_DELAYS)
    assert probes.hits
    daemon.stop()
    start()
    status_of(sup, red, lambda status: webhook(status) is None)
