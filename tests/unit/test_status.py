"""What follows from a tenant's conditions, and the stored log of decisions."""

import pytest

from syncer.rules.status import conditions as status
from syncer.rules.status import decision_log
from syncer.rules.status.conditions import PENDING, Condition, Type


@pytest.mark.parametrize(
    ("conditions", "state"),
    [
        ({}, "synced"),
        ({Type.COPIED: {"a": Condition("NameConflict")}}, "synced"),
        ({Type.RECONCILED: {"a": PENDING}}, "syncing"),
        ({Type.RECONCILED: {"a": Condition("InternalError")}}, "syncing"),
        ({Type.RECONCILED: {"a": PENDING}, Type.CONNECTED: {"a": Condition("Unreachable")}}, "unreachable"),
        ({Type.CONNECTED: {"a": Condition("Unreachable"), "b": Condition("Unauthorized")}}, "unauthorized"),
        ({Type.CONNECTED: {"a": Condition("Invalid"), "b": Condition("Unauthorized")}}, "invalid"),
    ],
)
def test_the_state_is_that_of_the_worst_condition(conditions, state):
    assert (status.state(conditions), status.state(conditions, is_paused=True)) == (state, "paused")


def test_the_operator_hears_of_a_refused_copy_once():
    refused = Condition("SyncFailed", "no", {"kind": "StorageClass", "name": "a"})
    assert status.single_notice("t", Condition("NameConflict"), refused).reason == "SyncFailed"
    assert status.single_notice("t", refused, refused._replace(message="still no")) is None


def line(time, reason, name="a"):
    return {"time": str(time), "reason": reason, "kind": "StorageClass", "name": name, "message": "m"}


@pytest.mark.parametrize(
    ("decisions", "lines"),
    [
        ([(n, "Rejected") for n in range(105)], [("Rejected", 105)]),
        (
            [(1, "Rejected"), (2, "Updated", "b"), (3, "Rejected"), (4, "Rejected")],
            [("Updated", None), ("Rejected", 3)],
        ),
        (
            [(1, "Published"), (2, "Withdrawn"), (3, "Published")],
            [("Published", None), ("Withdrawn", None), ("Published", None)],
        ),
        ([(1, "Rejected")] * 3, [("Rejected", 3)]),
    ],
    ids=["repeated", "repeated among others", "a story", "repeated in one instant"],
)
def test_a_repeated_decision_is_one_line(decisions, lines):
    entries = []
    for decision in decisions:
        decision_log.append(entries, line(*decision))
    stored = decision_log.parse(decision_log.render(entries))
    assert [(entry["reason"], entry.get("count")) for entry in stored] == lines


def test_decisions_are_not_written_twice_after_a_lost_reply():
    stored, unwritten = [], [line(1, "Published"), line(2, "Withdrawn")]
    decision_log.merge(stored, unwritten)
    decision_log.merge(stored, [*unwritten, line(3, "Published")])
    assert stored == [*unwritten, line(3, "Published")]


def test_lines_that_a_tenant_damaged_are_dropped():
    damaged = ["{", "[]", "", '{"a":' * 300 + "1" + "}" * 300, '{"a":"' + "x" * 9000 + '"}']
    assert decision_log.parse("\n".join([*damaged, '{"name":"kept"}'])) == [{"name": "kept"}]
