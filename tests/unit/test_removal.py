"""The stages of a removal, and what must be saved before a copy is written."""

import dataclasses
from copy import deepcopy

import pytest
import yaml

from syncer.rules.classes import authorship, removal
from syncer.rules.classes.authorship import LastSeen
from syncer.rules.classes.manifests import Manifest, Saved, Stage, new_entry
from syncer.rules.classes.removal import Present, RemovalAction
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.offer import Observed, Ownership
from syncer.rules.policy import Traits
from tests.support.objects import DEFAULT, published, storage_class
from tests.unit.builders import converged, offer_of, step_for, stored

NOW = 1000
MADE = Present("a", "uid", "digest", Ownership.TO_REMOVE, is_deleting=False)
SAVED = Saved("map", "a", "uid", "digest", Stage.SAVED, 0, 0)
WAITING = SAVED._replace(stage=Stage.SCHEDULED, remove_after=NOW + 1, signature="ours")
DUE = WAITING._replace(remove_after=NOW)
REMOVING, REMOVED = DUE._replace(stage=Stage.REMOVING), DUE._replace(stage=Stage.REMOVED, removed_at=NOW)
KEPT, EDITED = MADE._replace(ownership=Ownership.UNSUPPORTED), MADE._replace(digest="edited")


def next_step(present, entries, **traits):
    offer = offer_of()
    offer = dataclasses.replace(offer, policy=dataclasses.replace(offer.policy, traits=Traits(**traits)))
    return removal.next_step(offer, present, entries, NOW, lambda saved: saved.signature == "ours")


@pytest.mark.parametrize(
    ("present", "entries", "action"),
    [
        (MADE, [], RemovalAction.SAVE),
        (MADE, [SAVED], RemovalAction.GIVE_NOTICE),
        (MADE, [WAITING], RemovalAction.WAIT),
        (MADE, [DUE], RemovalAction.REMOVE),
        (MADE, [REMOVING], RemovalAction.REMOVE),
        (MADE, [DUE._replace(signature="forged")], RemovalAction.GIVE_NOTICE),
        (MADE._replace(is_deleting=True), [], RemovalAction.SAVE),
        (MADE._replace(is_deleting=True), [REMOVING], RemovalAction.WAIT_FOR_FINALIZERS),
        (EDITED, [DUE], RemovalAction.SAVE),
        (None, [REMOVING], RemovalAction.ANNOUNCE_REMOVAL),
        (MADE._replace(uid="recreated"), [REMOVING], RemovalAction.ANNOUNCE_REMOVAL),
        (None, [WAITING], RemovalAction.ANNOUNCE_DELETION),
        (None, [SAVED], RemovalAction.CLOSE),
        (None, [REMOVED], None),
        (KEPT, [], None),
        (KEPT, [WAITING], RemovalAction.CANCEL),
        (KEPT, [SAVED], None),
        (MADE._replace(ownership=Ownership.COPY), [WAITING], RemovalAction.CLOSE),
        (MADE, [DUE, DUE._replace(config_map="older", digest="older")], RemovalAction.CLOSE),
    ],
)
def test_the_next_step_of_a_removal(present, entries, action):
    step = next_step(present, entries)
    assert (step and step.action) == action
    if action is RemovalAction.CLOSE:
        assert step.saved is entries[-1]


@pytest.mark.parametrize(
    ("present", "entries", "action"),
    [(KEPT, [], RemovalAction.SAVE), (KEPT, [SAVED], None), (None, [SAVED], RemovalAction.ANNOUNCE_DELETION)],
)
def test_beside_a_platform_that_deletes_classes_every_one_is_saved_and_its_end_is_told(
    present, entries, action
):
    step = next_step(present, entries, deletes_classes=True)
    assert (step and step.action) == action


def test_an_edit_keeps_the_announced_time_and_never_overwrites_what_was_removed_before():
    assert next_step(EDITED, [WAITING]).saved == WAITING._replace(digest="edited")
    again = next_step(MADE._replace(uid="recreated"), [REMOVED]).saved
    assert (again.config_map, again.stage, again.removed_at) == ("map", Stage.SAVED, NOW)
    apart = next_step(EDITED, [WAITING._replace(removed_at=1)]).saved
    assert (apart.config_map != "map", apart.stage, apart.remove_after) == (True, Stage.SCHEDULED, NOW + 1)


