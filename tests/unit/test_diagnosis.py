"""What a waiting claim is told, as tables and as a property."""

import itertools
import random
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from syncer.rules import admission
from syncer.rules.admission import Review
from syncer.rules.available import AvailableClasses
from syncer.rules.claims import diagnosis, notices
from syncer.rules.claims.claim import HELM, PERSON, POD, STATEFUL_SET, Claim, Maker, Named
from syncer.rules.claims.counterparts import Counterpart, Phase, Report, about_provisioning, about_resize
from syncer.rules.claims.facts import Facts
from syncer.rules.claims.quotas import ANY_SIZE, Limit, SizeRange
from syncer.rules.claims.relayed import excerpt
from syncer.rules.classes import messages as say
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.offer import Observed
from syncer.rules.policy import PassesOn, Traits
from tests.support.objects import DEFAULT, claim, local_storage, published, storage_class
from tests.unit.builders import converged, offer_of

GI = 2**30
LAZY = published("lazy", volumeBindingMode="WaitForFirstConsumer")


def available_with(*, default=False, own_nodes=False, traits=None, **rules):
    """Offered: standard, lazy, and gp2, which the tenant's own blocks. `gone` is a copy that lingers."""
    sources = [published("standard", annotations=DEFAULT if default else {}), LAZY, published("gp2")]
    rules = {"mode": "warn", "keep": {"names": ["kept", "local"]}, **rules}
    tenant = converged(offer_of(*sources, published("gone"), **rules))
    for own in (storage_class("mine"), storage_class("kept"), local_storage("local"), local_storage("gp2")):
        tenant[own["metadata"]["name"]] = own
    present = {name: Observed.of(STORAGE_CLASS, obj) for name, obj in tenant.items()}
    defaults = {name: found for name, found in present.items() if found.is_default}
    offer = offer_of(*sources, own_nodes=own_nodes, **rules)
    if traits:
        offer = replace(offer, policy=replace(offer.policy, traits=traits))
    return AvailableClasses(offer, present, defaults, {"gone"})


def pending(name="standard", **fields):
    return Claim("uid", 100.0, name, None, True, False, False, None, GI)._replace(**fields)


def bound(name="standard", **fields):
    return pending(name, pending=False, has_volume=True, capacity=GI)._replace(**fields)


def normal(reason, time=1.0):
    return Report(False, time, reason, "")


def failed(reason="ProvisioningFailed", time=1.0, message="pool 7f3 is full"):
    return Report(True, time, reason, message)


def waiting(report=None, **fields):
    return Counterpart(Phase.PENDING, GI, report=report, **fields)


def resizing(report=None):
    return Counterpart(Phase.RESIZING, 2 * GI, report=report)


MISSING, BOUND = Counterpart(Phase.MISSING), Counterpart(Phase.BOUND, GI)
NAMED = pending("", static=True, has_volume=True, volume="nfs")
GROWING = bound(size=2 * GI)
CLONE = pending(source=Named("PersistentVolumeClaim", "dbb"))
TOO_SMALL = "new PVC request must be greater than or equal in size to the specified PVC data source"
NO_SUCH_CLASS = 'volumeattributesclasses.storage.k8s.io "fats" not found'
FULL = [Limit("", False, 10 * GI, 10 * GI)]
STALLED, RESIZE, QUOTA = "ProvisioningStalled", "ResizeStalled", "QuotaExceeded"
TENANT, OPERATOR = "tenant", "operator"
SHARED = pending(is_multi_node=True)


def facts_of(made, counterpart=None, available=None, limits=(), sizes=ANY_SIZE):
    in_super = LAZY if counterpart and counterpart.class_name == "lazy" else None
    return Facts("apps/data", made, available or available_with(), limits, sizes, counterpart, in_super)


def refusing(message):
    return waiting(failed(message=message))


