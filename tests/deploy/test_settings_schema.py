"""Helm and the daemon agree on settings."""

import json
import re

import pytest
import yaml

from syncer import settings, yamltext
from syncer.rules.kinds import KINDS
from syncer.supercluster.platforms import PLATFORMS
from tests.deploy.access import granted
from tests.deploy.chart import CHART, ROOT, helm, render
from tests.deploy.settings_schema import VALUES_SCHEMA, settings_schema
from tests.unit import spellings

UNTIDY = """
MODE: " Enforce"
Sources: [SECRET, "k3k ", secret]
KINDS: [storageclass, priorityclass]
gracePeriod: 0
withdrawdelay: 1D \N{FULLWIDTH DIGIT TWO}h .5 m
stallAfter: 1500µs
Withdrawal: Safe
contact: 5551234
dropMetadata:
policies:
  - Name: 7
    NamespaceSelector:
      MatchLabels: {a: true, b: 1000000, c: 1.5, d: "", example.com/e: " x ", 8: x}
      matchExpressions:
        - {KEY: a, Operator: notin, Values: [1, false]}
        - {key: b, operator: exists, values: }
    classSelector:
    defaultClass: ""
    paused: "Yes"
    tenantChoosesDefault: 1
    claims: ENFORCE
    keep: {names: [2024], provisioners: }
  - {}
Exceptions:
  - {Tenants: ["*", "a/b?"], offer: [7], until: 2027-03-01}
  - {tenants: [team-*], until: 2027-03-01T09:00:00+01:00}
"""


def spelled_in_every_way():
    """Unquoted wherever YAML allows it, so that Helm may take a value for a number or a timestamp."""
    lines = ["mode: warn", "sources: secret", "policies:"]
    lines += [f"- gracePeriod: {text}" for text in spellings.DURATIONS]
    patterns = [spellings.with_patterns(key, [text]) for key, text in spellings.PATTERNS]
    lines += [f"dropMetadata: {[text for each in patterns for text in each.get('dropMetadata', ())]}"]
    lines += ["exceptions:", *(f"- {entry}" for each in patterns for entry in each.get("exceptions", ()))]
    lines += [f"- tenants: a/b\n  until: {text}" for text in spellings.MOMENTS]
    return "\n".join(lines)


def as_daemon(text):
    return settings.parse(text.encode(), "settings", KINDS, PLATFORMS)


def through_helm(text, folder):
    """As a file of YAML, since what Helm makes of its scalars is part of the question."""
    values = folder / "values.yaml"
    values.write_text("settings:\n" + "".join(f"  {line}\n" for line in text.splitlines()))
    return helm("template", "class-syncer", CHART, f"--values={values}", check=False)


def objects_of(done):
    assert done.returncode == 0, done.stderr
    return {item["kind"]: item for item in yaml.safe_load_all(done.stdout) if item}


def test_the_schema_is_the_one_made_from_the_model():
    shipped = json.loads(VALUES_SCHEMA.read_text())["properties"]["settings"]
    assert shipped == settings_schema(), "run `make manifests`"


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(UNTIDY, id="untidy"),
        pytest.param((ROOT / "config/settings.example.yaml").read_text(), id="example"),
        pytest.param(f"mode: warn{spellings.SINGLE_VALUES}", id="single values"),
        pytest.param(spelled_in_every_way(), id="spellings"),
        "mode: allow\nsources: [k3k]\nkinds:\npolicies:\nexceptions:",
    ],
)
def test_what_the_daemon_accepts_passes_helm_with_its_meaning(text, tmp_path):
    done = through_helm(text, tmp_path)
    assert as_daemon(objects_of(done)["ConfigMap"]["data"]["settings.yaml"]) == as_daemon(text)
    assert as_daemon(done.stdout) == as_daemon((tmp_path / "values.yaml").read_text()) == as_daemon(text)


def test_helm_refuses_each_spelling_that_the_daemon_refuses(tmp_path):
    given = {
        "policies": [{"gracePeriod": text} for text in spellings.BAD_DURATIONS],
        "exceptions": [{"tenants": "*", "until": text} for text in spellings.BAD_MOMENTS],
    }
    for key, text, _ in spellings.BAD_PATTERNS:
        for section, entries in spellings.with_patterns(key, [text]).items():
            given.setdefault(section, []).extend(entries)
    refused = re.findall(r"at '/settings/(\w+)/(\d+)", through_helm(json.dumps(given), tmp_path).stderr)
    assert set(refused) == {(key, str(index)) for key in given for index in range(len(given[key]))}


