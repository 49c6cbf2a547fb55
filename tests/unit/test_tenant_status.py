"""The pure rules behind TenantStatus and `syncer usage`."""

import re

import pytest

from syncer.rules import aliases, usage
from syncer.rules import tenant_status as build
from syncer.rules.available import AvailableClasses
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.offer import Observed
from syncer.rules.readiness import UNCHECKED, Verdict, ready, verdicts
from syncer.rules.status import PENDING, Condition, Type, lasting_notice
from syncer.rules.tenant_status import Refusals
from syncer.settings import OBJECT_NAME
from tests.support.objects import local_storage, published, storage_class
from tests.unit.builders import converged, offer_of

EARLY, LATE = "2027-01-01T00:00:00.000Z", "2027-03-01T00:00:00.000Z"
BUSY = {Type.RECONCILED: {"StorageClass": PENDING}}


def about(name, reason, kind="StorageClass"):
    return {f"{kind}/{name}": Condition(reason, "why", {"kind": kind, "name": name})}


def available(offer, tenant):
    return AvailableClasses(offer, {n: Observed.of(STORAGE_CLASS, obj) for n, obj in tenant.items()}, {})


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({}, ("True", "Synced")),
        ({Type.TENANT_MADE: about("a", "NotSupported")}, ("True", "Synced")),
        (BUSY, ("False", "Pending")),
        ({Type.RECONCILED: {"a": PENDING, "b": Condition("InternalError")}}, ("False", "InternalError")),
        ({Type.COPIED: about("a", "NameConflict")}, ("False", "NameConflict")),
        ({Type.COPIED: about("a", "UpgradeHeld", "CustomResourceDefinition")}, ("False", "UpgradeHeld")),
        ({**BUSY, Type.COPIED: about("a", "SyncFailed")}, ("False", "SyncFailed")),
        (
            {Type.COPIED: about("a", "SyncFailed"), Type.CONNECTED: {"x": Condition("Unreachable")}},
            ("False", "Unreachable"),
        ),
    ],
)
def test_ready(conditions, expected):
    assert ready(conditions)[:2] == expected
    assert ready(conditions, is_paused=True)[:2] == ("Unknown", "Paused")


def test_the_cause_does_not_depend_on_the_order_in_which_problems_were_found():
    a, b = about("a", "SyncFailed"), about("b", "NameConflict")
    assert ready({Type.COPIED: a | b}) == ready({Type.COPIED: b | a})
    assert ready({Type.COPIED: b | a}).message == 'StorageClass "a": why (Also: b.)'


@pytest.mark.parametrize("type_", Type)
def test_every_type_of_condition_is_reported(type_):
    found = verdicts("a/b", "gold", {type_: {"x": Condition("Invalid", "the cause")}}, False)
    assert (found[type_].status, "the cause" in found[type_].message) == ("False", True)


@pytest.mark.parametrize("outage", [{}, {Type.CONNECTED: {"x": Condition("Unreachable")}}])
@pytest.mark.parametrize(
    "condition", [Condition("Unverified", "why", status=True), Condition("NoAdmission", "why"), None]
)
def test_enforcement_is_reported_as_it_is_in_super_and_only_where_it_is_asked_for(condition, outage):
    conditions = outage | ({Type.CLAIMS_ENFORCED: {"x": condition}} if condition else {})
    found = verdicts("a/b", "gold", conditions, False).get("ClaimsEnforced")
    assert (found and found[:2]) == (condition and (str(condition.status), condition.reason))


def test_a_false_enforcement_condition_says_what_the_operators_event_says():
    conditions = {Type.CLAIMS_ENFORCED: {"x": Condition("NoAdmission", "the cause")}}
    event = lasting_notice("a/b", "gold", conditions, Type.CLAIMS_ENFORCED)
    assert verdicts("a/b", "gold", conditions, False)["ClaimsEnforced"].message == event.message


def test_the_transition_time_moves_only_with_the_status():
    stored = build.with_conditions({}, {"Ready": Verdict("False", "One")}, EARLY)
    for verdict, time in (
        (Verdict("False", "Two"), EARLY),
        (UNCHECKED, EARLY),
        (Verdict("True", "Two"), LATE),
    ):
        [found] = build.with_conditions(stored, {"Ready": verdict}, LATE)["conditions"]
        assert found["lastTransitionTime"] == time.replace(".000", "")