@pytest.mark.parametrize(
    ("claim", "counterpart", "limits", "expected"),
    [
        # The expected reason, actor, words and patience.
        (pending(), None, FULL, None),
        (pending(), MISSING, [], (STALLED, OPERATOR, "has not reached", 120)),
        (pending("lazy"), MISSING, [], None),
        (pending("lazy", has_pod=True), MISSING, [], (STALLED, OPERATOR, "has not reached", 120)),
        (pending(), BOUND, FULL, (STALLED, OPERATOR, "still Pending here after 2m", 120)),
        (pending(), waiting(), FULL, (STALLED, OPERATOR, "provisioner is running", 120)),
        (pending(), waiting(normal("Provisioning")), [], (STALLED, OPERATOR, "has begun, and is slow", 120)),
        (pending(), waiting(failed()), [], (STALLED, OPERATOR, "pool 7f3 is full", 0)),
        (SHARED, refusing("Volume capabilities not supported"), [], (STALLED, TENANT, "ReadWriteOnce", 0)),
        (SHARED, refusing("timeout: MULTI_NODE_MULTI_WRITER"), [], (STALLED, OPERATOR, "ReadWriteMany", 0)),
        (pending(), refusing("code = OutOfRange desc = no"), [], (STALLED, TENANT, "a size", 0)),
        (pending(), refusing("claim Selector is not supported"), [], (STALLED, TENANT, "spec.selector", 0)),
        (CLONE, refusing('persistentvolumeclaims "dbb" not found'), [], (STALLED, TENANT, "that exists", 0)),
        (CLONE, refusing('secrets "dbb" not found'), [], (STALLED, OPERATOR, "Show this", 0)),
        (CLONE, refusing(TOO_SMALL), [], (STALLED, TENANT, "size of its source", 0)),
        (pending(attributes_class="fats"), refusing(NO_SUCH_CLASS), [], (STALLED, TENANT, "that exists", 0)),
        (GROWING, BOUND, [Limit("", False, GI, GI)], (QUOTA, OPERATOR, "raise the quota", 5)),
        (GROWING, BOUND, [*FULL, Limit("", False, GI, GI + 1)], (QUOTA, OPERATOR, "more to reach 2Gi", 5)),
        (pending(), MISSING, [Limit("standard", False, 0, 0)], (QUOTA, TENANT, "Or ask", 5)),
        (pending("lazy"), waiting(), [], None),
        (pending("lazy"), waiting(has_pod=True), [], (STALLED, OPERATOR, "provisioner is running", 120)),
        (pending("lazy"), MISSING, FULL, (QUOTA, TENANT, "1Gi asked, 10Gi used, 10Gi allowed", 5)),
        (pending(), MISSING, [Limit("standard", True, 2, 2)], (QUOTA, TENANT, "Delete 1 of your claims", 5)),
        (pending(), MISSING, [Limit("", False, 0, 0)], (QUOTA, OPERATOR, "raise the quota", 5)),
        (pending(size=GI + 1), MISSING, [Limit("", False, 0, GI)], (QUOTA, TENANT, "at most 1Gi", 5)),
        (pending("lazy"), MISSING, [Limit("standard", True, 2, 2), Limit("", False, 0, GI)], None),
        (pending("local"), MISSING, [Limit("local", True, 0, 0)], None),
        (pending("missing"), MISSING, FULL, ("ClassNotOffered", TENANT, "does not have", 0)),
        (pending("mine"), waiting(failed()), [], ("ClassNotSupported", TENANT, "was made here", 0)),
        (pending("gp2"), waiting(failed()), [], (STALLED, OPERATOR, "pool 7f3 is full", 0)),
        (pending("kept"), waiting(failed()), [], (STALLED, TENANT, "was made here", 120)),
        (pending("gone"), waiting(failed()), [], ("ClassNotOffered", TENANT, "no longer offered", 120)),
        (pending("missing", has_volume=True), None, [], None),
        (bound("missing"), waiting(), [], ("ClassNotOffered", TENANT, "does not have", 0)),
        (bound("mine"), waiting(), [], ("ClassNotSupported", TENANT, "was made here", 0)),
        (NAMED, waiting(names_volume=True), [], (STALLED, TENANT, "drop spec.volumeName", 120)),
        (NAMED, waiting(failed("FailedBinding"), names_volume=True), [], (STALLED, OPERATOR, "is full", 0)),
        (pending(static=True), waiting(failed()), [], (STALLED, OPERATOR, "pool 7f3 is full", 0)),
        (pending(static=True), waiting(), [], None),
        (pending(static=True), MISSING, [], (STALLED, OPERATOR, "has not reached", 120)),
        (pending("manual", static=True), MISSING, [], None),
        (pending(), waiting(failed(), class_name="private"), [], (STALLED, OPERATOR, "another class", 120)),
        (pending(), waiting(class_name="lazy"), [], None),
        (bound(None), waiting(), [], ("NoDefaultClass", TENANT, "no default", 0)),
        (pending(None), waiting(class_name="lazy"), [], None),
        (pending(None), waiting(failed(), class_name="standard"), [], (STALLED, OPERATOR, "is full", 0)),
        (bound(), MISSING, FULL, None),
        (bound(is_lost=True), MISSING, [], None),
        (GROWING, resizing(failed("VolumeResizeFailed")), [], (RESIZE, OPERATOR, "pool 7f3 is full", 0)),
        (GROWING, resizing(), FULL, (RESIZE, OPERATOR, "resizer is running", 120)),
        (GROWING, resizing(normal("FileSystemResizePending")), [], (RESIZE, None, "waits for a pod", 120)),
        (GROWING, BOUND, [], (RESIZE, OPERATOR, "has not reached", 120)),
        (GROWING, BOUND, FULL, (QUOTA, TENANT, "resize does not fit", 5)),
        (bound(size=99 * GI), BOUND, FULL, (QUOTA, OPERATOR, "raise the quota", 5)),
        (GROWING, BOUND._replace(size=2 * GI), FULL, None),
    ],
)
def test_how_far_a_claim_has_got(claim, counterpart, limits, expected):
    found = diagnosis.cause(facts_of(claim, counterpart, limits=limits))
    if expected is None:
        assert found is None
    else:
        reason, actor, words, patience = expected
        assert (found.reason, found.actor, found.patience) == (reason, actor, patience)
        assert words in found.message


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("name", ["missing", "gone", "kept", "local", "mine"])
def test_a_claim_whose_class_super_refuses_is_told_of_its_class(name, static):
    usual = available_with()
    policy = usual.offer.policy
    enforcing = replace(policy, rules=policy.rules.model_copy(update={"claims": "enforce"}))
    available = replace(usual, offer=replace(usual.offer, policy=enforcing))
    found = diagnosis.cause(facts_of(pending(name, static=static), MISSING, available, FULL))
    assert found.reason == ("ClassNotSupported" if name == "mine" and not static else "ClassNotOffered")
    assert "Classes you can use: lazy, standard." in found.message
    assert admission.judge_claim(pending(name, static=static), available) != admission.Answer()


