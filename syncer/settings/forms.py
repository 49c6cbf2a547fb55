"""Where a file has its settings: they are the whole file, a part of Helm's values, or in a ConfigMap."""

from collections.abc import Iterator
from typing import Any

from syncer.settings.model import Settings
from syncer.spelling import closest
from syncer.yamltext import Steps

CHART, CONFIG_MAP, KEY = "class-syncer", "class-syncer-settings", "settings.yaml"
# The top-level keys of the chart's values.schema.json.
_CHART_VALUES = (
    *("affinity", "commonLabels", "dashboard", "enabled", "extraArgs", "extraEnv", "extraVolumeMounts"),
    *("extraVolumes", "global", "image", "imagePullSecrets", "logLevel", "networkPolicy", "nodeSelector"),
    *("podAnnotations", "podLabels", "podSecurityContext", "priorityClassName", "prometheusRule", "rbac"),
    *("replicas", "resources", "securityContext", "serviceAccount", "serviceMonitor", "settings", "shards"),
    *("tenantStatus", "tolerations", "topologySpreadConstraints", "webhook"),
)
_SETTINGS = {name.replace("_", "") for name in Settings.model_fields}


class FormError(Exception):
    """`steps` lead from the top of the document to the mistake."""

    def __init__(self, problem: str, steps: Steps = ()) -> None:
        super().__init__(problem)
        self.steps = steps


def is_manifest(document: Any) -> bool:
    return {"apiVersion", "kind"} <= _mapping(document).keys()


def find_config_map(documents: list[Any]) -> tuple[Steps, str]:
    """The steps to the settings' text, from the list of documents, and that text."""
    found = [
        (_mapping(each.get("metadata")).get("name"), (*steps, "data", KEY), text)
        for steps, each in _objects(documents)
        if each.get("kind") == "ConfigMap" and isinstance(text := _mapping(each.get("data")).get(KEY), str)
    ]
    found = [each for each in found if each[0] == CONFIG_MAP] or found
    if not found:
        kinds = ", ".join(sorted({str(each["kind"]) for _, each in _objects(documents) if "kind" in each}))
        raise FormError(f"it has no ConfigMap with the key {KEY}, among objects of the kinds: {kinds:.300}")
    if len(found) > 1:
        raise FormError(f"it holds {len(found)} ConfigMaps with the key {KEY}; keep one")
    return found[0][1:]


def _objects(documents: list[Any]) -> Iterator[tuple[Steps, dict[Any, Any]]]:
    for index, document in enumerate(map(_mapping, documents)):
        yield (index,), document
        if isinstance(items := document.get("items"), list):
            yield from (((index, "items", at), _mapping(item)) for at, item in enumerate(items))


def find_values(document: Any) -> Steps | None:
    """The steps to the chart's values, or None if this is not a values file."""
    top = _mapping(document)
    if CHART in top:
        return (CHART,)
    # A parent chart may give ours another name.
    aliases = [name for name, section in top.items() if _has_settings(_mapping(section).get("settings"))]
    if aliases and not _has_settings(top) and not _has_settings(top.get("settings")):
        if len(aliases) > 1:
            raise FormError(f"both {aliases[0]!s:.100} and {aliases[1]!s:.100} have settings; keep one")
        return (aliases[0],)
    return () if any(key in _CHART_VALUES or _plain(key) == "settings" for key in top) else None


def settings_in_values(document: Any, steps: Steps) -> Any:
    """What the chart would put into its ConfigMap, from the values at `steps`.

    `sources` keeps the daemon's default. The chart's lacks virtualcluster only where there are none to find.
    """
    values = document[steps[0]] if steps else document
    if not isinstance(values, dict | None):
        raise FormError(f"{steps[0]}: must be a mapping of keys to values", steps)
    for key in (values := values or {}):
        if key not in _CHART_VALUES:
            raise FormError(_why_not_a_value(str(key), values), (*steps, key))
    if not isinstance(given := values.get("settings"), dict | None):
        return given
    given = {
        key: value for key, value in (given or {}).items() if _plain(key) != "mode" or _plain(value or "")
    }
    return given if "mode" in map(_plain, given) else {**given, "mode": "warn"}


def _why_not_a_value(key: str, values: dict[Any, Any]) -> str:
    """Helm refuses such a key too. To pass over it would check the defaults in place of what was written."""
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
