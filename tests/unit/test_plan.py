from dataclasses import replace

import pytest

from syncer.rules.classes import aliases, copies
from syncer.rules.classes.authorship import destroys_work
from syncer.rules.classes.plan import Action
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.policy import Traits
from tests.support.objects import DEFAULT, local_storage, published, storage_class
from tests.unit.builders import converged, defaults_of, offer_of, step_for, stored

SAME, DIFFERENT, UNOFFERED = storage_class("a"), local_storage("a"), local_storage("b")


@pytest.mark.parametrize(
    ("rules", "same", "different", "unoffered"),
    [
        ({"mode": "enforce"}, "Adopted", "Removed", "Removed"),
        ({"mode": "warn"}, None, "NameConflict", "NotSupported"),
        ({"mode": "allow"}, None, "NameConflict", None),
        ({"own_nodes": True}, None, None, None),
        ({"keep": {"names": ["?"]}}, None, "NameConflict", None),
        ({"keep": {"provisioners": ["kubernetes.io/*"]}}, "Adopted", "NameConflict", None),
    ],
)
def test_what_becomes_of_a_tenant_made_class(rules, same, different, unoffered):
    offer = offer_of(published("a"), **rules)
    for obj, reason in ((SAME, same), (DIFFERENT, different), (UNOFFERED, unoffered)):
        name = obj["metadata"]["name"]
        step = step_for(offer, name, {name: stored(obj)})
        assert (step and step.reason) == reason


def test_a_copy_is_withdrawn_only_once_it_no_longer_lingers():
    tenant = converged(offer_of(published("a", annotations=DEFAULT)))
    offer = offer_of(published("b"))
    assert step_for(offer, "a", tenant, lingering=True) is None
    assert step_for(offer, "a", tenant).action is Action.WITHDRAW


def test_a_copy_under_another_name_is_tenant_made():
    offer = offer_of(published("a"))
    clone = converged(offer)["a"]
    clone["metadata"]["name"] = "clone"
    assert step_for(offer, "clone", {"clone": clone}).action is Action.REMOVE


def created(obj, when):
    obj["metadata"]["creationTimestamp"] = when
    return obj


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({}, {"new"}),
        ({"defaultClass": "plain"}, {"plain"}),
        ({"defaultClass": ""}, set()),
        ({"defaultClass": "absent"}, set()),
        ({"classSelector": {"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]}}, set()),
        ({"own_nodes": True}, set()),
        ({"own_nodes": True, "defaultClass": "plain"}, {"plain"}),
    ],
)
def test_which_copy_is_the_default(rules, expected):
    old = created(published("a-old", annotations=DEFAULT), "2020-01-01T00:00:00Z")
    new = created(published("new", {"tier": "gold"}, DEFAULT), "2021-01-01T00:00:00Z")
    assert defaults_of(converged(offer_of(old, new, published("plain"), **rules))) == expected


def test_an_alias_stays_with_its_holder_and_a_twin_has_no_twins():
    holder, older = (published(name, annotations={"class-syncer/aliases": "x"}) for name in ("holder", "a"))
    twin = aliases.twins_for({"holder": holder}).wanted["x"]
    twin["metadata"]["annotations"]["class-syncer/aliases"] = "y"
    wanted, refused = aliases.twins_for({"holder": holder, "a": older, "x": twin})
    assert {name: aliases.source_of(each) for name, each in wanted.items()} == {"x": "holder"}
    assert refused == [("a", "x", "it is an alias of holder")]


def test_server_defaults_do_not_change_a_fingerprint():
    spelled_out = storage_class("a", reclaimPolicy="Delete", volumeBindingMode="Immediate", parameters={})
    assert STORAGE_CLASS.fingerprint(spelled_out) == STORAGE_CLASS.fingerprint(SAME)
    assert copies.changes(STORAGE_CLASS, SAME, {**SAME, "allowVolumeExpansion": False}) == []


DEFAULT_MARKS = [
    "storageclass.beta.kubernetes.io/is-default-class",
    "storageclass.kubevirt.io/is-default-virt-class",
    "example.com/defaultForBackups",
]


@pytest.mark.parametrize("mark", DEFAULT_MARKS)
def test_no_twin_has_any_mark_of_a_default(mark):
    source = published("a", annotations={**DEFAULT, mark: "true", "class-syncer/aliases": "x"})
    twin = aliases.twins_for({"a": source}).wanted["x"]
    assert "default" not in str(twin).lower()
    twin["metadata"]["annotations"][mark] = "true"
    for classes in ({"a": source, "x": twin}, {"x": twin}):
        assert "default" not in str(aliases.pending(classes, aliases.twins_for(classes).wanted)["x"]).lower()


@pytest.mark.parametrize("mark", DEFAULT_MARKS)
def test_a_copy_that_its_platform_syncs_to_super_has_only_the_usual_mark_of_a_default(mark):
    plain = offer_of(published("a", annotations={**DEFAULT, mark: "true"}))
    synced = replace(plain, policy=replace(plain.policy, traits=Traits(synced_to_super={"StorageClass"})))
    earlier = converged(plain)
    assert mark in earlier["a"]["metadata"]["annotations"]
    step = step_for(synced, "a", earlier)
    assert (step.reason in (None, "Updated"), destroys_work(synced, step, earlier["a"])) == (True, False)
    for tenant in (converged(synced), converged(synced, earlier)):
        assert (mark in str(tenant), defaults_of(tenant)) == (False, {"a"})


def test_a_clone_of_a_twin_is_no_twin():
    source = published("a", annotations={"class-syncer/aliases": "x"})
    twin = aliases.twins_for({"a": source}).wanted["x"]
    clone = {**twin, "metadata": {**twin["metadata"], "name": "y"}}
    assert aliases.ended({"x": twin, "y": clone}, {}) == ["x"]
