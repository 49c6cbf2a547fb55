from pathlib import Path

import pytest

from syncer import settings
from syncer.rules.kinds import KINDS
from syncer.rules.objects import selects
from syncer.rules.policy import Traits, choose
from syncer.settings import Selector, Settings, SettingsError
from syncer.supercluster.platforms import PLATFORMS

EXAMPLE = Path(__file__).parents[2] / "config/settings.example.yaml"
CLEAN = "mode: warn\ngracePeriod: 1h30m\nkinds: [StorageClass]\n"
BOMB = "a0: &a0 {x: 1}\n" + "".join(f"a{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 40))


@pytest.fixture
def load(tmp_path):
    def load_text(text):
        (tmp_path / "settings.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return settings.load(tmp_path / "settings.yaml", KINDS, PLATFORMS).settings

    return load_text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        f"---\n# comment\n{CLEAN}---\n",
        "Mode:   Warn \nGRACEPERIOD: 1H 30m\nkinds: [storageclass, StorageClass]\n",
        CLEAN + "policies:\ncontact:\nsources:\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, text):
    assert load(text) == load(CLEAN) == Settings().model_copy(update={"mode": "warn", "grace_period": 5400.0})


@pytest.mark.parametrize("text", ["", " \r\n", "\ufeff", "# nothing\n", "---\n", "---\n...\n", "null", "~"])
def test_an_empty_file_is_refused_and_braces_give_the_defaults(load, text):
    with pytest.raises(SettingsError, match=r"settings.yaml: it is empty; \{\} asks for the defaults"):
        load(text)
    assert load("# nothing\n{}") == Settings()


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ("", (129600, "all", "safe")),
        ("gracePeriod: 7d, contact: gold, withdrawal: prompt", (604800, "gold", "prompt")),
        ("gracePeriod: 0, contact: ''", (0, "", "safe")),
    ],
)
def test_a_policy_has_the_top_level_values_unless_it_sets_its_own(load, own, expected):
    text = f"gracePeriod: 1d12h\ncontact: all\nwithdrawal: safe\npolicies: [{{{own}}}]"
    policy = choose(load(text), Traits(), {}, {})
    assert (policy.grace_period, policy.contact, policy.withdrawal) == expected


def test_label_values_mean_what_was_typed(load):
    [policy] = load(
        "policies: [{tenantSelector: {matchLabels: {a: no, b: 010, c: 1.10}}, paused: yes}]"
    ).policies
    assert (policy.tenant_selector.match_labels, policy.paused) == (
        {"a": "no", "b": "010", "c": "1.10"},
        True,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gracePeriode: 5m", "unknown key 'gracePeriode' (did you mean gracePeriod?)"),
        ("mode: strict", "mode: unknown value 'strict'; allowed: enforce, warn, allow"),
        ("gracePeriod: 300", "gracePeriod: '300' is not a duration"),
        ("withdrawDelay: -5s", "withdrawDelay: '-5s' is not a duration"),
        ("policies: [{gracePeriod: 3651d}]", "policies[0].gracePeriod: the longest duration"),
        ("exceptions: [{offer: [a]}]", "exceptions[0].tenants: is required"),
        ("exceptions: [{tenants: []}]", "exceptions[0].tenants: must name at least one"),
        ("exceptions: [{tenants: [blue]}]", "exceptions[0].tenants[0]: 'blue' can never match"),
        ("exceptions: [{tenants: [a/b], offer: [gold*]}]", "offer[0]: 'gold*' is not a class name"),
        ("exceptions: [{tenants: [a/b], until: 2027-02-30}]", "until: '2027-02-30' is not a date"),
        ("exceptions: [{name: a, tenants: [a/b]}, {name: a, tenants: [a/c]}]", "exceptions[1].name"),
        ("kinds: [Pod]", "kinds[0]: unknown kind 'Pod'; allowed: StorageClass, VolumeSnapshotClass"),
        ("sources: [Kamaji, vclustr]", "sources[1]: unknown source 'vclustr' (did you mean vcluster?)"),
        ("sources: []", "sources: must name at least one"),
        ("policies: [{keep: [nfs]}]", "keep: must be a mapping of keys to values; allowed: names"),
        ("policies: [{}, {keep: {name: [a]}}]", "policies[1].keep: unknown key 'name'"),
        ("policies: [{name: a}, {name: a}]", "policies[1].name"),
        ("policies: [{paused: maybe}]", "policies[0].paused: must be true or false"),
        (
            "policies: [{classSelector: {tier: gold}}]",
            "classSelector: unknown key 'tier'; allowed: matchLabels",
        ),
        ("policies: [{classSelector: {matchLabels: {a b: c}}}]", "'a b' is not a label key"),
        (
            "policies: [{classSelector: {matchExpressions: [{key: a, operator: In}]}}]",
            "[0]: operator In needs",
        ),
        ("policies: [{classSelector: {matchExpressions: [{key: a, operator: Is}]}}]", "allowed: In, NotIn"),
        ("mode: warn\nmode: allow", "line 2: the key 'mode' is given twice"),
        ("mode: warn\nMode: allow", "the key mode is given twice"),
        ("policies:\n\t- name: a", "spaces, not tabs"),
        ("mode: warn\n---\nmode: allow", "several YAML documents"),
        ("- mode", "must be a mapping"),
        (b"contact: caf\xe9", "not UTF-8"),
        pytest.param("#" * (2**20 + 1), "limit of 1 MiB", id="large"),
        pytest.param("[" * 40 + "]" * 40, "limit of 32 levels", id="deep"),
        pytest.param("{a: " * 200_000, "line 1: not valid YAML|limit of 32", id="deepest"),
        pytest.param(BOMB, "100,000 values", id="aliases"),
    ],
)
def test_a_mistake_is_named_with_its_place(load, text, message):
    with pytest.raises(SettingsError) as error:
        load(text)
    assert any(part in str(error.value) for part in message.split("|"))


@pytest.mark.parametrize(
    ("operator", "values", "matching"),
    [("In", ["a"], "a"), ("NotIn", ["a"], "b-"), ("Exists", [], "ab"), ("DoesNotExist", [], "-")],
)
def test_selectors_match_as_in_kubernetes(operator, values, matching):
    selector = Selector.model_validate(
        {"matchExpressions": [{"key": "k", "operator": operator, "values": values}]}
    )
    assert (
        "".join(value for value in "ab-" if selects(selector, {} if value == "-" else {"k": value}))
        == matching
    )


@pytest.mark.parametrize(
    ("tenant", "namespace", "name"),
    [
        ({"maintenance": "true", "example.com/ml-team": ""}, {}, "maintenance"),
        ({"example.com/ml-team": ""}, None, "ml-team"),
        ({}, {"env": "dev"}, "development"),
        ({}, {}, "everyone-else"),
        ({}, None, None),
        (None, {}, None),
    ],
)
def test_the_example_gives_the_first_policy_that_matches_and_none_on_unknown_labels(tenant, namespace, name):
    policy = choose(settings.load(EXAMPLE, KINDS, PLATFORMS).settings, Traits(), tenant, namespace)
    assert (policy and policy.name) == name
