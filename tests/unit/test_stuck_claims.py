"""Stuck claims in a TenantStatus, its size, and what a filter over the fleet finds."""

import json
import random
from collections import Counter

import pytest

from syncer.rules.claims.claim import Claim
from syncer.rules.classes.retirement import Use
from syncer.rules.status import counts, health, size
from syncer.rules.status.conditions import Condition, Type
from syncer.rules.status.selection import select
from syncer.rules.status.stuck import Claims, Stuck, Tally
from syncer.tenant.usage import Usage
from tests.support.objects import claim, local_storage, published
from tests.unit.builders import converged, offer_of
from tests.unit.test_tenant_status import BLANK, EARLY, available, seen

OFFER = offer_of(published("standard"), published("fast"))
CLASSES = available(OFFER, converged(OFFER))


def stuck(class_name="standard", provisioner="csi", since=1000.0, reason="Stalled", message="why"):
    return Stuck(
        class_name, provisioner, reason, "operator" if provisioner == "csi" else "tenant", since, message
    )


def observed(claims, first_seen=0.0, is_diagnosed=True, classes=CLASSES, **facts):
    by_class = Counter(each.class_name for each in claims.values())
    tallies = {name: Tally(count, count) for name, count in by_class.items()}
    found = Claims(tallies, claims, dict.fromkeys(claims, first_seen), is_diagnosed)
    return seen(available=classes, claims=found, usage={n: Use(c, c) for n, c in by_class.items()}, **facts)


def status_with(claims, stored=BLANK, **facts):
    now = observed(claims, **facts)
    status = counts.with_classes(health.with_conditions(stored, now, EARLY), now)
    return size.fitted(counts.with_demand(status, now, EARLY, ""))


def test_the_oldest_are_listed_and_all_are_counted():
    status = status_with(
        {f"app/c{n}": stuck("fast" if n < 5 else "standard", since=100 - n) for n in range(30)}
    )
    assert [each["name"] for each in status["stuckClaims"]] == [f"c{n}" for n in range(29, 9, -1)]
    assert status["stuckClaims"][0]["since"] == "1970-01-01T00:01:11Z"
    assert (status["stuck"], [each["stuck"] for each in status["classes"]]) == (30, [5, 25])
    found = select([status], {"class": "fast"})
    assert (found.claims, found.omitted, found.uncounted) == ([], 5, [])


@pytest.mark.parametrize("facts", [{"unchecked": {"claims"}}, {"is_diagnosed": False}])
def test_a_new_leader_keeps_the_stored_claims_until_it_has_diagnosed_them_all(facts):
    stored = status_with({"app/a": stuck(), "app/b": stuck("gone")})
    assert counts.with_classes(stored, observed({}, **facts)) == stored
    assert counts.with_classes(stored, observed({}))["stuck"] == 0


def test_a_date_that_no_object_records_lasts_as_long_as_the_reason():
    stored = status_with({"app/a": stuck(since=None)}, first_seen=60)
    assert status_with({"app/a": stuck(since=None)}, stored, first_seen=120) == stored
    other = status_with({"app/a": stuck(since=None, reason="Other")}, stored, first_seen=120)
    assert other["stuckClaims"][0]["since"] == "1970-01-01T00:02:00Z"


@pytest.mark.parametrize("letter", ["a", "<", '"', "語", "😀", "\x1b"])
@pytest.mark.parametrize("offered", [2, 300])
def test_a_status_stays_small_and_whole_and_at_rest_whatever_is_named(letter, offered):
    def name(number):
        return f"{number}{letter * 253}"[:253]

    offer = offer_of(*(published(f"class-{n}") for n in range(offered)), mode="warn")
    own = {name(n): local_storage(name(n)) for n in range(150)}
    claims = {f"{'n' * 63}/{name(n)}": stuck(name(n), name(n), message=letter * 2000) for n in range(400)}
    claims["app/real"] = stuck("class-1", since=2000)
    about = {"kind": "StorageClass", "name": name(0)}
    conditions = {
        each: {"x": Condition("Any", letter * 2000, about)} for each in Type if each != Type.CONNECTED
    }
    facts = {"classes": available(offer, converged(offer) | own), "conditions": conditions}
    decisions = [health.decision(EARLY, "Any", {**about, "name": name(n)}, letter * 2000) for n in range(30)]
    status = status_with(claims, health.with_decisions(BLANK, decisions), **facts)

    as_go_writes_it = json.dumps(status, ensure_ascii=False).replace("<", r"\u003c").encode()
    assert max(len(as_go_writes_it), len(json.dumps(status))) < 31 * 1024
    assert status["stuck"] == sum(each["count"] for each in status["stuckByCause"]) == 401
    listed = status["classes"] + status["missingClasses"]
    assert sum(each["claims"] for each in listed) + status["omittedClaims"] == 401
    assert len(listed) + status["omittedClasses"] == offered + 400
    assert "class-1" in {each["name"] for each in listed}
    assert status["stuckByCause"][0]["class"] == "class-1"
    assert status["stuckClaims"] and status["recent"] and status["requests"]
    assert status_with(claims, status, **facts) == status
    assert status_with({}, status, unchecked={"claims"}, **facts)["stuckClaims"] == status["stuckClaims"]


def test_long_messages_are_cut_before_a_claim_is_left_out():
    status = status_with({f"app/{'c' * 240}{n}": stuck("x" * 253, message="語" * 900) for n in range(25)})
    assert len(status["stuckClaims"]) == 20
    assert status["stuckClaims"][0]["message"].endswith("語...")


@pytest.mark.parametrize("seed", range(20))
def test_a_filter_counts_every_claim_or_names_the_tenant_as_uncounted(seed):
    pick = random.Random(seed)
    classes, drivers = pick.choice([3, 40, 300]), pick.choice([2, 30])
    claims = {
        f"app/c{n}": stuck(f"class-{pick.randrange(classes)}", f"driver-{pick.randrange(drivers)}")
        for n in range(500)
    }
    status = status_with(claims)
    one = pick.choice([*claims.values()])
    by_class, by_driver = {"class": one.class_name}, {"provisioner": one.provisioner}
    for wanted in ({}, by_class, by_driver, by_class | by_driver, {"class": "unused"}):
        true = sum(
            wanted.items() <= {"class": each.class_name, "provisioner": each.provisioner}.items()
            for each in claims.values()
        )
        found = select([status], wanted)
        total = len(found.claims) + found.omitted
        assert total <= true if found.uncounted else total == true
        if not wanted or (wanted == by_class and classes <= 40):
            assert not found.uncounted


def test_a_claim_is_tallied_under_its_class_in_super_and_gated_by_the_one_that_it_names():
    def summary(uid, **status):
        body = claim("data", storageClassName="alias", resources={"requests": {"storage": "7"}})
        return Claim.of({**body, "metadata": {"name": "data", "uid": uid}, "status": status})

    usage, waiting, growing = Usage(), summary("a"), summary("a", phase="Bound", capacity={"storage": "5"})
    usage.replace(None, waiting)
    usage.set_class_in_super(waiting, "gp2")
    assert usage.claims.by_class == {"gp2": Tally(1, 7, 0, 0)}
    usage.replace(waiting, growing)
    assert (usage.claims.by_class, [*usage.by_class]) == ({"gp2": Tally(1, 7, 1, 5)}, ["alias"])
    usage.replace(growing, summary("b"))
    assert usage.claims.by_class == {"alias": Tally(1, 7, 0, 0)}
