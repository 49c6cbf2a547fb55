import pytest

from syncer.rules.crds import data_at_risk, risks
from tests.support.objects import crd
from tests.support.schemas import OPEN, PRUNING, TEXT, fields, version, widgets


def with_field(schema, version="v1"):
    return crd("example.com", "Widget", "widgets", version, schema={"properties": {"f": schema}})


@pytest.mark.parametrize(
    ("before", "after", "lost"),
    [
        ({"properties": {"a": TEXT}}, {"properties": {"a": TEXT, "b": TEXT}}, None),
        ({"properties": {"a": TEXT}}, {"properties": {"b": TEXT}}, ".f.a"),
        ({"items": {"properties": {"a": TEXT}}}, {"items": {"properties": {"b": TEXT}}}, ".f[].a"),
        ({"additionalProperties": TEXT}, {"type": "object"}, ".f.*"),
        (OPEN, {"properties": {"a": TEXT}}, "the unlisted fields of .f"),
        (TEXT, {**TEXT, "description": "new"}, None),
    ],
)
def test_an_upgrade_that_would_prune_names_the_field(before, after, lost):
    assert data_at_risk(with_field(before), with_field(after)) == (
        lost and f"it drops {lost} from version v1"
    )


def test_a_version_may_be_added_but_must_stay_served():
    old, both = with_field(TEXT), with_field(TEXT, "v2")
    assert data_at_risk(old, both) == "it stops serving version v1"
    both["spec"]["versions"].append(dict(old["spec"]["versions"][0]))
    assert data_at_risk(old, both) is None
    both["spec"]["versions"][1]["served"] = False
    assert data_at_risk(old, both) == "it stops serving version v1"


def loss(installed, upgrade, obj):
    return next(filter(None, (risk.loss(obj) for risk in risks(installed, upgrade))), None)


@pytest.mark.parametrize(("before", "after", "value", "lost"), PRUNING)
def test_an_object_is_at_risk_only_if_it_has_a_pruned_field(before, after, value, lost):
    obj = {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "f": value}
    assert loss(with_field(before), with_field(after), obj) == (lost and f"it drops {lost} from version v1")
    for schema in (before, after):
        assert data_at_risk(with_field(schema), with_field(schema)) is None


def stored(definition, *names):
    return {**definition, "status": {"storedVersions": list(names)}}


V1, V2 = version("v1", "a", "b"), version("v2", "a")
STORAGE, UNSERVED = {"storage": True}, {"served": False}


@pytest.mark.parametrize(
    ("installed", "upgrade", "with_a", "with_b"),
    [
        pytest.param(
            widgets(V1 | STORAGE),
            widgets(V1, V2 | STORAGE),
            None,
            "it stores objects as version v2, which lacks .spec.b",
            id="storage moves",
        ),
        pytest.param(
            widgets(V1 | STORAGE, V2),
            widgets(V1 | STORAGE | UNSERVED, V2),
            None,
            "it stops serving version v1, version v2 lacks .spec.b",
            id="stored but no longer served",
        ),
        pytest.param(widgets(V1 | STORAGE, V2), widgets(V1 | STORAGE), None, None, id="never stored"),
        pytest.param(
            widgets(V1 | STORAGE),
            widgets(V1 | STORAGE | UNSERVED),
            *["it stops serving version v1"] * 2,
            id="nothing served",
        ),
        pytest.param(
            stored(widgets(V1 | UNSERVED, V2 | STORAGE), "v1", "v2"),
            widgets(V2 | STORAGE),
            *["it removes version v1, in which objects may be stored"] * 2,
            id="once stored",
        ),
        pytest.param(
            stored(widgets(V1 | STORAGE), "v2"),
            widgets(version("v2", "a", "b", storage=True)),
            *["it stops serving version v1, in which objects may be stored"] * 2,
            id="the status omits the storage version",
        ),
        pytest.param(
            stored(widgets(V1 | UNSERVED, V2 | STORAGE), "v1", "v2"),
            widgets(version("v1", "a", served=False), V2 | STORAGE),
            *["it drops .spec.b from version v1, version v1 is stored but cannot be read"] * 2,
            id="a stored version that is not served narrows",
        ),
        pytest.param(
            widgets(V1 | UNSERVED, V2 | STORAGE),
            widgets(version("v1", "a", served=False), V2 | STORAGE),
            None,
            None,
            id="an unused version narrows",
        ),
        pytest.param(
            widgets(V2 | STORAGE, preserveUnknownFields=True),
            widgets(V2 | STORAGE),
            None,
            "it drops the unlisted fields of .spec from version v2",
            id="pruning begins",
        ),
        pytest.param(
            widgets(V1 | STORAGE, V2, conversion={"strategy": "Webhook"}),
            widgets(V1 | STORAGE, V2),
            *["it removes the conversion webhook"] * 2,
            id="conversion ends",
        ),
    ],
)
def test_versions(installed, upgrade, with_a, with_b):
    assert [loss(installed, upgrade, {"spec": {name: "1"}}) for name in "ab"] == [with_a, with_b]


def test_depth_is_no_obstacle():
    before, after, value = fields(a=TEXT), fields(), {"a": "1"}
    for _ in range(20_000):
        before, after, value = fields(n=before), fields(n=after), {"n": value}
    lost = f"it drops .f{'.n' * 20_000}.a from version v1"
    assert loss(with_field(before), with_field(after), {"f": value}) == lost
