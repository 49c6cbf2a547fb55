"""The chart's schema for `settings`, made from the daemon's model. As a program, it updates the chart."""

import json
import re
import textwrap

from syncer.settings import Settings
from syncer.settings.fields import any_case
from tests.deploy.chart import CHART, ROOT

VALUES_SCHEMA = ROOT / CHART / "values.schema.json"


def settings_schema():
    model = Settings.model_json_schema()
    schema = _or_null(_for_helm(model, model["$defs"]))
    schema["patternProperties"][any_case("mode")]["pattern"] += "|^ *$"  # the chart fills in a blank mode
    return {"description": "Made from the daemon's model by `make manifests`. Do not edit.", **schema}


def _for_helm(schema, definitions):
    """Pydantic's schema, with the daemon's tolerance: keys in any letter case, and empty ones."""
    if parts := schema.get("anyOf") or schema.get("allOf"):
        [schema] = [part for part in parts if part != {"type": "null"}]
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    if "properties" in schema:
        return _section(schema, definitions)
    if "patternProperties" in schema:  # a mapping whose keys have a pattern
        schema = {**schema, "additionalProperties": False}
    return {
        key: _for_helm(value, definitions) if isinstance(value, dict) else value
        for key, value in sorted(schema.items())
        if key not in ("title", "default")
    }


def _section(schema, definitions):
    required, keys = schema.get("required", ()), {}
    for key, value in schema["properties"].items():
        value = _for_helm(value, definitions)
        keys[any_case(key)] = value if key in required else _or_null(value)
    rules = [_has(key) for key in required] + ([_values_fit()] if schema["title"] == "Requirement" else [])
    section = {"type": "object", "additionalProperties": False, "patternProperties": keys}
    return {**section, "allOf": rules} if rules else section


def _or_null(schema):
    types = schema["type"]
    return {**schema, "type": [*([types] if isinstance(types, str) else types), "null"]}


def _has(key):
    """The second form allows for letter case. The first gives Helm's error its words."""
    return {"anyOf": [{"required": [key]}, {"not": {"propertyNames": {"not": {"pattern": any_case(key)}}}}]}


def _values_fit():
    values = any_case("values")
    return {
        "if": {"patternProperties": {any_case("operator"): {"pattern": any_case("In", "NotIn")}}},
        "then": {**_has("values"), "patternProperties": {values: {"type": "array", "minItems": 1}}},
        "else": {"patternProperties": {values: {"maxItems": 0}}},
    }


def _as_text(value):
    """JSON in which whatever is short takes one line."""
    flat = json.dumps(value, ensure_ascii=False)
    if len(flat) <= 150 or not isinstance(value, dict | list):
        return flat
    if isinstance(value, list):
        return "[\n" + textwrap.indent(",\n".join(map(_as_text, value)), "  ") + "\n]"
    lines = (f"{json.dumps(key)}: {_as_text(item)}" for key, item in value.items())
    return "{\n" + textwrap.indent(",\n".join(lines), "  ") + "\n}"


if __name__ == "__main__":
    block = textwrap.indent(f'"settings": {_as_text(settings_schema())},', "    ")
    before, after = re.split(r'(?ms)^    "settings": \{$.*?^    \},$', VALUES_SCHEMA.read_text())
    VALUES_SCHEMA.write_text(before + block + after)
