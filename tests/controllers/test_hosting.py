"""What a load balancer does to idle watches."""

import time

import pytest

from tests.cluster.helpers import copy_of
from tests.support.objects import CLASSES, published
from tests.support.waiting import eventually


@pytest.mark.parametrize(("idle", "cuts"), [(6, 1), (50, 2)])
def test_a_watch_that_is_cut_when_idle_resumes_without_a_full_list(
    sup, tenant, start, behind_proxy, idle, cuts
):
    proxies = to_super, to_tenant = behind_proxy(sup), behind_proxy(tenant)
    for name in ("one", "two"):
        sup.create(CLASSES, published(name))
    sup.register(to_tenant.config(), "red")
    start(kubeconfig=to_super.config(), sources=["secret"]).wait_for("synced")
    watches = [
        (to_super, "storageclasses"),
        (to_super, "secrets"),
        (to_tenant, "storageclasses"),
        (to_tenant, "persistentvolumeclaims"),
    ]

    def all_open():
        return all(proxy.watching(resource) for proxy, resource in watches)

    eventually(all_open)
    watched = {each.path for proxy in proxies for each in proxy.exchanges if each.is_watch}
    for cut in range(cuts):
        time.sleep(idle)
        for proxy in proxies:
            proxy.exchanges.clear()
            proxy.cut_watches()
        sup.create(CLASSES, published(f"during-cut-{cut}"))
        copy_of(tenant, f"during-cut-{cut}")
        eventually(all_open)
        reads = [each for proxy in proxies for each in proxy.exchanges if each.method == "GET"]
        lists = [each for each in reads if each.path in watched and not each.is_watch]
        # A list of published classes alone is the check of live super before a write.
        full = [
            str(each.request.rel_url)
            for each in lists
            if (each.query.get("limit") != "1" or "continue" in each.query)
            and "super.public" not in each.query.get("labelSelector", "")
        ]
        assert full == []
