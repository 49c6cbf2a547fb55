"""Reading the settings, with errors that name the file, the line and the key.

They may be the whole file, a part of Helm's values, or in a ConfigMap among manifests.
"""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from syncer import yamltext
from syncer.settings.fields import UnknownWord
from syncer.settings.model import Settings
from syncer.spelling import closest
from syncer.yamltext import Steps

CONFIG_MAP, KEY = "class-syncer-settings", "settings.yaml"  # where the chart keeps the settings
_CHART = "class-syncer"
# The top-level keys of the chart's values.schema.json.
_CHART_VALUES = (
    *("affinity", "commonLabels", "dashboard", "enabled", "extraArgs", "extraEnv", "extraVolumeMounts"),
    *("extraVolumes", "global", "image", "imagePullSecrets", "logLevel", "networkPolicy", "nodeSelector"),
    *("podAnnotations", "podLabels", "podSecurityContext", "priorityClassName", "prometheusRule", "rbac"),
    *("replicas", "resources", "securityContext", "serviceAccount", "serviceMonitor", "settings", "shards"),
    *("tenantStatus", "tolerations", "topologySpreadConstraints", "webhook"),
)
_SETTINGS = {name.replace("_", "") for name in Settings.model_fields}
_EXPECTED = {
    "dict_type": "must be a mapping of keys to values",
    "string_type": "must be text",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
    "missing": "is required",
    "too_short": "must name at least one",
}


class SettingsError(Exception):
    """The text names the file, the key and what is allowed."""


class _FormError(Exception):
    """`steps` lead from the top of the document to the mistake."""

    def __init__(self, problem: str, steps: Steps = ()) -> None:
        super().__init__(problem)
        self.steps = steps


class SettingsFile(NamedTuple):
    """A file as it was when it was read."""

    path: Path
    content: bytes
    settings: Settings


def load(path: Path, kinds: Collection[str], sources: Collection[str]) -> SettingsFile:
    content = read(path)
    return SettingsFile(path, content, parse(content, str(path), kinds, sources))


def read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(yamltext.MAX_BYTES + 1)
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None


def parse(content: bytes, origin: str, kinds: Collection[str], sources: Collection[str]) -> Settings:
    """`content` is a settings file, Helm's values or manifests. `origin` begins each error's text."""
    try:
        documents = yamltext.load_all(content)
        if any(map(_is_manifest, documents)):
            content, origin = _from_config_map(content, origin, documents)
            documents = yamltext.load_all(content)
        if (document := yamltext.only(documents)) is None:
            # Probably a failed template or a truncated file. The defaults would remove tenants' classes.
            raise SettingsError(f"{origin}: it is empty; {{}} asks for the defaults")
        within: Steps = ()
        if (values := _find_values(document)) is not None:
            document = _settings_in_values(yamltext.load_values(content), values)
            within = (*values, "settings")
        return Settings.model_validate(document, context={"kind": kinds, "source": sources})
    except yamltext.BadYaml as error:
        raise SettingsError(f"{origin}: {error}") from None
    except _FormError as error:
        problem, steps = str(error), error.steps
    except ValidationError as error:
        problem, steps = _first_problem(error, within)
    line = f" (line {yamltext.locate(content, (0, *steps))[0]})" if steps else ""
    raise SettingsError(f"{origin}: {problem}{line}")


def _from_config_map(content: bytes, origin: str, documents: list[object]) -> tuple[bytes, str]:
    """The settings' own text and origin."""
    steps, text = _find_config_map(documents)
    line, is_block = yamltext.locate(content, steps)
    if is_block:  # blank lines in front give each line the number that it has in the file
        return ("\n" * line + text).encode(), origin
    return text.encode(), f"{origin}: within the quoted {KEY} on line {line}"


