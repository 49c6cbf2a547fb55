"""Reading the settings, with errors that name the file and the key."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from syncer import yamltext
from syncer.settings.model import Settings

_EXPECTED = {
    "tuple_type": "must be a list, such as [a, b]",
    "dict_type": "must be a mapping of keys to values",
    "model_type": "must be a mapping of keys to values",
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
    """`origin` begins each error's text."""
    try:
        if (document := yamltext.load(content)) is None:
            # Probably a failed template or a truncated file. The defaults would remove tenants' classes.
            raise SettingsError(f"{origin}: it is empty; {{}} asks for the defaults")
        return Settings.model_validate(document, context={"kind": kinds, "source": sources})
    except yamltext.BadYaml as error:
        raise SettingsError(f"{origin}: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
        place = "".join(steps).lstrip(".").replace(".[key]", "")
        problem = _EXPECTED.get(first["type"]) or first["msg"].removeprefix("Value error, ")
        if first["type"] == "too_short" and place in ("sources", "kinds"):
            problem += "; leave it out for the default"
        raise SettingsError(": ".join(filter(None, (origin, place, problem)))) from None


def load(path: Path, kinds: Collection[str], sources: Collection[str]) -> SettingsFile:
    content = read(path)
    return SettingsFile(path, content, parse(content, str(path), kinds, sources))
