"""Kills the daemon after a given write of each scenario, and compares the end with a clean run's."""

import asyncio
import math
from collections import Counter

from tests.faults import injections
from tests.faults.scenarios import POLICIES, WITH_RETIREMENT
from tests.faults.settling import spec, steady, was_saved_and_announced
from tests.support.waiting import eventually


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
    daemon = start(policies=POLICIES).wait_for("synced", len(cases))
    eventually(lambda: all(case.scenario.is_done(case.tenant) for case in cases))
    settle()
    daemon.kill()
    return clean


def check(cases, clean):
    for case in cases:
        assert case.outcome() == clean[case.scenario], f"{case.scenario.name}, after write {case.allowed}"
        if case.scenario.name == "collect":
            was_saved_and_announced(case.tenant, "local-storage", "no-provisioner")
