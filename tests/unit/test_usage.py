"""What `syncer usage` suggests, and how it reads the status of an earlier release."""

import pytest

from syncer.rules.classes import aliases
from syncer.rules.status import usage
from tests.support.objects import published, storage_class

FAST = published("fast", annotations={"class-syncer/aliases": "gp2"})
CLASSES = [storage_class("private"), published("premium"), published("standard"), FAST]
IN_SUPER = {each["metadata"]["name"]: each for each in CLASSES} | aliases.twins_for({"fast": FAST}).wanted


def typo_of(name, *typos):
    return [(each, f"probably a typo of {name}: they should correct it") for each in typos]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("private", "it is private: `syncer usage private --users` shows whose claims have or name it"),
        ("privat", "probably a typo of private, which is private"),
        ("premium", "it is published: offer it with an exception, or in the classSelector of gold"),
        ("nfs", "kubectl annotate storageclass standard class-syncer/aliases=nfs"),
        ("standard-rwo", "kubectl annotate storageclass standard class-syncer/aliases=standard-rwo"),
        ("gp3", "add gp3 to the annotation class-syncer/aliases of fast"),
        *typo_of("standard", "standart", "standrad", "stndard", "standardd", "stnadrad"),
        *typo_of("fast", "fsat", "fas", "fasst"),
        *typo_of("premium", "premiun"),
        *typo_of("gp2", "pg2", "gp-2"),
        ("a; reboot", "no class can have this name"),
    ],
)
def test_the_suggestion(name, expected):
    offered = [{"name": each, "status": "offered"} for each in ("fast", "gp2", "standard")]
    asker = {"policy": "gold", "defaultClass": "standard", "classes": offered}
    assert usage.suggestion(name, [asker], IN_SUPER, 2e9) == expected


def test_an_earlier_release_does_not_say_what_is_bound_nor_what_it_left_out():
    requests = [{"name": f"n{n}", "claims": 2, "bytes": 5} for n in range(20)]
    status = {"tenant": "a/b", "requests": requests}
    [row] = usage.by_tenant([status], "n0")
    assert (row["claims"], row["bytes"], row["boundBytes"], row["waitingBytes"]) == (2, 5, None, None)
    assert [usage.may_omit(status, name) for name in ("n0", "n20", None)] == [False, True, True]
