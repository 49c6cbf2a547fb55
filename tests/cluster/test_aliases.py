"""One annotation makes manifests written for another cloud work."""

from tests.cluster.helpers import annotate, annotations, come_to_rest, copy_of, has_classes, labels
from tests.support.objects import CLASSES, DEFAULT, PUBLIC, local_storage, published
from tests.support.waiting import eventually

ALIASES = "class-syncer/aliases"


def test_a_twin_follows_its_source_from_first_to_last(sup, tenant, start):
    marks = {**DEFAULT, ALIASES: "gp2, gp3", "meta.helm.sh/release-name": "x"}
    sup.create(CLASSES, published("standard", {"tier": "a"}, marks))
    sup.register(tenant)
    start(withdrawal="prompt")
    has_classes(tenant, "standard", "gp2", "gp3")
    twin = sup.get(CLASSES, "gp2")
    assert labels(twin) == {**PUBLIC, "tier": "a", "class-syncer/alias": "true"}
    assert not marks.keys() & annotations(twin).keys()
    assert sup.defaults() == tenant.defaults() == ["standard"]

    sup.patch(CLASSES, "gp2", annotate({**DEFAULT, "added-by": "a controller"}))
    sup.delete(CLASSES, "gp3")
    sup.patch(CLASSES, "standard", {"allowVolumeExpansion": True})
    for name in ("gp2", "gp3"):
        copy_of(tenant, name, lambda found: found.get("allowVolumeExpansion"))
    assert sup.defaults() == ["standard"]
    assert "added-by" in annotations(sup.get(CLASSES, "gp2"))

    sup.delete(CLASSES, "standard")
    sup.create(CLASSES, published("standard", annotations={ALIASES: "gp3"}, parameters={"new": "yes"}))
    copy_of(tenant, "gp3", lambda found: found.get("parameters") == {"new": "yes"})
    has_classes(tenant, "standard", "gp3")
    sup.delete(CLASSES, "standard")
    has_classes(tenant)
    assert "written to it (test)" in sup.event("AliasKept", "gp2")["message"]
    assert not PUBLIC.keys() & labels(has_classes(sup, "gp2")["gp2"]).keys()


def test_an_alias_that_cannot_be_kept_is_a_warning_on_its_source_and_changes_nothing_else(sup, start):
    real = sup.create(CLASSES, local_storage("real"))
    sup.create(CLASSES, published("z-first", annotations={ALIASES: "shared"}))
    start()
    copy_of(sup, "shared")
    sup.create(CLASSES, published("a-second", annotations={ALIASES: "Bad_Name,real,shared,,good"}))
    messages = eventually(lambda: len(found := sup.events("AliasRefused", "a-second")) == 3 and found)
    text = " ".join(event["message"] for event in messages)
    for why in ("lower-case", "a class of that name exists", "alias of z-first"):
        assert why in text
    has_classes(sup, "real", "z-first", "a-second", "shared", "good")
    assert sup.get(CLASSES, "real") == real
    come_to_rest(sup)
    sup.delete(CLASSES, "real")
    copy_of(sup, "real", lambda found: found["provisioner"] == "csi.example.com")


def test_without_permission_to_write_classes_the_source_is_still_published(sup, tenant, start):
    sup.create(CLASSES, published("standard", annotations={ALIASES: "gp2"}))
    sup.register(tenant)
    start(
        kubeconfig=sup.grant("reader", [(["*"], ["*"], ["get", "list", "watch"]), ([""], ["events"], ["*"])])
    )
    assert "forbidden" in sup.event("AliasRefused", "standard")["message"]
    has_classes(tenant, "standard")