def test_long_ids_get_valid_names_that_differ():
    names = {build.object_name(f"{'n' * 63}/{'a' * 171}.{'b' * 70}{end}") for end in "xy"}
    assert [bool(re.fullmatch(OBJECT_NAME, name)) for name in names] == [True, True]
    assert build.object_name("team-blue/blue") == "team-blue.blue"


def test_classes_have_their_status_are_bounded_and_keep_their_counts_while_claims_are_unknown():
    tenant = converged(offer_of(published("kept"), published("old"), published("refused")))
    tenant |= {name: local_storage(name) for name in ("taken", *(f"own-{n}" for n in range(200)))}
    offer = offer_of(*map(published, ("kept", "taken", "absent", "refused")), mode="warn")
    counts = {"old": (2, 2**70), "own-199": (1, 1)}
    stored = build.with_classes({}, available(offer, tenant), counts, {"refused"})
    found = {each["name"]: each["status"] for each in stored["classes"]}
    blocked = dict.fromkeys(("taken", "absent", "refused"), "blocked")
    assert (
        found.items() >= {"kept": "offered", "old": "retiring", "own-199": "tenant-made", **blocked}.items()
    )
    assert (len(found), stored["omittedClasses"]) == (104, 101)
    assert max(each["bytes"] for each in stored["classes"]) == 2**63 - 1
    assert build.with_classes(stored, available(offer, tenant), None, {"refused"}) == stored


def test_requests_add_up_rest_and_expire():
    def counts(status):
        return {each["name"]: each["count"] for each in status["requests"]}

    nothing, refusals = available(offer_of(), {}), {"nfs": Refusals(3, EARLY)}
    stored = build.with_refusals({}, refusals)
    assert build.with_refusals(stored, refusals) == stored, "the retry of a write whose reply was lost"
    claims = {"nfs": (2, 1), **{f"c{n}": (1, 1) for n in range(50)}}
    stored = build.with_demand(stored, nothing, claims, EARLY, "")
    assert (len(counts(stored)), counts(stored)["nfs"]) == (20, 5)
    for same in (claims, None):
        assert build.with_demand(stored, nothing, same, LATE, LATE) == stored
    assert counts(build.with_demand(stored, nothing, {}, LATE, "")) == {"nfs": 3}
    assert counts(build.with_demand(stored, nothing, {}, LATE, LATE)) == {}
    assert counts(build.with_demand(stored, available(offer_of(published("nfs")), {}), {}, LATE, "")) == {}


def test_claims_do_not_push_other_decisions_out():
    def many(kind, time):
        return [build.decision(time, "Any", {"kind": kind, "name": f"n{n}"}, "text") for n in range(30)]

    stored = build.with_decisions({}, many("StorageClass", EARLY) + many("PersistentVolumeClaim", LATE))
    assert [each["kind"] for each in stored["recent"]] == ["StorageClass"] * 15 + [
        "PersistentVolumeClaim"
    ] * 5


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("private", "kubectl label --overwrite storageclass private tenancy.x-k8s.io/super.public=true"),
        ("premium", "it is published: offer it with an exception, or in the classSelector of gold"),
        ("nfs", "kubectl annotate storageclass standard class-syncer/aliases=nfs"),
        ("gp3", "add gp3 to the annotation class-syncer/aliases of fast"),
        ("premiun", "kubectl annotate storageclass standard class-syncer/aliases=premiun"),
        ("a; reboot", "no class can have this name"),
    ],
)
def test_the_suggestion(name, expected):
    classes = [
        storage_class("private"),
        published("premium"),
        published("standard"),
        published("fast", annotations={"class-syncer/aliases": "gp2"}),
        aliases.twins_for({"fast": published("fast", annotations={"class-syncer/aliases": "gp2"})}).wanted[
            "gp2"
        ],
    ]
    offered = [{"name": each, "status": "offered"} for each in ("fast", "gp2", "standard")]
    asker = {"policy": "gold", "defaultClass": "standard", "classes": offered}
    assert (
        usage.suggestion(name, [asker], {each["metadata"]["name"]: each for each in classes}, 2e9) == expected
    )
