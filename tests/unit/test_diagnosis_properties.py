"""What holds for every message about a claim, whatever its state."""

import itertools
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from syncer.rules.claims import diagnosis, notices
from syncer.rules.claims.claim import HELM, PERSON, POD, STATEFUL_SET, Maker, Named
from syncer.rules.claims.quotas import ANY_SIZE, Limit, SizeRange
from syncer.rules.policy import PassesOn, Traits
from tests.unit.claim_builders import (
    BOUND,
    GI,
    MISSING,
    available_with,
    bound,
    facts_of,
    failed,
    normal,
    pending,
    resizing,
    waiting,
)

NAMES = ["standard", "lazy", "gp2", "gone", "mine", "kept", "local", "missing", "", None]
MAKERS = [
    PERSON,
    Maker(STATEFUL_SET, "db", "0"),
    Maker(STATEFUL_SET, "db", "0", Named("Postgres", "shop")),
    Maker(POD, "job"),
    Maker(HELM, "shop"),
]
PLATFORMS = [
    Traits(),
    Traits(passes_on=PassesOn(class_annotation=False, resize=False, snapshots=False, populators=False)),
]
AVAILABLE = [
    available_with(mode=mode, default=default, traits=traits)
    for mode in ("enforce", "warn", "allow")
    for default in (False, True)
    for traits in PLATFORMS
]
TENANTS = st.integers(0, len(AVAILABLE) - 1).map(AVAILABLE.__getitem__)
ALL_LIMITS = [
    Limit(*each)
    for each in itertools.product(
        ["", "standard", "kept", "private"], [False, True], [0, 10 * GI], [0, 10 * GI]
    )
]
LIMITS = st.lists(st.sampled_from(ALL_LIMITS), max_size=3)
REPORTS = [None, normal("ExternalProvisioning"), normal("Provisioning"), failed()]


def any_facts(chance):
    """A claim that waits for a volume or for a resize, and any state of it in super."""

    def one_of(*options):
        return chance.choice(options)

    volume, source = one_of("", "", "", "named", "selected"), one_of("", "", "", "VolumeSnapshot", "Backup")
    fields = {
        "static": bool(volume),
        "maker": one_of(*MAKERS),
        "has_pod": one_of(False, True),
        "source": Named(source, "nightly") if source else None,
        **one_of({}, {}, {"only_annotated": True}, {"overruled": "lazy"}),
    }
    name = one_of(*NAMES)
    class_name = one_of(name, name, "private")
    if one_of(True, True, False):
        made = pending(name, has_volume=volume == "named", **fields)
        there = waiting(one_of(*REPORTS), has_pod=one_of(False, True), names_volume=volume == "named")
    else:
        made = bound(name, size=2 * GI, is_lost=one_of(False, False, True), **fields)
        there = resizing(one_of(None, failed("VolumeResizeFailed", message=f"{class_name} is full")))
    counterpart = one_of(MISSING, *(each._replace(class_name=class_name) for each in (BOUND, there, there)))
    return facts_of(
        made,
        counterpart,
        one_of(*AVAILABLE),
        chance.sample(ALL_LIMITS, one_of(0, 0, 1, 3)),
        one_of(ANY_SIZE, ANY_SIZE, SizeRange(3 * GI)),
    )


@pytest.fixture(scope="module")
def many_facts():
    chance = random.Random(0)
    return [any_facts(chance) for _ in range(3000)]


def everything_said(facts):
    found = (diagnosis.cause(facts), *diagnosis.warnings(facts), *notices.surprises(facts))
    return [each.message for each in found if each]


def test_messages_are_brief_and_keep_supers_secrets(many_facts):
    said = [(facts, message) for facts in many_facts for message in everything_said(facts)]
    assert len({message for _, message in said}) > 200
    for facts, message in said:
        advice, _, classes = message.partition(" Classes you can use")
        assert len(advice) <= 340, message
        assert not re.search("private|kube-system|syncer|keeps trying|lower|hosts this one", message)
        assert not re.search('does not fit[^:]*"kept"', message)
        assert facts.is_offered or facts.claim.static or "pool" not in message
        is_closed = any(each.class_name == "standard" and not each.hard for each in facts.limits)
        assert not (is_closed and "standard" in classes)


def test_hostile_text_stays_printable_and_bounded(many_facts):
    chance = random.Random(0)
    for facts in many_facts[:300]:
        text = "".join(chance.choices("x-\n\x1b\u202e\U000e0001", k=chance.choice([3, 254])))
        maker = Maker(STATEFUL_SET, text, "0")
        hostile = facts.claim._replace(source=Named(text, text), maker=maker, volume=text)
        counterpart = facts.counterpart._replace(report=failed(message=text * 4))
        for made in (hostile, hostile._replace(class_name=text)):
            for message in everything_said(facts._replace(claim=made, in_super=counterpart)):
                assert message.isprintable()
                assert len(message) < 1400


def test_a_pending_claim_waits_for_a_pod_or_a_volume_or_is_stuck(many_facts):
    for facts in many_facts:
        found = diagnosis.cause(facts)
        for_volume = facts.claim.static or facts.provisioner == "kubernetes.io/no-provisioner"
        assert not facts.claim.pending or (found and found.actor) or for_volume or facts.waits_for_pod
        assert not found or found.patience <= facts.stall_after


@given(st.sampled_from(NAMES), TENANTS, LIMITS, st.sampled_from([None, MISSING, BOUND]), st.booleans())
def test_a_settled_claim_hears_nothing_whatever_became_of_its_class(
    name, available, limits, in_super, static
):
    made = bound(name, static=static)
    assert diagnosis.is_settled(made, in_super)
    assert not everything_said(facts_of(made, in_super, available, limits))


@given(TENANTS, LIMITS, st.sampled_from([None, waiting()]))
def test_a_claim_that_waits_for_its_pod_hears_nothing(available, limits, in_super):
    assert not everything_said(facts_of(pending("lazy"), in_super, available, limits))
