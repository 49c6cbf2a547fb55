"""The rules for tenants with their own nodes."""

import json
from dataclasses import replace

import pytest
from yarl import URL

from syncer.rules import admission
from syncer.rules.available import AvailableClasses
from syncer.rules.claims.claim import Claim
from syncer.rules.classes import copies, messages, pass_through
from syncer.rules.classes.plan import Action, Step
from syncer.rules.kinds import KINDS, STORAGE_CLASS
from syncer.rules.offer import Observed, Offer, Ownership
from syncer.rules.policy import Traits
from syncer.supercluster.platforms.cluster_api import correct_server
from tests.cluster.guests import HARVESTER, KUBEVIRT, own_class
from tests.support.objects import DEFAULT, PUBLIC, claim, local_storage, published, storage_class
from tests.unit.builders import converged, defaults_of, offer_of, step_for

IN_SUPER = {
    "parameters": {"pool": "in-super", "csi.storage.k8s.io/provisioner-secret-name": "in-super"},
    "mountOptions": ["in-super"],
    "allowedTopologies": [{"matchLabelExpressions": [{"key": "zone", "values": ["in-super"]}]}],
    "reclaimPolicy": "Retain",
    "volumeBindingMode": "WaitForFirstConsumer",
}


def guest(*sources, drivers=None, **rules):
    return offer_of(*sources, own_nodes=True, **rules).with_drivers(drivers and frozenset(drivers))


def available(offer, tenant):
    return AvailableClasses(
        offer, {name: Observed.of(STORAGE_CLASS, obj) for name, obj in tenant.items()}, {}
    )


@pytest.mark.parametrize(
    ("setting", "provisioner", "parameters"),
    [
        ("kubevirt", KUBEVIRT, {"infraStorageClassName": "fast", "bus": "scsi"}),
        ("harvester", HARVESTER, {"hostStorageClass": "fast"}),
    ],
)
@pytest.mark.parametrize("expands", [True, False])
def test_the_copy_names_supers_class_and_holds_none_of_its_fields(setting, provisioner, parameters, expands):
    applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(IN_SUPER)}
    source = published("fast", {"tier": "gold"}, applied, allowVolumeExpansion=expands, **IN_SUPER)
    copy = converged(guest(source, passThrough=setting))["fast"]
    assert STORAGE_CLASS.spec(copy) == {
        "provisioner": provisioner,
        "parameters": parameters,
        "reclaimPolicy": "Delete",
        "volumeBindingMode": "Immediate",
        "allowVolumeExpansion": expands,
    }
    assert copy["metadata"]["labels"]["tier"] == "gold"
    assert "in-super" not in json.dumps(copy)


def test_a_change_that_stays_in_super_writes_nothing():
    tenant = converged(guest(published("fast"), passThrough="kubevirt"))
    assert step_for(guest(published("fast", **IN_SUPER), passThrough="kubevirt"), "fast", tenant) is None


@pytest.mark.parametrize(
    ("rules", "defaults"),
    [
        ({}, set()),
        ({"passThrough": "kubevirt"}, {"fast"}),
        ({"passThrough": "kubevirt", "defaultClass": "slow"}, {"slow"}),
    ],
)
def test_supers_default_is_a_guests_only_where_it_passes_through(rules, defaults):
    offer = guest(published("fast", annotations=DEFAULT), published("slow"), **rules)
    assert defaults_of(converged(offer)) == defaults


def test_other_kinds_and_tenants_on_supers_nodes_get_plain_copies():
    kind, policy = KINDS["PriorityClass"], guest(passThrough="kubevirt").policy
    item = copies.publish(
        kind, {"metadata": {"name": "a", "labels": PUBLIC}, "value": 1, "globalDefault": True}
    )
    offer = Offer(kind, policy, {"a": item})
    assert (offer.objects, offer.defaults, pass_through.why_ignored(policy)) == ({"a": item}, set(), None)

    shared = offer_of(published("fast"), passThrough="kubevirt")
    assert shared.objects == shared.published
    assert "is ignored" in pass_through.why_ignored(shared.policy)


@pytest.mark.parametrize(
    ("mode", "own", "drivers", "expected"),
    [
        *((mode, own_class("fast"), [KUBEVIRT], "ALLOWED") for mode in ("allow", "warn", "enforce")),
        *((mode, own_class("fast"), None, "ALLOWED") for mode in ("allow", "warn", "enforce")),
        ("allow", own_class("fast"), [HARVESTER], "NAME_CONFLICT"),
        ("allow", own_class("mine"), [HARVESTER], "ALLOWED"),
        ("warn", own_class("mine"), [HARVESTER], "UNSUPPORTED"),
        ("enforce", own_class("mine"), [HARVESTER], "TO_REMOVE"),
        # No node lists a provisioner that is not a CSI driver, so the mode decides.
        ("allow", local_storage("fast"), [HARVESTER], "ALLOWED"),
        ("enforce", local_storage("fast"), [HARVESTER], "TO_REMOVE"),
        ("allow", storage_class("fast"), ["csi.example.com"], "ALLOWED"),
        ("enforce", storage_class("fast"), ["csi.example.com"], "ADOPTABLE"),
    ],
)
def test_whose_a_class_in_a_guest_is(mode, own, drivers, expected):
    offer = guest(published("fast"), drivers=drivers, mode=mode)
    assert offer.ownership(Observed.of(STORAGE_CLASS, own)) is Ownership[expected]


