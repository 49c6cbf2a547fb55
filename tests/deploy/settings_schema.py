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
    top = _section(model)
    top["patternProperties"][any_case("mode")]["pattern"] += "|^ *$"  # the chart fills in a blank mode
    return {
        "description": "Made from the daemon's model by `make manifests`. Do not edit.",
        "type": ["object", "null"],
        **top,
        "definitions": {name: _section(each) for name, each in sorted(model["$defs"].items())},
    }


def _for_helm(schema):
    """Pydantic's schema, with the daemon's tolerance: keys in any case, empty keys, one value for a list."""
    if parts := schema.get("anyOf") or schema.get("allOf"):
        [schema] = [part for part in parts if part != {"type": "null"}]
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return {"type": "object", "allOf": [{"$ref": f"#/properties/settings/definitions/{name}"}]}
    if "patternProperties" in schema:  # a mapping whose keys have a pattern
        schema = {**schema, "additionalProperties": False}
    schema = {
        key: _for_helm(value) if isinstance(value, dict) else value
        for key, value in sorted(schema.items())
        if key not in ("title", "default")
    }
    if "items" not in schema:
        return schema
    if "minLength" in schema:  # pydantic's word, for a list that has a validator
        schema["minItems"] = schema.pop("minLength")
    # A keyword tests only values of its own type, so those of the list and of its items can stand together.
    return {**schema, **_or("array", schema["items"])}


def _section(schema):
    """It has no type: that is for the place that refers to it."""
    required, keys = schema.get("required", ()), {}
    for key, value in schema["properties"].items():
        keys[any_case(key)] = _for_helm(value) if key in required else _or("null", _for_helm(value))
    rules = [_has(key) for key in required] + ([_values_fit()] if schema["title"] == "Requirement" else [])
    section = {"additionalProperties": False, "patternProperties": keys}
    return {**section, "allOf": rules} if rules else section


def _or(other, schema):
    types = schema["type"]
    return {**schema, "type": [*([types] if isinstance(types, str) else types), other]}


def _has(key):
    """The second form allows for letter case. The first gives Helm's error its words."""
    return {"anyOf": [{"required": [key]}, {"not": {"propertyNames": {"not": {"pattern": any_case(key)}}}}]}


def _values_fit():
    values = any_case("values")
    return {
        "if": {"patternProperties": {any_case("operator"): {"pattern": any_case("In", "NotIn")}}},
        "then": {**_has("values"), "patternProperties": {values: {"not": {"type": "null"}, "minItems": 1}}},
        "else": {"patternProperties": {values: {"type": ["array", "null"], "maxItems": 0}}},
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
