"""Which twins super should have."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from syncer.rules import copies, objects
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.objects import ALIAS, ALIAS_OF, ALIASES, Json
from syncer.settings import OBJECT_NAME

_NAME = re.compile(OBJECT_NAME)


class Twins(NamedTuple):
    wanted: dict[str, Json]
    refused: list[tuple[str, str, str]]  # the source, the alias, and why


def is_twin(obj: Json) -> bool:
    return objects.labels(obj).get(ALIAS) == "true"


def source_of(twin: Json) -> str:
    return objects.annotations(twin).get(ALIAS_OF, "")


def twins_for(classes: Mapping[str, Json]) -> Twins:
    requests = []
    for name, source in classes.items():
        asked = objects.annotations(source).get(ALIASES)
        if asked and copies.asks_to_be_published(STORAGE_CLASS, source) and not is_twin(source):
            for alias in set(re.findall(r"[^,\s]+", asked)):
                # Whoever has an alias keeps it. Among newcomers, the oldest class wins.
                newcomer = alias not in classes or source_of(classes[alias]) != name
                requests.append((newcomer, source["metadata"].get("creationTimestamp", ""), name, alias))
    twins = Twins({}, [])
    for *_, name, alias in sorted(requests):
        if not _NAME.fullmatch(alias):
            twins.refused.append(
                (name, alias, "a class name has only lower-case letters, digits, '-' and '.'")
            )
        elif alias in classes and not is_twin(classes[alias]):
            twins.refused.append((name, alias, "a class of that name exists"))
        elif alias in twins.wanted:
            twins.refused.append((name, alias, f"it is an alias of {source_of(twins.wanted[alias])}"))
        else:
            twins.wanted[alias] = _twin(classes[name], alias, classes.get(alias))
    return twins


def _twin(source: Json, alias: str, found: Json | None) -> Json:
    """On top of what others have added to `found`, so that a controller that labels classes is not fought."""
    copied = {part: copies.portable(STORAGE_CLASS, source, part, [ALIASES]) for part in copies.SECTIONS}
    metadata = {
        "labels": {**copied["labels"], ALIAS: "true"},
        "annotations": {
            **copied["annotations"],
            **copies.key_lists(copied),
            ALIAS_OF: source["metadata"]["name"],
        },
    }
    wanted = copies.Published({"metadata": {"name": alias}}, STORAGE_CLASS.spec(source), metadata)
    return copies.with_default(
        STORAGE_CLASS, copies.build(STORAGE_CLASS, wanted, found, {}), False, None, None
    )


def pending(classes: Mapping[str, Json], wanted: Mapping[str, Json]) -> dict[str, Json | None]:
    """The twins to write, and with None those to unpublish."""
    ended = {
        name: None for name in unwanted(classes, wanted) if objects.PUBLIC in objects.labels(classes[name])
    }
    return ended | {
        name: twin
        for name, twin in wanted.items()
        if name not in classes or copies.changes(STORAGE_CLASS, classes[name], twin)
    }


def unwanted(classes: Mapping[str, Json], wanted: Mapping[str, Json]) -> list[str]:
    """Such a twin loses its public label first, and goes after its copies: a resize in super needs it."""
    return [name for name, obj in classes.items() if is_twin(obj) and name not in wanted]


def unpublished(twin: Json) -> Json:
    labels = {key: value for key, value in objects.labels(twin).items() if key != objects.PUBLIC}
    return {**twin, "metadata": {**twin["metadata"], "labels": labels}}
