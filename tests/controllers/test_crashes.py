"""The daemon is killed after each write of each scenario, and ends where a clean run does."""

from tests.faults.crashes import Case, check, play
from tests.faults.scenarios import WITH_RETIREMENT

MOST_WRITES = {"publish": 4, "replace": 6, "move-default": 7, "withdraw": 4, "collect": 11, "retire": 7}


def test_every_stopping_point_at_once(sup, start, borrow, behind_proxy):
    cases = [
        Case(scenario, behind_proxy(borrow(f"{scenario.name}-{allowed}")), allowed)
        for scenario in WITH_RETIREMENT
        for allowed in range(1, MOST_WRITES[scenario.name] + 2)
    ]
    clean = play(sup, start, cases)
    assert clean.keys() == {*WITH_RETIREMENT}, "a scenario takes more writes than MOST_WRITES"
    assert {case.scenario for case in cases if case.was_stopped} == {*WITH_RETIREMENT}
    check(cases, clean)
