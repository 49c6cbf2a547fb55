"""The pure rules behind TenantStatus and `syncer usage`."""

import re

import pytest

from syncer.rules.available import AvailableClasses
from syncer.rules.classes.retirement import Use
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.offer import Observed
from syncer.rules.status import counts, health, model
from syncer.rules.status.conditions import PENDING, Condition, Type, by_type, lasting_notice, ready
from syncer.rules.status.counts import Refusals
from syncer.rules.status.model import Observation
from syncer.rules.status.stuck import Claims, Tally
from syncer.settings import OBJECT_NAME
from tests.support.objects import local_storage, published
from tests.unit.builders import converged, offer_of

EARLY, LATE = "2027-01-01T00:00:00.000Z", "2027-03-01T00:00:00.000Z"
BLANK = {"tenant": "a/b", "state": "syncing"}
BUSY = {Type.RECONCILED: {"StorageClass": PENDING}}


def about(name, reason, kind="StorageClass"):
    return {f"{kind}/{name}": Condition(reason, "why", {"kind": kind, "name": name})}


def available(offer, tenant):
    return AvailableClasses(offer, {n: Observed.of(STORAGE_CLASS, obj) for n, obj in tenant.items()}, {})


def seen(conditions=None, **facts):
    secret = {"apiVersion": "v1", "kind": "Secret", "namespace": "a", "name": "b"}
    return Observation("a/b", secret, offer_of().policy, conditions or {}, **facts)


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({}, (True, "Synced")),
        ({Type.TENANT_MADE: about("a", "NotSupported")}, (True, "Synced")),
        (BUSY, (False, "Pending")),
        ({Type.RECONCILED: {"a": PENDING, "b": Condition("InternalError")}}, (False, "InternalError")),
        ({Type.COPIED: about("a", "NameConflict")}, (False, "NameConflict")),
        ({Type.COPIED: about("a", "UpgradeHeld", "CustomResourceDefinition")}, (False, "UpgradeHeld")),
        ({**BUSY, Type.COPIED: about("a", "SyncFailed")}, (False, "SyncFailed")),
        (
            {Type.COPIED: about("a", "SyncFailed"), Type.CONNECTED: {"x": Condition("Unreachable")}},
            (False, "Unreachable"),
        ),
    ],
)
def test_ready(conditions, expected):
    found, paused = ready(conditions), ready(conditions, is_paused=True)
    assert (found.status, found.reason) == expected
    assert (paused.status, paused.reason) == (None, "Paused")


def test_the_cause_does_not_depend_on_the_order_in_which_problems_were_found():
    a, b = about("a", "SyncFailed"), about("b", "NameConflict")
    assert ready({Type.COPIED: a | b}) == ready({Type.COPIED: b | a})
    assert ready({Type.COPIED: b | a}).message == 'StorageClass "a": why (Also: b.)'


@pytest.mark.parametrize("type_", Type)
def test_every_type_of_condition_is_reported(type_):
    found = by_type("a/b", "gold", {type_: {"x": Condition("Invalid", "the cause")}}, False)
    assert (found[type_].status, "the cause" in found[type_].message) == (False, True)


@pytest.mark.parametrize("outage", [{}, {Type.CONNECTED: {"x": Condition("Unreachable")}}])
@pytest.mark.parametrize(
    "condition", [Condition("Unverified", "why", status=True), Condition("NoAdmission", "why"), None]
)
def test_enforcement_is_reported_as_it_is_in_super_and_only_where_it_is_asked_for(condition, outage):
    conditions = outage | ({Type.CLAIMS_ENFORCED: {"x": condition}} if condition else {})
    found = by_type("a/b", "gold", conditions, False).get("ClaimsEnforced")
    assert (found and (found.status, found.reason)) == (condition and (condition.status, condition.reason))


def test_a_false_enforcement_condition_says_what_the_operators_event_says():
    conditions = {Type.CLAIMS_ENFORCED: {"x": Condition("NoAdmission", "the cause")}}
    event = lasting_notice("a/b", "gold", conditions, Type.CLAIMS_ENFORCED)
    assert by_type("a/b", "gold", conditions, False)["ClaimsEnforced"].message == event.message


def test_the_transition_time_moves_only_with_the_status():
    stored = health.with_conditions(BLANK, seen({Type.COPIED: about("a", "One")}), EARLY)
    for conditions, time in (({Type.COPIED: about("a", "Two")}, EARLY), ({}, LATE)):
        found = model.condition(health.with_conditions(stored, seen(conditions), LATE), "Ready")
        assert found["lastTransitionTime"] == time.replace(".000", "")


