"""A super cluster that answers slowly."""

import math

import pytest

from tests.cluster.helpers import come_to_rest, copy_of
from tests.faults import injections as faults
from tests.support.objects import CLASSES, published
from tests.support.waiting import consistently


@pytest.mark.parametrize("since", ["later", "the-start"])
def test_a_slow_super_does_not_cost_the_lease(sup, tenant, start, behind_proxy, since):
    proxy = behind_proxy(sup)
    sup.register(tenant)

    def slow_down():
        proxy.inject(faults.slow(2.2), lambda exchange: not exchange.is_watch, math.inf)

    if since == "the-start":
        slow_down()
    daemon = start("--leader-elect", kubeconfig=proxy.config()).wait_for("synced")
    if since == "later":
        slow_down()
    consistently(daemon.leads, 60)  # longer than a leader goes on without a renewal
    sup.create(CLASSES, published("fast"))
    copy_of(tenant, "fast")
    come_to_rest(tenant)
    assert daemon.leads()
