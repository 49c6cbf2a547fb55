"""What a waiting claim is told, as tables and as a property."""

import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from syncer.rules import admission
from syncer.rules.admission import Review
from syncer.rules.available import AvailableClasses
from syncer.rules.claims import findings, stalls
from syncer.rules.claims.counterparts import Counterpart, Phase, Report, about_provisioning, about_resize
from syncer.rules.claims.findings import Claim
from syncer.rules.claims.messages import Maker
from syncer.rules.claims.quotas import Limit
from syncer.rules.classes import messages as say
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.offer import Observed
from syncer.rules.text import SUPER
from tests.support.objects import DEFAULT, claim, local_storage, published, storage_class
from tests.unit.builders import converged, offer_of

GI = 2**30
LAZY = published("lazy", volumeBindingMode="WaitForFirstConsumer")


def available_with(*, default=False, own_nodes=False, **rules):
    """Offered: standard, lazy, and gp2, which the tenant's own blocks. `gone` is a copy that lingers."""
    sources = [published("standard", annotations=DEFAULT if default else {}), LAZY, published("gp2")]
    rules = {"mode": "warn", "keep": {"names": ["kept", "local"]}, **rules}
    tenant = converged(offer_of(*sources, published("gone"), **rules))
    for own in (storage_class("mine"), storage_class("kept"), local_storage("local"), local_storage("gp2")):
        tenant[own["metadata"]["name"]] = own
    present = {name: Observed.of(STORAGE_CLASS, obj) for name, obj in tenant.items()}
    defaults = {name: found for name, found in present.items() if found.is_default}
    return AvailableClasses(offer_of(*sources, own_nodes=own_nodes, **rules), present, defaults)


def pending(name="standard", **fields):
    return Claim("uid", 100.0, name, None, True, False, False, None, GI)._replace(**fields)


def bound(name="standard", **fields):
    return pending(name, pending=False, has_volume=True, capacity=GI)._replace(**fields)


def normal(reason, time=1.0):
    return Report(False, time, reason, "")


def failed(reason="ProvisioningFailed", time=1.0, message="pool 7f3 is full"):
    return Report(True, time, reason, message)


def waiting(report=None, **fields):
    return Counterpart(Phase.PENDING, GI, 200.0, report=report, **fields)


def resizing(report=None):
    return Counterpart(Phase.RESIZING, 2 * GI, report=report)


MISSING, BOUND = Counterpart(Phase.MISSING), Counterpart(Phase.BOUND, GI)
NAMED = pending("", static=True, has_volume=True, volume="nfs")
GROWING = bound(size=2 * GI)
FULL = [Limit("", False, 10 * GI, 10 * GI)]
STALLED, RESIZE, QUOTA = "ProvisioningStalled", "ResizeStalled", "QuotaExceeded"


