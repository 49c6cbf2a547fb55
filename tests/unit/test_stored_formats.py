"""What the first release stored. These literals never change: a later release must go on reading them."""

from datetime import UTC, datetime

import pytest

from syncer.rules import signatures
from syncer.rules.classes.manifests import Saved, Stage
from syncer.rules.kinds import KINDS
from syncer.rules.shards import Shard
from tests.support.objects import DEFAULT, published, storage_class
from tests.unit.builders import offer_of, step_for, stored


def test_a_stored_copy_needs_no_write():
    marks = {
        "class-syncer/copied-labels": "tier",
        "class-syncer/copied-annotations": "note",
        "class-syncer/fingerprint": "1a6932d9bea1383f1f8d901c9e872c32",
        "class-syncer/revision": "78218daec4acf590",
        "class-syncer/default-choice": "standard",
    }
    own, spec = {**DEFAULT, "note": "x"}, {"parameters": {"type": "ssd"}}
    copy = storage_class("standard", {"tier": "a", "class-syncer/managed": "true"}, own | marks, **spec)
    offer = offer_of(published("standard", {"tier": "a"}, own, **spec))
    assert step_for(offer, "standard", {"standard": stored(copy)}) is None


@pytest.mark.parametrize(
    ("kind", "fields", "fingerprint"),
    [
        ("VolumeSnapshotClass", {"driver": "a"}, "0a31a12897cfacab8402bd756e8a44a9"),
        (
            "VolumeAttributesClass",
            {"driverName": "a", "parameters": {"iops": "1"}},
            "769f15cdd294962471add4d6b6d92b1d",
        ),
        ("CSIDriver", {"spec": {}}, "20ea52e91a134a1e58bbdbbd2062092e"),
        ("PriorityClass", {"value": 10}, "06bee27b111d1c739bd6a0ef8c4bca99"),
        ("IngressClass", {"spec": {"controller": "example.com/a"}}, "265f0fa8ada3aa5f297482807ed2e2e5"),
        ("RuntimeClass", {"handler": "a"}, "4ee099a0ef738c512ce3399ec404d648"),
        (
            "CustomResourceDefinition",
            {"metadata": {"name": "cs.a.b"}, "spec": {"scope": "Namespaced", "names": {"kind": "C"}}},
            "a8ec5d406b2812a93f3049ff46460619",
        ),
    ],
)
def test_a_stored_fingerprint_still_matches(kind, fields, fingerprint):
    assert KINDS[kind].fingerprint({"metadata": {"name": "shared"}, **fields}) == fingerprint


def test_a_scheduled_removal_keeps_its_time():
    marks = {
        "name": "local",
        "uid": "class-uid",
        "digest": "d",
        "stage": "scheduled",
        "seal": "8782d5aaa02c5e0c",
    }
    marks = {
        f"class-syncer/{key}": text
        for key, text in (marks | {"remove-after": "2030-01-01T00:00:00+00:00"}).items()
    }
    saved = Saved.of({"metadata": {"name": "removed-local-1", "annotations": marks}})
    assert (saved.stage, saved.remove_after) == (
        Stage.SCHEDULED,
        datetime(2030, 1, 1, tzinfo=UTC).timestamp(),
    )
    assert saved.signature == signatures.removal_time("uid", saved.uid, saved.remove_after)
    assert saved.marks() == marks


def test_two_releases_side_by_side_agree_on_paths_and_shards():
    assert signatures.webhook_token("uid") == "81d2c523d0449e06ce350f4a428daaa28dbaa15c"
    assert all(
        Shard(owner, 4).serves(f"ns/t{number}") for number, owner in enumerate([3, 1, 2, 0, 0, 1, 1, 0])
    )
