"""Reading the settings, with errors that name the file, the line and the key."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from syncer import yamltext
from syncer.settings import forms
from syncer.settings.fields import UnknownWord
from syncer.settings.model import Settings
from syncer.yamltext import Steps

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


class SettingsFile(NamedTuple):
    """A file as it was when it was read."""

    path: Path
    content: bytes
    settings: Settings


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
        if any(map(forms.is_manifest, documents)):
            content, origin = _from_config_map(content, origin, documents)
            documents = yamltext.load_all(content)
        if (document := yamltext.only(documents)) is None:
            # Probably a failed template or a truncated file. The defaults would remove tenants' classes.
            raise SettingsError(f"{origin}: it is empty; {{}} asks for the defaults")
        within: Steps = ()
        if (values := forms.find_values(document)) is not None:
            document = forms.settings_in_values(yamltext.load_values(content), values)
            within = (*values, "settings")
        return Settings.model_validate(document, context={"kind": kinds, "source": sources})
    except yamltext.BadYaml as error:
        raise SettingsError(f"{origin}: {error}") from None
    except forms.FormError as error:
        problem, steps = str(error), error.steps
    except ValidationError as error:
        problem, steps = _first_problem(error, within)
    line = f" (line {yamltext.locate(content, (0, *steps))[0]})" if steps else ""
    raise SettingsError(f"{origin}: {problem}{line}")


def _from_config_map(content: bytes, origin: str, documents: list[object]) -> tuple[bytes, str]:
    """The settings' own text and origin."""
    steps, text = forms.find_config_map(documents)
    line, is_block = yamltext.locate(content, steps)
    if is_block:  # blank lines in front give each line the number that it has in the file
        return ("\n" * line + text).encode(), origin
    return text.encode(), f"{origin}: within the quoted {forms.KEY} on line {line}"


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


def load(path: Path, kinds: Collection[str], sources: Collection[str]) -> SettingsFile:
    content = read(path)
    return SettingsFile(path, content, parse(content, str(path), kinds, sources))
