"""The settings in a file of their own, in Helm's values, and in the ConfigMap."""

import json
from pathlib import Path
from textwrap import indent

import pytest
import yaml
from click.testing import CliRunner

from syncer import settings
from syncer.cli import main
from syncer.rules.kinds import KINDS
from syncer.settings import SettingsError
from syncer.supercluster.platforms import PLATFORMS

CONFIG = Path(__file__).parents[2] / "config"
OWN = "mode: allow\npolicies:\n  - name: a\n  - name: b\n    paused: yes\n    gracePeriod: 7d\n"
OTHER = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: other}\ndata: {settings.yaml: 'theme: dark'}\n"


def parse(text):
    return settings.parse(text.encode(), "file", KINDS, PLATFORMS)


def values(text):
    return f"replicas: 1\nsettings:\n{indent(text, '  ')}"


def config_map(text, name="class-syncer-settings"):
    head = f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n"
    return f"{head}data:\n  settings.yaml: |\n{indent(text, '    ')}"


FORMS = {
    "own": lambda text: text,
    "values": values,
    "subchart": lambda text: f"global: {{}}\nimage: x\nclass-syncer:\n{indent(values(text), '  ')}",
    "aliased": lambda text: f"other: {{settings: {{a: b}}}}\nstorage:\n{indent(values(text), '  ')}",
    "ConfigMap": config_map,
    "renamed": lambda text: config_map(text, "ours"),
    "rendered": lambda text: f"---\n# Source: a\n---\n{OTHER}---\n{config_map(text)}---\n",
    "list": lambda text: f"apiVersion: v1\nkind: List\nitems:\n-\n{indent(config_map(text), '  ')}",
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_settings(form):
    assert parse(form(OWN)) == parse(OWN)
    assert parse(form(OWN).replace("\n", "\r\n")) == parse(OWN)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize(
    ("wrong", "named"),
    [
        ("GracePeriod: 1M", "policies[1].gracePeriod: '1M'"),
        ("gracePeriode: 7d", "policies[1]: unknown key 'gracePeriode'"),
        ("gracePeriod: a: b", "not valid YAML"),
    ],
)
def test_an_error_has_its_line_in_the_file(form, wrong, named):
    text = form(OWN.replace("gracePeriod: 7d", wrong))
    line = text[: text.index(wrong)].count("\n") + 1
    with pytest.raises(SettingsError, match=rf"^file: .*\bline {line}\b") as error:
        parse(text)
    assert named in str(error.value)


def test_a_config_map_may_hold_its_text_in_quotes():
    assert parse(json.dumps(yaml.safe_load(config_map(OWN)))) == parse(OWN)
    with pytest.raises(SettingsError, match=r"quoted settings.yaml on line 1: policies.* \(line 6\)"):
        parse(json.dumps(yaml.safe_load(config_map(OWN.replace("7d", "1M")))))


@pytest.mark.parametrize(
    "text",
    [
        "replicas: 3",
        "settings:",
        "settings: {Mode: ' ', sources: }",
        "class-syncer:",
        "class-syncer: {enabled: true}\nother: {mode: a}",
        pytest.param((CONFIG / "chart/values.yaml").read_text(), id="values.yaml"),
    ],
)
def test_values_have_the_charts_mode_and_a_config_map_has_the_daemons(text):
    assert parse(text) == parse("mode: warn")
    assert parse(config_map("{}")).mode == "enforce"


def test_each_of_the_charts_values_marks_a_values_file():
    for key in json.loads((CONFIG / "chart/values.schema.json").read_text())["properties"]:
        assert parse(f"{key}: {{}}").mode == "warn"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (values("mode: strict"), "file: settings.mode: unknown value"),
        (FORMS["subchart"]("mode: strict"), "file: class-syncer.settings.mode: unknown value"),
        ("settings: [a]", "settings: must be a mapping"),
        ("class-syncer: 3", "class-syncer: must be a mapping"),
        ("replicas: 1\nsetings: {}", "the chart has no value 'setings' (did you mean settings?) (line 2)"),
        ("Settings: {mode: warn}", "the chart has no value 'Settings' (did you mean settings?)"),
        ("replicas: 1\nmode: enforce", "mode is a setting, and replicas is a value of the chart"),
        ("class-syncer: {mode: enforce}", "goes under settings"),
        ("a: {settings: {mode: warn}}\nb: {settings: {mode: allow}}", "a and b"),
        ("other: {settings: {a: b}}", "unknown key 'other'"),
        (values("policies: {tenantSelector: {matchLabels: {paused: yes}}}"), "Helm would change yes"),
        (values("policies: {tenantSelector: {matchLabels: {on: a}}}"), "Helm would change on"),
        (values("policies: {keep: {names: [1.10]}}"), "Helm would change 1.10"),
        (values("contact: +15551234"), "Helm would change +15551234"),
        (config_map(""), "it is empty"),
        (config_map(OWN).replace("settings.yaml", "settings.yml"), "no ConfigMap with the key settings.yaml"),
        (config_map(OWN).replace("ConfigMap", "configmap"), "among objects of the kinds: configmap"),
        (f"{config_map(OWN)}---\n{config_map(OWN)}", "2 ConfigMaps"),
        ("apiVersion: v1\nkind: List\nitems: [1, {kind: ConfigMap, data: 2, metadata: 3}]", "no ConfigMap"),
    ],
)
def test_a_mistake_around_the_settings_is_named(text, message):
    with pytest.raises(SettingsError) as error:
        parse(text)
    assert message in str(error.value)


@pytest.mark.parametrize("file", ["chart/values.yaml", "manifests/class-syncer.yaml"])
def test_validate_takes_what_the_project_ships(file):
    result = CliRunner().invoke(main, ["validate", "--config", str(CONFIG / file)])
    assert (result.exit_code, "Mode: warn" in result.output) == (0, True), result.output
