"""What a copy is made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from syncer.rules import objects
from syncer.rules.kinds import Kind
from syncer.rules.objects import COPIED_KEYS, DEFAULT_CHOICE, FINGERPRINT, MANAGED, PUBLIC, REVISION, Json
from syncer.rules.tracking import TRACKING_KEYS

SECTIONS = ("labels", "annotations")
MARKS = frozenset({MANAGED, FINGERPRINT, REVISION, DEFAULT_CHOICE, *COPIED_KEYS.values()})

Change = tuple[str, str]  # a section ("spec", "labels", "annotations" or "default") and a key in it


@dataclass(frozen=True)
class Published:
    """A published object, with the parts of its copy built once for all tenants."""

    source: Json
    spec: Json
    metadata: Mapping[str, Mapping[str, str]]  # by section, marks included
    fingerprint: str = ""
    revision: str = ""
    is_default: bool = False

    @property
    def name(self) -> str:
        return str(self.source["metadata"]["name"])


def asks_to_be_published(kind: Kind, obj: Json) -> bool:
    return (
        objects.labels(obj).get(PUBLIC) == "true"
        and not objects.is_reflected(obj)
        and not objects.is_deleting(obj)
        and not kind.is_reserved(obj["metadata"]["name"])
    )


def portable(kind: Kind, source: Json, section: str, drop: Sequence[str] = ()) -> dict[str, str]:
    """The labels or annotations that mean the same on another object."""
    return {
        key: value
        for key, value in (source["metadata"].get(section) or {}).items()
        if key not in MARKS
        and key not in kind.default_annotations
        and not any(fnmatchcase(key, pattern) for pattern in (*TRACKING_KEYS, *drop))
    }


def key_lists(copied: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    return {COPIED_KEYS[section]: ",".join(sorted(keys)) for section, keys in copied.items() if keys}


def publish(kind: Kind, source: Json, drop: Sequence[str] = ()) -> Published | None:
    if not asks_to_be_published(kind, source) or kind.why_unpublishable(source):
        return None
    spec, fingerprint = kind.spec(source), kind.fingerprint(source)
    copied = {section: portable(kind, source, section, (*drop, PUBLIC)) for section in SECTIONS}
    revision = objects.digest([spec, copied])
    marks = key_lists(copied)
    metadata = {
        "labels": {**copied["labels"], MANAGED: "true"},
        "annotations": {**copied["annotations"], **marks, FINGERPRINT: fingerprint, REVISION: revision},
    }
    return Published(source, spec, metadata, fingerprint, revision, kind.is_default(source))


def build(kind: Kind, wanted: Published, found: Json | None, extra_labels: Mapping[str, str | None]) -> Json:
    """The copy, on top of what the tenant has added to `found`. Whether it is the default stays as found."""
    base: Json = found or {"metadata": {"name": wanted.name}}
    marks = objects.annotations(base)
    # The Go syncer copied the public label and the tracking keys, and left no list of them.
    inherited = FINGERPRINT not in marks and PUBLIC in objects.labels(base)
    metadata = dict(base["metadata"])
    for section in SECTIONS:
        ours = {*marks.get(COPIED_KEYS[section], "").split(","), *COPIED_KEYS.values()}
        present = metadata.get(section) or {}
        if inherited:
            in_super = wanted.source["metadata"].get(section) or {}
            ours |= {PUBLIC} | {key for key in present if in_super.get(key) == present[key]}
        ours -= set(kind.default_annotations)
        metadata[section] = {key: value for key, value in present.items() if key not in ours}
        metadata[section] |= wanted.metadata[section]
    for key, value in extra_labels.items():
        if value is None:
            metadata["labels"].pop(key, None)
        else:
            metadata["labels"][key] = value
    copy = {"metadata": metadata, **wanted.spec}
    if kind.default_field in base:
        copy[str(kind.default_field)] = base[str(kind.default_field)]
    return copy


def with_default(kind: Kind, obj: Json, is_default: bool, choice: str | None, source: Json | None) -> Json:
    marks = {key: value for key, value in objects.annotations(obj).items() if key != DEFAULT_CHOICE}
    if choice:
        marks[DEFAULT_CHOICE] = choice
    result = {**obj, "metadata": {**obj["metadata"], "annotations": marks}}
    if kind.is_default(obj) == is_default and "uid" in obj["metadata"]:
        return result
    if kind.default_field:
        return {**result, kind.default_field: is_default}
    in_super = objects.annotations(source) if source else {}
    for key in kind.default_annotations:
        marks.pop(key, None)
        if key in in_super and (is_default or in_super[key] != "true"):
            marks[key] = in_super[key]
    if is_default and not kind.is_default(result):
        marks[kind.default_annotations[0]] = "true"
    return result


def for_create(obj: Json) -> Json:
    """The object without what a server gave it, fit to be created."""
    metadata = {key: obj["metadata"][key] for key in ("name", *SECTIONS) if obj["metadata"].get(key)}
    return {**{key: value for key, value in obj.items() if key != "status"}, "metadata": metadata}


def changes(kind: Kind, before: Json, after: Json) -> list[Change]:
    found = [("default", "")] if kind.is_default(before) != kind.is_default(after) else []
    for section in ("spec", *SECTIONS):
        old, new = (
            {**kind.implied, **kind.spec(obj)} if section == "spec" else obj["metadata"].get(section) or {}
            for obj in (before, after)
        )
        if old != new:
            keys = sorted((old.keys() | new.keys()) - set(kind.default_annotations))
            found += [(section, key) for key in keys if old.get(key) != new.get(key)]
    return found
