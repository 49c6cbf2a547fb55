"""Which twins super should have. A twin is a class in super that repeats another under one of its aliases."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from syncer.rules import objects
from syncer.rules.classes import copies
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.objects import ALIAS, ALIAS_FINGERPRINT, ALIAS_OF, ALIASES, Json
from syncer.settings import OBJECT_NAME

_NAME = re.compile(OBJECT_NAME)
_CONJUNCTIONS = ("and", "or")
NO_PROVISIONER = "kubernetes.io/no-provisioner"
_OUR_MANAGER = "class-syncer"  # the field manager that an apiserver derives from our User-Agent


class Twins(NamedTuple):
    wanted: dict[str, Json]
    refused: list[tuple[str, str, str]]  # the source, the alias, and why


def has_twin_label(obj: Json) -> bool:
    return objects.labels(obj).get(ALIAS) == "true"


def is_twin(obj: Json) -> bool:
    """Whether we made this class, under this name. A user's clone of a twin has the label too."""
    if not has_twin_label(obj):
        return False
    if mark := objects.annotations(obj).get(ALIAS_FINGERPRINT):
        return mark == STORAGE_CLASS.fingerprint(obj)
    # Releases before 0.2 left no fingerprint. Whoever owns an immutable field created the class.
    creators = (each for each in _managed_fields(obj) if "f:provisioner" in (each.get("fieldsV1") or {}))
    return [each.get("manager") for each in creators] == [_OUR_MANAGER]


def source_of(twin: Json) -> str:
    return objects.annotations(twin).get(ALIAS_OF, "")


def why_not_deletable(twin: Json) -> str | None:
    """Deleting a twin that others have written to would lose what they wrote."""
    if not (entries := _managed_fields(twin)):
        return "it has no managedFields, which would show whether somebody else has written to it"
    others = sorted({each.get("manager", "unknown") for each in entries} - {_OUR_MANAGER})
    return f"somebody else has written to it ({', '.join(others)})" if others else None


def _managed_fields(obj: Json) -> list[Json]:
    return obj["metadata"].get("managedFields") or []


def twins_for(classes: Mapping[str, Json]) -> Twins:
    requests = []
    for name, source in classes.items():
        asked = objects.annotations(source).get(ALIASES)
        if asked and copies.asks_to_be_published(STORAGE_CLASS, source) and not is_twin(source):
            for alias in set(re.findall(r"[^,\s]+", asked)):
                # A class that has the alias keeps it. Among newcomers, the oldest wins.
                newcomer = alias not in classes or source_of(classes[alias]) != name
                requests.append((newcomer, source["metadata"].get("creationTimestamp", ""), name, alias))
    twins = Twins({}, [])
    for *_, name, alias in sorted(requests):
        found = classes.get(alias)
        twin = _twin(classes[name], alias, found)
        if alias in twins.wanted:
            obstacle = f"it is an alias of {source_of(twins.wanted[alias])}"
        else:
            obstacle = _why_in_the_way(found, twin) if found else ""
        if why := _why_impossible(classes[name], alias) or obstacle:
            twins.refused.append((name, alias, why))
        else:
            twins.wanted[alias] = twin
    return twins


def _why_impossible(source: Json, alias: str) -> str:
    if source.get("provisioner") == NO_PROVISIONER:
        return (
            "the class has no provisioner, and its volumes bind only to claims that give its own name, "
            "so a claim on the alias would wait for good"
        )
    if _NAME.fullmatch(alias) and alias not in _CONJUNCTIONS:
        return ""
    words = re.findall(r"[-.a-z0-9]+", objects.annotations(source)[ALIASES][:300].lower().replace("_", "-"))
    meant = ", ".join(word for word in words if _NAME.fullmatch(word) and word not in _CONJUNCTIONS)
    rule = "a class name has only lower-case letters, digits, '-' and '.'"
    why = "aliases are separated by commas" if alias in _CONJUNCTIONS else rule
    return f'{why}. You probably meant "{meant}"' if meant else why


def _why_in_the_way(found: Json, twin: Json) -> str:
    """Why the class that has the name cannot become this twin."""
    is_identical = STORAGE_CLASS.fingerprint(found) == STORAGE_CLASS.fingerprint(twin)
    if not is_twin(found):
        # A twin of an earlier release that was restored from a backup shows no sign that we made it.
        is_restored = is_identical and has_twin_label(found) and source_of(found) == source_of(twin)
        return "" if is_restored else "a class of that name exists"
    if is_identical:
        return ""
    if source_of(found) != source_of(twin):  # claims on the name must not move to other storage
        return f"it waits for the twin of {source_of(found)} to go, after the last claim that names it"
    why = why_not_deletable(found)
    return f"its twin must be made again, and {why}; delete the twin yourself" if why else ""


def _twin(source: Json, alias: str, found: Json | None) -> Json:
    """Keeps what others have added to `found`, so as not to fight a controller that labels classes."""
    plain_source, spec = copies.without_default_marks(source), STORAGE_CLASS.spec(source)
    copied = {part: copies.portable(STORAGE_CLASS, plain_source, part, [ALIASES]) for part in copies.SECTIONS}
    named = {"metadata": {"name": alias}}
    metadata = {
        "labels": {**copied["labels"], ALIAS: "true"},
        "annotations": {
            **copied["annotations"],
            **copies.key_lists(copied),
            ALIAS_OF: source["metadata"]["name"],
            ALIAS_FINGERPRINT: STORAGE_CLASS.fingerprint(named | spec),
        },
    }
    wanted = copies.Published(named, spec, metadata)
    return copies.without_default_marks(copies.build(STORAGE_CLASS, wanted, found, {}))


def ended(classes: Mapping[str, Json], wanted: Mapping[str, Json]) -> list[str]:
    """The twins whose alias is no longer asked for."""
    return [name for name, obj in classes.items() if name not in wanted and is_twin(obj)]


def pending(classes: Mapping[str, Json], wanted: Mapping[str, Json]) -> dict[str, Json]:
    """The twins to write. One that has ended loses its public label, and is deleted only later."""
    unpublished = {name: copies.without_default_marks(classes[name]) for name in ended(classes, wanted)}
    for twin in unpublished.values():
        twin["metadata"]["labels"].pop(objects.PUBLIC, None)
    return {
        name: twin
        for name, twin in {**unpublished, **wanted}.items()
        if name not in classes or copies.changes(STORAGE_CLASS, classes[name], twin)
    }