@pytest.mark.parametrize(
    ("claim", "counterpart", "limits", "expected"),
    [
        # The expected reason, words, patience and start.
        (pending(), None, FULL, None),
        (pending(), MISSING, [], (STALLED, "has not reached", 120, None)),
        (pending("lazy"), MISSING, [], None),
        (pending("lazy", has_pod=True), MISSING, [], (STALLED, "has not reached", 120, None)),
        (pending(), BOUND, FULL, (STALLED, "still Pending here", 120, None)),
        (pending(), waiting(), FULL, (STALLED, "provisioner is running", 120, 200)),
        (pending(), waiting(normal("Provisioning")), [], (STALLED, "has begun, and is slow", 120, 200)),
        (pending(), waiting(failed()), [], (STALLED, "pool 7f3 is full", 0, None)),
        (pending("lazy"), waiting(), [], None),
        (pending("lazy"), waiting(has_pod=True), [], (STALLED, "provisioner is running", 120, None)),
        (pending("lazy"), MISSING, FULL, (QUOTA, "1Gi asked, 10Gi used, 10Gi allowed", 5, None)),
        (pending(), MISSING, [Limit("standard", True, 2, 2)], (QUOTA, "1 asked, 2 used", 5, None)),
        (pending("lazy"), MISSING, [Limit("standard", True, 2, 2), Limit("", False, 0, GI)], None),
        (pending("local"), MISSING, [Limit("local", True, 0, 0)], None),
        (pending("missing"), MISSING, FULL, None),
        (pending("mine"), waiting(failed()), [], None),
        (pending("kept"), waiting(failed()), [], (STALLED, "your own class", 120, None)),
        (pending("gone"), waiting(failed()), [], ("ClassNotOffered", "no longer offered", 120, None)),
        (pending("missing", has_volume=True), None, [], None),
        (bound("missing"), waiting(), [], ("ClassNotOffered", "does not have", 0, None)),
        (bound("mine"), waiting(), [], ("ClassNotSupported", "was made here", 0, None)),
        (NAMED, waiting(names_volume=True), [], (STALLED, "has no such volume", 120, 200)),
        (NAMED, waiting(failed("FailedBinding"), names_volume=True), [], (STALLED, "FailedBinding", 0, None)),
        (pending(static=True), waiting(failed()), [], (STALLED, "pool 7f3 is full", 0, None)),
        (pending(static=True), waiting(), [], None),
        (pending(), waiting(failed(), class_name="private"), [], (STALLED, "without its class", 120, None)),
        (pending("lazy"), waiting(class_name="private"), [], None),
        (bound(None), waiting(), [], ("NoDefaultClass", "no default", 120, None)),
        (bound(None), waiting(class_name="private"), [], None),
        (pending(size=GI + 1), MISSING, [Limit("", False, 0, GI)], (QUOTA, "1.1Gi asked", 5, None)),
        (pending(static=True), MISSING, [], (STALLED, "has not reached", 120, None)),
        (pending("manual", static=True), MISSING, [], None),
        (bound(), MISSING, FULL, None),
        (GROWING, resizing(failed("VolumeResizeFailed")), [], (RESIZE, "pool 7f3 is full", 0, None)),
        (GROWING, resizing(normal("Resizing")), FULL, (RESIZE, "last reported Resizing", 120, None)),
        (GROWING, resizing(normal("FileSystemResizePending")), [], (RESIZE, "waits for a pod", 120, None)),
        (GROWING, BOUND, [], (RESIZE, "has not reached", 120, None)),
        (GROWING, BOUND, FULL, (QUOTA, "resize does not fit", 5, None)),
        (GROWING, BOUND._replace(size=2 * GI), FULL, None),
    ],
)
def test_how_far_a_claim_has_got(claim, counterpart, limits, expected):
    stall = stalls.judge(claim, counterpart, available_with(), limits)
    if expected is None:
        assert stall is None
    else:
        reason, words, patience, since = expected
        assert (stall.finding.reason, stall.patience, stall.since) == (reason, patience, since)
        assert words in stall.finding.message()


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("name", ["missing", "gone", "kept", "local", "mine"])
def test_a_claim_whose_class_super_refuses_is_told_of_its_class(name, static):
    usual = available_with()
    policy = usual.offer.policy
    enforcing = replace(policy, rules=policy.rules.model_copy(update={"claims": "enforce"}))
    available = replace(usual, offer=replace(usual.offer, policy=enforcing))
    [finding] = everything_said(pending(name, static=static), MISSING, available, FULL)
    assert finding.reason == ("ClassNotSupported" if name == "mine" else "ClassNotOffered")
    assert "Classes you can use: lazy, standard." in finding.message()
    assert admission.judge_claim(pending(name, static=static), available) != admission.Answer()


@pytest.mark.parametrize(("name", "is_pointed"), [("nfs", True), ("standart", False)])
def test_a_claim_on_a_missing_class_is_pointed_to_the_saved_manifests(name, is_pointed):
    [finding] = findings.problems(pending(name), available_with(mode="enforce"))
    assert ("class-syncer/removed" in finding.message()) == is_pointed


def test_topics_name_stored_events_and_must_not_change():
    def topic(claim, counterpart):
        return stalls.judge(claim, counterpart, available_with()).finding.topic

    assert topic(pending(), waiting(normal("ExternalProvisioning"))) == ""
    assert topic(pending(), waiting(failed())) == "ProvisioningFailedpool  is full"
    assert topic(bound("missing"), waiting()) == "missing"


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


def test_a_condition_outlasts_the_events_of_a_failed_resize():
    error = {"type": "ControllerResizeError", "status": "True", "message": "too large"}
    condition = Report.of_conditions(
        {"status": {"conditions": [{"type": "Resizing", "status": "True"}, error]}}
    )
    assert about_resize([normal("Resizing")], condition).message == "too large"


def made_by(manager):
    return {"managedFields": [{"manager": manager, "fieldsV1": {"f:spec": {"f:accessModes": {}}}}]}


