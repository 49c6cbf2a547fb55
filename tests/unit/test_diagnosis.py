"""What a waiting claim is told, as tables."""

import re
from dataclasses import replace

import pytest

from syncer.rules import admission
from syncer.rules.admission import Review
from syncer.rules.claims import diagnosis
from syncer.rules.claims.claim import Claim, Named
from syncer.rules.claims.counterparts import Report, about_provisioning, about_resize
from syncer.rules.claims.messages import excerpt
from syncer.rules.claims.quotas import Limit
from syncer.rules.classes import messages as say
from tests.support.objects import claim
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

NAMED = pending("", static=True, has_volume=True, volume="nfs")
GROWING = bound(size=2 * GI)
CLONE = pending(source=Named("PersistentVolumeClaim", "dbb"))
TOO_SMALL = "new PVC request must be greater than or equal in size to the specified PVC data source"
NO_SUCH_CLASS = 'volumeattributesclasses.storage.k8s.io "fats" not found'
FULL = [Limit("", False, 10 * GI, 10 * GI)]
STALLED, RESIZE, QUOTA = "ProvisioningStalled", "ResizeStalled", "QuotaExceeded"
TENANT, OPERATOR = "tenant", "operator"
SHARED = pending(is_multi_node=True)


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
