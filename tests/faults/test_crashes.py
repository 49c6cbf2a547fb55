"""The daemon is killed after each write of each scenario, and ends where a clean run does."""

import math

import pytest

from tests.faults.crashes import Case, check, play
from tests.faults.scenarios import WITH_RETIREMENT


@pytest.mark.soak
def test_every_stopping_point_on_real_tenants(sup, start, borrow, behind_proxy):
    tenants = [borrow(name) for name in ("red", "blue", "green", "yellow", "violet", "orange")]

    def cases_that_take(allowed):
        for cluster in (sup, *tenants):
            cluster.reset()
        return [
            Case(s, behind_proxy(tenant), allowed) for s, tenant in zip(WITH_RETIREMENT, tenants, strict=True)
        ]

    cases = cases_that_take(math.inf)
    clean = play(sup, start, cases)
    for allowed in range(1, max(case.taken for case in cases) + 1):
        cases = cases_that_take(allowed)
        play(sup, start, cases)
        check(cases, clean)