@pytest.mark.parametrize(
    ("metadata", "advice"),
    [
        (made_by("kubectl"), "create the claim again"),
        (made_by("kube-controller-manager"), "StatefulSet's volumeClaimTemplates"),
        ({"ownerReferences": [{"kind": "StatefulSet", "name": "db"}]}, "StatefulSet's volumeClaimTemplates"),
        ({"ownerReferences": [{"kind": "Pod", "name": "data"}], **made_by("k3s")}, "ephemeral"),
        ({"ownerReferences": [{"kind": "Kafka", "name": "bus"}]}, "in the Kafka that owns this claim"),
        ({"annotations": {"meta.helm.sh/release-name": "db"}}, "Helm release's values"),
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


def is_brief(message):
    """Before the list of classes, and without a command to copy."""
    return len(re.sub("`.*`", "", message.partition("Classes you can use")[0])) <= 360


def test_refusals_and_removals_are_brief_and_name_the_label():
    offer, name = available_with(), "local-storage"
    notices = [say.removed(offer, name, "saved"), say.removal_scheduled(offer, name, "saved", 0)]
    for message in (say.refuse_class(offer, name), *(each.message for each in notices)):
        assert is_brief(message), message
        assert (message.count(SUPER), message.count("super.public=true")) == (1, 1)


NAMES = ["standard", "lazy", "gp2", "gone", "mine", "kept", "local", "missing", "", None]
MAKERS = [Maker.PERSON, Maker.STATEFUL_SET, Maker.POD, Maker.HELM, "Kafka"]
AVAILABLE = [
    available_with(mode=mode, default=default)
    for mode in ("enforce", "warn", "allow")
    for default in (False, True)
]
TENANTS = st.integers(0, len(AVAILABLE) - 1).map(AVAILABLE.__getitem__)
LIMITS = st.lists(
    st.builds(
        Limit,
        st.sampled_from(["", "standard", "kept", "private"]),
        st.booleans(),
        st.sampled_from([0, 10 * GI]),
        st.sampled_from([0, 10 * GI]),
    ),
    max_size=3,
)
REPORTS = st.sampled_from([None, normal("ExternalProvisioning"), normal("Provisioning"), failed()])


@st.composite
def waits(draw):
    """A Pending claim, and any state of it in super."""
    volume = draw(st.sampled_from(["", "", "", "named", "selected"]))
    fields = {"static": bool(volume), "has_volume": volume == "named", "has_pod": draw(st.booleans())}
    made = pending(draw(st.sampled_from(NAMES)), maker=draw(st.sampled_from(MAKERS)), **fields)
    in_super = waiting(draw(REPORTS), has_pod=draw(st.booleans()), names_volume=volume == "named")
    in_super = in_super._replace(class_name=draw(st.sampled_from([made.class_name, "private"])))
    return made, draw(st.sampled_from([MISSING, BOUND, in_super, in_super]))


def everything_said(made, counterpart, available, limits):
    """Once stallAfter has passed."""
    stall = stalls.judge(made, counterpart, available, limits)
    assert stall is None or stall.patience <= available.offer.policy.stall_after
    return findings.problems(made, available) + ([stall.finding] if stall else [])


@settings(max_examples=1000)
@given(waits(), TENANTS, LIMITS)
def test_a_claim_waits_for_a_pod_or_a_volume_or_is_told_why(wait, available, limits):
    made, counterpart = wait
    found, said = available.present.get(made.class_name), everything_said(*wait, available, limits)
    for_volume = (made.static and not counterpart.names_volume) or (
        found and found.provisioner == "kubernetes.io/no-provisioner"
    )
    for_pod = (
        found and found.waits_for_pod and not (made.has_pod or counterpart.has_pod or counterpart.report)
    )
    assert said or for_volume or for_pod
    for message in (finding.message() for finding in said):
        assert is_brief(message), message
        assert message.count(SUPER) == ("super cluster" in message)
        assert "private" not in message
        assert not re.search('does not fit[^:]*"kept"', message)
        assert made.class_name in available.offer.objects or made.static or "pool" not in message


@given(st.sampled_from(NAMES), TENANTS, LIMITS, st.sampled_from([None, MISSING, BOUND]), st.booleans())
def test_a_bound_claim_hears_nothing_whatever_became_of_its_class(name, available, limits, in_super, static):
    assert not everything_said(bound(name, static=static), in_super, available, limits)


@given(TENANTS, LIMITS, st.sampled_from([None, waiting()]))
def test_a_claim_that_waits_for_its_pod_hears_nothing(available, limits, in_super):
    assert not everything_said(pending("lazy"), in_super, available, limits)
