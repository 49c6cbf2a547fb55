"""What the statuses of a large fleet cost super."""

import time
from collections import Counter

import pytest

from tests.benchmarks.fleet import Fleet
from tests.benchmarks.measure import memory_mib
from tests.support.statuses import is_ready
from tests.support.waiting import consistently

TENANTS = 1000


@pytest.mark.soak
@pytest.mark.timeout(900)
def test_writes_are_paced_a_burst_is_one_and_rest_or_a_restart_is_none(sup, tmp_path):
    def written():
        return len(sup.writes("tenantstatuses"))

    def is_caught_up(classes):
        found = [item["status"] for item in sup.items(fleet.statuses)]
        return len(found) == TENANTS and all(
            is_ready(status) and len(status["recent"]) == classes and status["classes"][0].get("claims")
            for status in found
        )

    def wait_for_rest(classes):
        for _ in range(20):
            before = written()
            time.sleep(12)
            if written() == before and is_caught_up(classes):
                return before
        pytest.fail("the statuses did not come to rest")

    with Fleet(sup, tmp_path, TENANTS, 10) as fleet:
        fleet.start()
        first = wait_for_rest(10)
        print(f"{first} writes, {memory_mib(fleet.daemon.pid):.0f} MiB")
        fleet.fan_out(fleet.tenants, classes=3)
        at_rest = wait_for_rest(13)
        print(f"{at_rest - first} writes for a burst, {memory_mib(fleet.daemon.pid):.0f} MiB")
        assert at_rest - first < 2 * TENANTS
        fleet.restart()
        consistently(lambda: written() == at_rest, 60)
        print(f"{memory_mib(fleet.daemon.pid):.0f} MiB after a restart")
        assert not fleet.daemon.defects()
    seconds = Counter(
        entry["requestReceivedTimestamp"][:19]
        for entry in sup.requests()
        if entry["verb"] in ("create", "patch") and "tenantstatuses" in entry["requestURI"]
    )
    assert max(seconds.values()) <= 50