@pytest.mark.parametrize(
    ("drivers", "lacking", "usable"),
    [
        (None, [], ("fast", "local", "mine")),
        (frozenset(), ["fast"], ("fast", "local", "mine")),
        (frozenset([KUBEVIRT]), ["fast"], ("local", "mine")),
        (frozenset(["csi.example.com"]), [], ("fast", "local")),
    ],
)
def test_a_class_without_its_driver_is_not_suggested(drivers, lacking, usable):
    offer = guest(published("fast"), published("local", provisioner="rancher.io/local-path"), drivers=drivers)
    for tenant in ({}, converged(offer)):
        classes = available(offer, {**tenant, "mine": own_class("mine")})
        assert [name for name in ("fast", "local", "mine", "absent") if classes.lacks_driver(name)] == lacking
        assert classes.usable == usable


def test_a_guests_own_class_does_not_retire_with_supers_of_that_name():
    offer = guest(published("fast", annotations={"class-syncer/retire-on": "2999-01-01"}), drivers=[KUBEVIRT])
    assert available(offer, converged(offer)).retires_on("fast")
    assert available(offer, {"fast": own_class("fast")}).retires_on("fast") is None


@pytest.mark.parametrize(
    ("rules", "binding", "is_unfit"),
    [
        ({"passThrough": "harvester"}, "WaitForFirstConsumer", True),
        ({"passThrough": "harvester"}, "Immediate", False),
        ({"passThrough": "kubevirt"}, "WaitForFirstConsumer", False),
        (
            {"passThrough": "harvester", "classSelector": {"matchLabels": {"a": "b"}}},
            "WaitForFirstConsumer",
            False,
        ),
        ({}, "WaitForFirstConsumer", False),
    ],
)
def test_which_pairings_cannot_work(rules, binding, is_unfit):
    source = published("fast", volumeBindingMode=binding)
    assert bool(pass_through.why_unfit(guest(**rules).policy, source)) == is_unfit


@pytest.mark.parametrize(
    ("setting", "running", "advice"),
    [
        ("none", [KUBEVIRT], "set passThrough: kubevirt"),
        ("kubevirt", [HARVESTER], "set passThrough: harvester"),
        ("kubevirt", [], "Install that driver"),
        ("none", [], "set passThrough (kubevirt or harvester)"),
    ],
)
def test_the_cure_follows_from_the_drivers_that_run(setting, running, advice):
    assert advice in pass_through.cure(guest(passThrough=setting).policy, running)


@pytest.mark.parametrize(
    ("written", "used"),
    [
        ("https://kube-apiserver:6443", "https://kube-apiserver.clusters-red.svc:6443"),
        ("https://kube-apiserver:2040", "https://kube-apiserver.clusters-red.svc:2040"),
        ("https://kube-apiserver.other.svc:6443", None),
        ("https://kube-apiserver-2:6443", None),
        ("https://api.example.com/kube-apiserver", None),
    ],
)
def test_only_hypershifts_bare_service_name_gets_the_secrets_namespace(written, used):
    assert correct_server("clusters-red", URL(written)) == URL(used or written)


@pytest.mark.parametrize(
    ("traits", "cannot_work"),
    [
        (Traits(), True),
        (Traits(own_nodes=True), False),
        (Traits(synced_to_super=frozenset({"StorageClass"})), False),
        (Traits(own_volumes_work=True), False),
    ],
)
def test_a_class_is_said_not_to_work_only_where_it_cannot(traits, cannot_work):
    offer = offer_of(published("fast"))
    classes = available(replace(offer, policy=replace(offer.policy, traits=traits)), {})
    for text in (messages.refuse_class(classes, "mine"), messages.removed(classes, "mine", "saved").message):
        assert ("cannot work" in text) == cannot_work
    conflict = messages.lasting_notice(classes, "fast", Step(Action.REPORT, "NameConflict")).message
    assert ("Delete yours" in conflict) != traits.own_classes_work


def test_drivers_that_were_read_before_pass_through_was_turned_off_are_not_missed():
    assert not offer_of(published("fast")).with_drivers(frozenset([KUBEVIRT])).lacks_driver("csi.example.com")


@pytest.mark.parametrize(("setting", "can_resize"), [("none", True), ("kubevirt", False)])
def test_only_a_copy_that_passes_through_needs_supers_class_for_a_resize(setting, can_resize):
    tenant = converged(guest(published("fast", allowVolumeExpansion=True), passThrough=setting))
    assert available(guest(passThrough=setting), tenant).can_resize("fast") == can_resize


@pytest.mark.parametrize("name", ["fast", "mine"])
def test_a_guests_claim_is_not_told_that_super_provisions_it_or_to_delete_its_class(name):
    offer = guest(published("fast"), drivers=[KUBEVIRT], mode="warn")
    classes = available(offer, {name: own_class(name, "rancher.io/local-path")})
    [text] = admission.judge_claim(Claim.of(claim("data", storageClassName=name)), classes).warnings
    assert "only if a node runs its CSI driver" in text
    assert "provisions your volumes" not in text
    assert "Delete that class" not in text