@pytest.mark.parametrize(
    ("said", "relayed"),
    [
        ('snapshot "nightly-x-apps-x-a" of team/data-x-apps-x-a', 'snapshot "nightly" of apps/data'),
        ("ask the team about namespace team.", "ask the team about namespace apps"),
        ('class "private" is full', 'class "standard" is full'),
        ('resize volume "v" by resizer "r" failed: rpc error: code = Internal desc = no\n room', "no room"),
        ("", "ProvisioningFailed"),
    ],
)
def test_supers_words_are_put_into_the_tenants_names(said, relayed):
    counterpart = waiting(key="team/data-x-apps-x-a", class_name="private")
    assert excerpt(facts_of(pending(), counterpart), failed(message=said)) == relayed


def test_retries_of_one_failure_do_not_reword_it():
    events = [failed(time=n, message=f"no room, request {n}a7") for n in (1, 2, 3)]
    assert about_provisioning(events) == events[0]
    assert about_provisioning([*events, failed(time=4, message="denied")]).message == "denied"


@pytest.mark.parametrize(
    ("events", "provisioning", "resize"),
    [
        ([normal("Provisioning", 1), normal("ExternalProvisioning", 2)], "Provisioning", None),
        ([failed(time=1), normal("Provisioning", 2)], "ProvisioningFailed", None),
        ([normal("Resizing", 1), failed("VolumeResizeFailed", 1)], None, "VolumeResizeFailed"),
        ([failed("VolumeResizeFailed", 1), normal("Resizing", 2)], None, "VolumeResizeFailed"),
        ([failed("VolumeResizeFailed", 1), normal("VolumeResizeSuccessful", 2)], None, None),
    ],
)
def test_which_of_supers_events_counts(events, provisioning, resize):
    found = about_provisioning(events), about_resize(events, None)
    assert [each and each.reason for each in found] == [provisioning, resize]


