"""Exceptions, and what `syncer validate` warns of."""

import pytest
import yaml

from syncer.moments import parse_moment
from syncer.rules import policy
from syncer.rules.classes import aliases
from syncer.rules.slips.in_settings import of_file
from syncer.settings import Settings, parse
from tests.support.objects import published

END = parse_moment("2027-03-01")
SETTINGS = parse(
    b"""
    policies:
      - {classSelector: {matchLabels: {tier: basic}}, claims: deny, keep: {names: [local-*]}}
    exceptions:
      - {name: blue, tenants: ["team-blue/*"], offer: [premium], keep: {names: [nfs]}, until: 2027-03-01}
      - {tenants: [other/x, "*/de?"], offer: [io2], keep: {names: [nfs], provisioners: ["s3.*"]}}
    """,
    "",
    (),
    (),
)


def policy_of(tenant, now):
    return policy.Policies(SETTINGS, now).of(tenant, policy.Traits(), {}, {})


@pytest.mark.parametrize(
    ("tenant", "now", "offered", "kept"),
    [
        ("team-red/red", END - 1, "basic", "local-1"),
        ("team-blue/blue", END - 1, "basic premium io1 io2", "local-1 nfs"),
        ("team-blue/blue", END, "basic", "local-1"),
        ("team-blue/dev", END - 1, "basic premium io1 io2", "local-1 nfs s3"),
        ("team-blue/dev", END, "basic io2", "local-1 nfs s3"),
    ],
)
def test_every_match_adds_until_it_expires_and_aliases_follow_their_class(tenant, now, offered, kept):
    classes = {
        "basic": published("basic", {"tier": "basic"}),
        "gold": published("gold", annotations={"class-syncer/alias-of": "premium"}),  # and no twin
        "premium": published("premium", annotations={"class-syncer/aliases": "io1, io2"}),
    }
    classes |= aliases.twins_for(classes).wanted
    found = policy_of(tenant, now)
    assert [name for name, source in classes.items() if found.offers(source)] == offered.split()
    assert [name for name in ("local-1", "nfs", "s3") if found.keeps(name, f"{name}.io")] == kept.split()
    assert found.rules == SETTINGS.policies[0]


def test_an_exception_offers_no_other_kind_of_the_same_name():
    assert not policy_of("team-blue/blue", 0).offers({"metadata": {"name": "premium"}, "value": 1000})


def selector(text):
    """From `a=x`, and `a In x y` and the like, with commas between them."""
    terms = [term.split() for term in text.split(",") if term]
    return {
        "matchLabels": dict(term[0].split("=") for term in terms if len(term) == 1),
        "matchExpressions": [
            {"key": term[0], "operator": term[1], "values": term[2:]} for term in terms if len(term) > 1
        ],
    }


@pytest.mark.parametrize("key", ["tenantSelector", "namespaceSelector"])
@pytest.mark.parametrize(
    ("earlier", "later", "is_shadowed"),
    [
        ("", "", True),
        ("", "a=x", True),
        ("a=x", "", False),
        ("a=x", "a=x, b=y", True),
        ("a=x, b=y", "a=x", False),
        ("a In x y", "a=x", True),
        ("a=x", "a In x y", False),
        ("a=x", "a In x y, a NotIn y", True),
        ("a Exists", "a In x", True),
        ("a Exists", "a NotIn x", False),
        ("a In x", "a Exists", False),
        ("a NotIn x", "a DoesNotExist", True),
        ("a NotIn x", "a NotIn x y", True),
        ("a DoesNotExist", "a NotIn x", False),
    ],
)
def test_a_policy_is_shadowed_when_an_earlier_one_matches_all_its_tenants(key, earlier, later, is_shadowed):
    settings = Settings.model_validate({"policies": [{key: selector(earlier)}, {key: selector(later)}]})
    found = ["policy policies[1] is shadowed" in slip.message for slip in of_file(settings, 0)]
    assert found == [True] * is_shadowed


def test_a_tenants_labels_and_its_namespaces_are_not_the_same():
    text = "policies: [{tenantSelector: &a {matchLabels: {a: x}}}, {namespaceSelector: *a}]"
    assert list(of_file(Settings.model_validate(yaml.safe_load(text)), 0)) == []