def test_a_new_entry_never_takes_the_config_map_of_another():
    first = new_entry("a", "uid", "digest", [])
    assert new_entry("a", "uid", "digest", [first._replace(digest="edited")]).config_map != first.config_map


@pytest.mark.parametrize(("options", "fits"), [(3, True), (100_000, True), (300_000, False)])
def test_a_manifest_of_any_size_that_fits_reads_back_as_yaml(options, fits):
    made = storage_class("a", mountOptions=["y"] * options)
    manifest = Manifest.of(STORAGE_CLASS, stored(made))
    assert manifest.fits == fits
    if fits:
        assert yaml.load(manifest.text(), yaml.CSafeLoader) == {**made, "metadata": {"name": "a"}}


SOURCE = published("a", {"tier": "gold"}, {"note": "super's"}, mountOptions=["x"])


def copy_with(labels=(), annotations=(), **spec):
    copy = deepcopy(converged(offer_of(SOURCE))["a"]) | spec
    copy["metadata"]["labels"].update(labels)
    copy["metadata"]["annotations"].update(annotations)
    return copy


@pytest.mark.parametrize(
    ("sources", "obj", "is_saved"),
    [
        pytest.param([SOURCE], storage_class("a"), False, id="adopted, with nothing overwritten"),
        pytest.param([SOURCE], storage_class("a", {"mine": "x"}), False, id="adopted, its label stays"),
        pytest.param([SOURCE], storage_class("a", allowedTopologies=[{}]), True, id="adopted, field lost"),
        pytest.param([SOURCE], storage_class("a", None, {"note": "mine"}), True, id="adopted, note lost"),
        pytest.param([SOURCE], storage_class("a", None, DEFAULT), True, id="adopted, demoted"),
        pytest.param([SOURCE], SOURCE, False, id="another syncer's copy"),
        pytest.param([SOURCE], {**SOURCE, "mountOptions": ["mine"]}, True, id="its copy, edited"),
        pytest.param([SOURCE], copy_with(mountOptions=["mine"]), True, id="restored field"),
        pytest.param([SOURCE], copy_with({"tier": "mine"}), True, id="restored label"),
        pytest.param([{**SOURCE, "mountOptions": ["y"]}], copy_with({"mine": "x"}), False, id="updated"),
        pytest.param([published("a", {"mine": "y"})], copy_with({"mine": "x"}), True, id="its key taken"),
        pytest.param([published("b")], copy_with(), False, id="withdrawn"),
        pytest.param([published("b")], copy_with({"mine": "x"}), True, id="withdrawn with its label"),
        pytest.param([published("b")], copy_with(mountOptions=["mine"]), True, id="withdrawn with its edit"),
        pytest.param([{**SOURCE, "provisioner": "new"}], copy_with(), False, id="replaced"),
    ],
)
def test_what_a_tenant_wrote_is_saved_before_a_copy_is_written(sources, obj, is_saved):
    offer, obj = offer_of(*sources), stored(obj)
    assert authorship.destroys_work(offer, step_for(offer, "a", {"a": obj}), obj) == is_saved


@pytest.mark.parametrize(
    ("obj", "seen", "reason"),
    [
        (None, None, "Published"),
        (None, {}, "Restored"),
        (None, {"source_uid": "an earlier class"}, "Published"),
        (None, {"fingerprint": "older"}, "Replaced"),
        (storage_class("a"), None, "Adopted"),
        (storage_class("a"), {}, "Restored"),
        (SOURCE, None, "Published"),
        (SOURCE, {"fingerprint": "older"}, "Replaced"),
    ],
)
def test_the_tenant_is_blamed_only_for_undoing_the_present_copy(obj, seen, reason):
    offer, tenant = offer_of(stored(SOURCE)), {"a": stored(obj)} if obj else {}
    present = LastSeen.of(offer, "uid", Observed.of(STORAGE_CLASS, copy_with()))
    seen = None if seen is None else present._replace(**seen)
    assert authorship.true_reason(offer, "a", step_for(offer, "a", tenant), tenant.get("a"), seen) == reason
