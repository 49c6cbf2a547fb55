"""The daemon is killed after each write of each scenario, and ends where a clean run does."""

import asyncio
import math
from collections import Counter

import pytest

from tests.faults import injections
from tests.faults.scenarios import POLICIES, WITH_RETIREMENT
from tests.faults.settling import relaunch, spec, steady, was_saved_and_announced
from tests.support.waiting import eventually

MOST_WRITES = {"publish": 4, "replace": 6, "move-default": 7, "withdraw": 4, "collect": 11, "retire": 7}


class Case:
    """A tenant that takes `allowed` writes from one daemon. The last gets no reply, and no more get in."""

    def __init__(self, scenario, proxy, allowed):
        self.scenario, self.proxy, self.tenant, self.allowed = scenario, proxy, proxy.cluster, allowed
        self.taken = 0

    async def take_write(self, exchange):
        if self.taken < self.allowed:
            self.taken += 1
            was_last = self.taken == self.allowed
            response = await exchange.forward()
            if not was_last:
                return response
        return await asyncio.Future()

    @property
    def was_stopped(self):
        return self.taken == self.allowed

    def outcome(self):
        classes = {
            name: (spec(item), item["metadata"].get("labels"), item["metadata"].get("annotations"))
            for name, item in self.tenant.classes().items()
        }
        counts = Counter(
            (verb, resource)
            for verb, resource, _, code in self.tenant.writes()
            if verb in ("create", "delete") and resource != "events" and code < 300
        )
        manifests = [saved["data"]["manifest.yaml"] for saved in self.tenant.saved()]
        return {"classes": classes, "counts": counts, "saved": manifests, "summary": self.tenant.summary()}


def play(sup, start, cases):
    """Run the cases, kill the daemon and let another finish. Returns the outcomes that needed only one."""

    def settle():
        steady(lambda: [sum(e.is_write for e in list(case.proxy.exchanges)) for case in cases])

    for scenario in WITH_RETIREMENT:
        scenario.prepare(sup)
    for case in cases:
        case.scenario.prepare_tenant(case.tenant)
        sup.register(case.proxy.config(), case.tenant.name, {"scenario": case.scenario.name})
    daemon = start(policies=POLICIES).wait_for("synced", len(cases))
    settle()
    for case in cases:
        assert case.scenario.name == "collect" or not case.scenario.is_done(case.tenant)
        case.proxy.inject(case.take_write, injections.write, times=math.inf)
        case.scenario.change_tenant(case.tenant)
    for scenario in WITH_RETIREMENT:
        scenario.change_super(sup)
    eventually(lambda: all(case.was_stopped or case.scenario.is_done(case.tenant) for case in cases))
    settle()
    daemon.kill()
    clean = {case.scenario: case.outcome() for case in cases if not case.was_stopped}
    for case in cases:
        assert len(case.tenant.defaults()) <= 1
        case.proxy.heal()
    relaunch(daemon).ready().wait_for("synced", len(cases))
    eventually(lambda: all(case.scenario.is_done(case.tenant) for case in cases))
    settle()
    daemon.kill()
    return clean


def check(cases, clean):
    for case in cases:
        assert case.outcome() == clean[case.scenario], f"{case.scenario.name}, after write {case.allowed}"
        if case.scenario.name == "collect":
            was_saved_and_announced(case.tenant, "local-storage", "no-provisioner")


def test_every_stopping_point_at_once_on_simulated_tenants(sup, start, simulator, behind_proxy):
    cases = [
        Case(scenario, behind_proxy(simulator.tenant(f"{scenario.name}-{allowed}")), allowed)
        for scenario in WITH_RETIREMENT
        for allowed in range(1, MOST_WRITES[scenario.name] + 2)
    ]
    clean = play(sup, start, cases)
    assert clean.keys() == {*WITH_RETIREMENT}, "a scenario takes more writes than MOST_WRITES"
    assert {case.scenario for case in cases if case.was_stopped} == {*WITH_RETIREMENT}
    check(cases, clean)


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