def test_what_helm_would_change_is_known(tmp_path):
    typed = (
        "yes N Off True true oN 010 09 0x1f 0b11 0o7 1_000 1e3 +1 1.10 1.0 .5 0 -3 1.5 1.2.3 1:30 5551234 1e"
    )
    text = "policies:\n" + "".join(f"- contact: {word}\n" for word in typed.split())
    rendered = as_daemon(through_helm(text, tmp_path).stdout).policies
    changed = [each.contact != word for each, word in zip(rendered, typed.split(), strict=True)]
    loaded = yamltext.load_values(text.encode())["policies"]
    assert [isinstance(each["contact"], yamltext.Retyped) for each in loaded] == changed


def test_single_values_give_the_same_permissions_and_pods(tmp_path):
    def all_but_the_settings(text):
        done = through_helm(text, tmp_path)
        assert done.returncode == 0, done.stderr
        return [item for item in yaml.safe_load_all(done.stdout) if item and item["kind"] != "ConfigMap"]

    assert all_but_the_settings(spellings.SINGLE_VALUES) == all_but_the_settings(spellings.LISTS_OF_ONE)


@pytest.mark.parametrize("text", ["", "mode:\nsources:"])
def test_empty_settings_mean_the_charts_own_which_remove_nothing(text, tmp_path):
    rendered = objects_of(through_helm(text, tmp_path))["ConfigMap"]["data"]["settings.yaml"]
    assert as_daemon(rendered) == as_daemon("mode: warn\nsources: [secret]")


def test_rbac_reads_settings_as_the_daemon_does(tmp_path):
    tidy = {
        "sources": ["secret", "k3k"],
        "kinds": ["StorageClass", "PriorityClass"],
        "policies": [{"namespaceSelector": {"matchLabels": {"a": "b"}}, "claims": "enforce"}],
    }
    found = [item for item in yaml.safe_load_all(through_helm(UNTIDY, tmp_path).stdout) if item]
    for kind in ("Role", "ClusterRole"):
        grants = granted(*(item for item in found if item["kind"] == kind))
        assert grants == granted(*render(kind, settings=tidy).values())
    assert {("watch", "namespaces"), ("watch", "resourcequotas")} <= grants
    empty = {
        "policies": [{"namespaceSelector": {"matchLabels": {}, "matchExpressions": None}}],
        "kinds": None,
    }
    assert granted(*render("ClusterRole", settings=empty).values()) == granted(
        *render("ClusterRole").values()
    )


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("gracePeriod: soon", "gracePeriod"),
        ("GracePeriod: 300", "GracePeriod"),
        ("withdrawal: never", "withdrawal"),
        ("sources: []", "sources"),
        ("exceptions: [{tenants: []}]", "tenants"),
        (f"contact: {'x' * 201}", "contact"),
        ("Mode: allow\nMODE: warn", "one key"),
        ("policies: [{tenantSelector: {env: dev}}]", "env"),
        ("policies: [{paused: maybe}]", "paused"),
        ("policies: [{defaultClass: Gold}]", "defaultClass"),
        ("policies: [{classSelector: {matchLabels: {a b: c}}}]", "a b"),
        ("policies: [{classSelector: {matchLabels: {a: }}}]", "matchLabels"),
        ("policies: [{classSelector: {matchExpressions: [{key: a, operator: In}]}}]", "values"),
        (
            "policies: [{classSelector: {matchExpressions: [{key: a, operator: Exists, values: [b]}]}}]",
            "values",
        ),
        ("policies: {classSelector: {matchExpressions: {key: a, operator: Exists, values: b}}}", "values"),
        ("policies: [[{name: a}]]", "policies"),
        ("sources: secret, k3k", "sources"),
        ("exceptions: {offer: gold}", "tenants"),
        ("exceptions: [{offer: [gold]}]", "tenants"),
        ("exceptions: [{tenants: [blue]}]", "tenants"),
        ("exceptions: [{tenants: [a/b], until: 01/03/2027}]", "until"),
    ],
)
def test_what_the_daemon_refuses_helm_refuses_by_name(text, named, tmp_path):
    with pytest.raises(settings.SettingsError):
        as_daemon(text)
    done = through_helm(text, tmp_path)
    assert (done.returncode, named in done.stderr) == (1, True), done.stderr


def test_only_sources_and_kinds_restart_the_pods():
    def pod(**given):
        return render("Deployment", settings=given)["class-syncer"]["spec"]["template"]

    usual = pod()
    live = {"mode": "enforce", "exceptions": [{"tenants": ["*"]}], "policies": [{"paused": True}]}
    assert pod(**live, Kinds=["storageclass"], sources=["secret"]) == usual
    assert pod(sources=["k3k", "secret"]) != pod(sources=["secret", "k3k"]) != usual
    assert pod(kinds=["StorageClass", "CSIDriver"]) == pod(kinds=["CSIDriver", "StorageClass"]) != usual