def _first_problem(error: ValidationError, within: Steps) -> tuple[str, Steps]:
    first = error.errors()[0]
    steps = (*within, *first["loc"])
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    problem = _EXPECTED.get(first["type"]) or first["msg"].removeprefix("Value error, ")
    if first["type"] == "too_short" and first["loc"] in (("sources",), ("kinds",)):
        problem += "; leave it out for the default"
    if first["type"] == "string_type" and isinstance(first["input"], yamltext.Retyped):
        problem = f"Helm would change {first['input']!s:.100}, taking it for a boolean or a number; quote it"
    if isinstance(cause := first.get("ctx", {}).get("error"), UnknownWord):
        steps += (cause.word,)
    return ": ".join(filter(None, (place.lstrip(".").replace(".[key]", ""), problem))), steps


def _is_manifest(document: Any) -> bool:
    return {"apiVersion", "kind"} <= _mapping(document).keys()


def _find_config_map(documents: list[Any]) -> tuple[Steps, str]:
    """The steps to the settings' text, from the list of documents, and that text."""
    found = [
        (_mapping(each.get("metadata")).get("name"), (*steps, "data", KEY), text)
        for steps, each in _objects(documents)
        if each.get("kind") == "ConfigMap" and isinstance(text := _mapping(each.get("data")).get(KEY), str)
    ]
    found = [each for each in found if each[0] == CONFIG_MAP] or found
    if not found:
        kinds = ", ".join(sorted({str(each["kind"]) for _, each in _objects(documents) if "kind" in each}))
        raise _FormError(f"it has no ConfigMap with the key {KEY}, among objects of the kinds: {kinds:.300}")
    if len(found) > 1:
        raise _FormError(f"it holds {len(found)} ConfigMaps with the key {KEY}; keep one")
    return found[0][1:]


def _objects(documents: list[Any]) -> Iterator[tuple[Steps, dict[Any, Any]]]:
    for index, document in enumerate(map(_mapping, documents)):
        yield (index,), document
        if isinstance(items := document.get("items"), list):
            yield from (((index, "items", at), _mapping(item)) for at, item in enumerate(items))


def _find_values(document: Any) -> Steps | None:
    """The steps to the chart's values, or None if this is not a values file."""
    top = _mapping(document)
    if _CHART in top:
        return (_CHART,)
    # A parent chart may give ours another name.
    aliases = [name for name, section in top.items() if _has_settings(_mapping(section).get("settings"))]
    if aliases and not _has_settings(top) and not _has_settings(top.get("settings")):
        if len(aliases) > 1:
            raise _FormError(f"both {aliases[0]!s:.100} and {aliases[1]!s:.100} have settings; keep one")
        return (aliases[0],)
    return () if any(key in _CHART_VALUES or _plain(key) == "settings" for key in top) else None


def _settings_in_values(document: Any, steps: Steps) -> Any:
    """What the chart would put into its ConfigMap, from the values at `steps`.

    `sources` keeps the daemon's default. The chart's lacks virtualcluster only where there are none to find.
    """
    values = document[steps[0]] if steps else document
    if not isinstance(values, dict | None):
        raise _FormError(f"{steps[0]}: must be a mapping of keys to values", steps)
    for key in (values := values or {}):
        if key not in _CHART_VALUES:
            raise _FormError(_why_not_a_value(str(key), values), (*steps, key))
    if not isinstance(given := values.get("settings"), dict | None):
        return given
    given = {
        key: value for key, value in (given or {}).items() if _plain(key) != "mode" or _plain(value or "")
    }
    return given if "mode" in map(_plain, given) else {**given, "mode": "warn"}


def _why_not_a_value(key: str, values: dict[Any, Any]) -> str:
    """Helm refuses such a key too. If we ignored it, a misplaced setting would pass as the default."""
    if _plain(key) in _SETTINGS:
        value = next(
            (f", and {each} is a value of the chart" for each in values if each in _CHART_VALUES), ""
        )
        return f"{key.strip()} is a setting{value}; in Helm's values, a setting goes under settings"
    near = closest(_plain(key)[:100], _CHART_VALUES, cutoff=0.7)
    return f"the chart has no value {key!r:.100}" + (f" (did you mean {near}?)" if near else "")


def _has_settings(section: Any) -> bool:
    return any(_plain(key) in _SETTINGS for key in _mapping(section))


def _plain(word: object) -> str:
    return str(word).strip().lower()


def _mapping(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}