@pytest.mark.parametrize(
    ("facts", "still_false"),
    [
        (
            {"unchecked": {"copies StorageClass"}},
            {"Ready", "Copied", "OnlySupportedClasses", "ClaimsExplained"},
        ),
        ({"unchecked": {"removal"}, "usage": {}}, {"OnlySupportedClasses"}),
        ({}, {"ClaimsExplained"}),
        ({"unchecked": {"claims"}, "usage": {}}, set()),
        ({"unchecked": {"session"}, "is_paused": True}, set()),
    ],
)
def test_a_stored_problem_ends_only_when_this_leader_has_looked_for_it(facts, still_false):
    problems = {each: about("a", "Any") for each in (Type.COPIED, Type.TENANT_MADE, Type.CLAIMS_EXPLAINED)}
    stored = health.with_conditions(BLANK, seen(problems), EARLY)
    status = health.with_conditions(stored, seen(**facts), LATE)
    assert {each["type"] for each in status["conditions"] if each["status"] == "False"} == still_false


def test_before_the_first_pass_a_new_problem_is_stored_and_pending_work_is_not():
    stored, unchecked = health.with_conditions(BLANK, seen(), EARLY), {"copies StorageClass"}
    assert health.with_conditions(stored, seen(BUSY, unchecked=unchecked), LATE) == stored
    defect = {Type.RECONCILED: {"a": Condition("InternalError")}}
    status = health.with_conditions(stored, seen(defect, unchecked=unchecked), LATE)
    assert (status["state"], model.condition(status, "Ready")["reason"]) == ("syncing", "InternalError")


def test_long_ids_get_valid_names_that_differ():
    names = {model.object_name(f"{'n' * 63}/{'a' * 171}.{'b' * 70}{end}") for end in "xy"}
    assert [bool(re.fullmatch(OBJECT_NAME, name)) for name in names] == [True, True]
    assert model.object_name("team-blue/blue") == "team-blue.blue"


def test_classes_have_their_status_are_bounded_and_keep_their_counts_while_claims_are_unknown():
    tenant = converged(offer_of(published("kept"), published("old"), published("refused")))
    tenant |= {name: local_storage(name) for name in ("taken", *(f"own-{n}" for n in range(200)))}
    offer = offer_of(*map(published, ("kept", "taken", "absent", "refused")), mode="warn")
    claims = Claims({"old": Tally(2, 2**70), "own-199": Tally(1, 1)}, {}, {}, is_diagnosed=True)
    now = seen({Type.COPIED: about("refused", "SyncFailed")}, available=available(offer, tenant))
    stored = counts.with_classes({}, now._replace(claims=claims))
    found = {each["name"]: each["status"] for each in stored["classes"]}
    blocked = dict.fromkeys(("taken", "absent", "refused"), "blocked")
    assert (
        found.items() >= {"kept": "offered", "old": "retiring", "own-199": "tenant-made", **blocked}.items()
    )
    assert (len(found), stored["omittedClasses"]) == (104, 101)
    assert max(each["bytes"] for each in stored["classes"]) == 2**63 - 1
    assert counts.with_classes(stored, now) == stored


def test_requests_add_up_rest_and_expire():
    def totals(status):
        return {each["name"]: each["count"] for each in status["requests"]}

    def with_demand(stored, classes, usage, now, since):
        return counts.with_demand(stored, seen(available=classes, usage=usage), now, since)

    nothing, refusals = available(offer_of(), {}), {"nfs": Refusals(3, EARLY)}
    stored = counts.with_refusals({}, refusals)
    assert counts.with_refusals(stored, refusals) == stored, "the retry of a write whose reply was lost"
    claims = {"nfs": Use(2, 1), **{f"c{n}": Use(1, 1) for n in range(50)}}
    stored = with_demand(stored, nothing, claims, EARLY, "")
    assert (len(totals(stored)), totals(stored)["nfs"]) == (20, 5)
    for same in (claims, None):
        assert with_demand(stored, nothing, same, LATE, LATE) == stored
    assert totals(with_demand(stored, nothing, {}, LATE, "")) == {"nfs": 3}
    assert totals(with_demand(stored, nothing, {}, LATE, LATE)) == {}
    assert totals(with_demand(stored, available(offer_of(published("nfs")), {}), {}, LATE, "")) == {}


def test_claims_do_not_push_other_decisions_out():
    def many(kind, time):
        return [health.decision(time, "Any", {"kind": kind, "name": f"n{n}"}, "text") for n in range(30)]

    stored = health.with_decisions({}, many("StorageClass", EARLY) + many("PersistentVolumeClaim", LATE))
    assert [each["kind"] for each in stored["recent"]] == ["StorageClass"] * 15 + [
        "PersistentVolumeClaim"
    ] * 5
