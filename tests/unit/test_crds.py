import pytest

from syncer.rules.crds import data_at_risk
from tests.support.objects import crd

TEXT = {"type": "string"}
OPEN = {"x-kubernetes-preserve-unknown-fields": True}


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