@pytest.mark.parametrize(
    ("conditions", "stage", "counts"),
    [
        ("Resizing ControllerResizeError", "", "ControllerResizeError"),
        ("ControllerResizeError", "NodeResizePending", "FileSystemResizePending"),
        ("ControllerResizeError FileSystemResizePending", "", "FileSystemResizePending"),
        (
            "ControllerResizeError FileSystemResizePending",
            "ControllerResizeInProgress",
            "ControllerResizeError",
        ),
        ("NodeResizeError FileSystemResizePending", "NodeResizeInProgress", "NodeResizeError"),
    ],
)
def test_which_of_a_resizes_conditions_counts(conditions, stage, counts):
    status = {"conditions": [{"type": each, "status": "True"} for each in conditions.split()]}
    status["allocatedResourceStatuses"] = {"storage": stage}
    assert about_resize([normal("Resizing")], Report.of_conditions({"status": status})).reason == counts


def made_by(manager):
    return {"managedFields": [{"manager": manager, "fieldsV1": {"f:spec": {"f:accessModes": {}}}}]}


@pytest.mark.parametrize(
    ("metadata", "advice"),
    [
        (made_by("kubectl"), "create the claim again"),
        (
            made_by("kube-controller-manager"),
            'StatefulSet "db" (--cascade=orphan), this claim and pod "db-0"',
        ),
        ({"ownerReferences": [{"kind": "StatefulSet", "name": "db"}]}, 'delete StatefulSet "db"'),
        ({"ownerReferences": [{"kind": "Pod", "name": "data"}], **made_by("k3s")}, 'volume of pod "data"'),
        ({"ownerReferences": [{"kind": "Kafka", "name": "bus"}]}, 'in Kafka "bus", which owns this claim'),
        ({"annotations": {"meta.helm.sh/release-name": "db"}}, 'values of Helm release "db"'),
    ],
)
def test_advice_fits_whoever_made_the_claim(metadata, advice):
    made = claim("data-db-0", storageClassName="missing")
    made["metadata"] |= metadata
    [warning] = admission.judge_claim(Claim.of(made), available_with()).warnings
    assert advice in warning


@pytest.mark.parametrize(
    ("options", "usable"),
    [
        ({}, "kept lazy local standard"),
        ({"mode": "enforce"}, "kept lazy local standard"),
        ({"mode": "allow"}, "kept lazy local mine standard"),
        ({"mode": "allow", "own_nodes": True}, "gp2 kept lazy local mine standard"),
    ],
)
def test_only_what_will_work_is_suggested(options, usable):
    assert available_with(**options).usable == tuple(usable.split())


def test_thousands_of_bad_templates_give_a_few_whole_warnings_and_no_refusal():
    templates = [claim("x" * 5000, storageClassName="y" * 5000)] * 5000
    request = {"uid": "u", "kind": {"kind": "StatefulSet"}, "operation": "CREATE"}
    review = Review.of({**request, "object": {"metadata": {}, "spec": {"volumeClaimTemplates": templates}}})
    answer = admission.judge_templates(review.templates, available_with(claims="deny"), FULL)
    assert answer.refusal is None
    assert 0 < sum(map(len, answer.warnings)) < 4096
    assert any("more problems than are shown" in warning for warning in answer.warnings)


def test_refusals_and_removals_of_a_class_are_brief():
    offer, name = available_with(), "local-storage"
    removals = [say.removed(offer, name, "saved"), say.removal_scheduled(offer, name, "saved", 0)]
    for message in (say.refuse_class(offer, name), *(each.message for each in removals)):
        assert len(re.sub("`.*`", "", message.partition("Classes you can use")[0])) <= 360, message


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
