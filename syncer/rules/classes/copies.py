"""Builds a tenant's copy of a published object, and compares two objects.

"Marks" are the labels and annotations that class-syncer itself sets on a copy.
"""

import contextlib
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from syncer import jsontext
from syncer.moments import parse_moment
from syncer.rules import objects
from syncer.rules.classes import passwords
from syncer.rules.classes.tracking import is_tracking
from syncer.rules.kinds import Kind
from syncer.rules.objects import COPIED_KEYS, DEFAULT_CHOICE, FINGERPRINT, MANAGED, PUBLIC, REVISION, Json

SECTIONS = ("labels", "annotations")
MARKS = frozenset({MANAGED, FINGERPRINT, REVISION, DEFAULT_CHOICE, objects.RETIRING, *COPIED_KEYS.values()})
# Never copied. SUCCESSOR is among them because it may name a class that the tenant is not offered.
_STAY_IN_SUPER = (PUBLIC, objects.SUCCESSOR, objects.ALLOW_SECRETS, objects.ALIAS_FINGERPRINT)
MAX_METADATA_KEYS = 10_000
_MAX_ANNOTATION_BYTES = 256 * 1024
_MAX_COPY_BYTES = 3 * 2**20
# A copy must be readable in the tenant, with the tenant's labels and the managedFields for all of them.
_MAX_COPY_KEYS = jsontext.MAX_KEYS - 5 * MAX_METADATA_KEYS

Change = tuple[str, str]  # a section ("spec", "labels", "annotations" or "default") and a key in it
DEFAULT_FLAG: Change = ("default", "")


@dataclass(frozen=True)
class Published:
    """A published object, with the parts of its copy built once for all tenants."""

    source: Json
    spec: Json
    metadata: Mapping[str, Mapping[str, str]]  # by section, marks included
    fingerprint: str = ""
    revision: str = ""
    is_default: bool = False
    retire_on: float | None = None

    def is_retired(self, now: float) -> bool:
        return self.retire_on is not None and self.retire_on <= now

    @property
    def name(self) -> str:
        return str(self.source["metadata"]["name"])


def asks_to_be_published(kind: Kind, obj: Json) -> bool:
    return (
        objects.labels(obj).get(PUBLIC) == "true"
        and not objects.is_deleting(obj)
        and not kind.is_reserved(obj["metadata"]["name"])
    )


def portable(kind: Kind, source: Json, section: str, drop: Sequence[str] = ()) -> dict[str, str]:
    """The labels or annotations to copy: all but our marks, the default flag, tracking keys and `drop`."""
    return {
        key: value
        for key, value in (source["metadata"].get(section) or {}).items()
        if key not in MARKS
        and key not in kind.default_annotations
        and not is_tracking(key, value)
        and not any(fnmatchcase(key, pattern) for pattern in drop)
    }


def without_default_marks(obj: Json, but: Container[str] = ()) -> Json:
    """Drops every key that looks like a default flag: tools such as KubeVirt have their own."""

    def is_mark(section: str, key: str, value: str) -> bool:
        name = re.sub("[^a-z]", "", key.rpartition("/")[2].lower())
        # Policies select by labels, so a label such as offered-by-default stays.
        says_so = section == "annotations" and "default" in name and value.lower() in ("true", "yes")
        return key not in MARKS and key not in but and (says_so or name.startswith("isdefault"))

    kept = {
        section: {
            key: value
            for key, value in (obj["metadata"].get(section) or {}).items()
            if not is_mark(section, key, value)
        }
        for section in SECTIONS
    }
    return {**obj, "metadata": obj["metadata"] | kept}


def key_lists(copied: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """The annotations that `copied_keys` reads."""
    return {COPIED_KEYS[section]: ",".join(sorted(keys)) for section, keys in copied.items() if keys}


def copied_keys(obj: Json, section: str) -> list[str]:
    """The labels or annotations of this copy that came from super."""
    return objects.annotations(obj).get(COPIED_KEYS[section], "").split(",")


def publish(kind: Kind, source: Json, drop: Sequence[str] = ()) -> Published | None:
    if not asks_to_be_published(kind, source) or kind.why_unpublishable(source):
        return None
    copied = {section: portable(kind, source, section, (*drop, *_STAY_IN_SUPER)) for section in SECTIONS}
    return _assemble(kind, source, copied)


def for_sync_to_super(kind: Kind, item: Published) -> Published:
    """Without other tools' default flags, which a platform that syncs copies into super would leave on."""
    source = without_default_marks(item.source, but=kind.default_annotations[:1])
    copied = {
        section: {key: value for key, value in portable(kind, source, section).items() if key in kept}
        for section, kept in item.metadata.items()
    }
    return _assemble(kind, source, copied)


def with_spec(kind: Kind, item: Published, spec: Json) -> Published:
    """The same name, labels and annotations, with other fields."""
    copied = {
        section: {key: value for key, value in kept.items() if key not in MARKS}
        for section, kept in item.metadata.items()
    }
    return _assemble(kind, {"metadata": item.source["metadata"], **spec}, copied)


def _assemble(kind: Kind, source: Json, copied: Mapping[str, Mapping[str, str]]) -> Published:
    spec, fingerprint = kind.spec(source), kind.fingerprint(source)
    revision = objects.digest([spec, copied])
    marks = {**key_lists(copied), FINGERPRINT: fingerprint, REVISION: revision}
    metadata = {
        "labels": {**copied["labels"], MANAGED: "true"},
        "annotations": {**copied["annotations"], **marks},
    }
    retire_on = None
    if kind.is_storage_class:
        with contextlib.suppress(ValueError):  # rules/slips tells the operator
            retire_on = parse_moment(objects.annotations(source).get(objects.RETIRE_ON, ""))
    return Published(source, spec, metadata, fingerprint, revision, kind.is_default(source), retire_on)


def build(kind: Kind, wanted: Published, found: Json | None, extra_labels: Mapping[str, str | None]) -> Json:
    """The copy, on top of what the tenant has added to `found`. Whether it is the default stays as found."""
    base: Json = found or {"metadata": {"name": wanted.name}}
    # VirtualCluster's syncer copies the public label and tracking keys, and keeps no list of them.
    inherited = FINGERPRINT not in objects.annotations(base) and PUBLIC in objects.labels(base)
    metadata = dict(base["metadata"])
    for section in SECTIONS:
        ours = {*copied_keys(base, section), *COPIED_KEYS.values(), objects.RETIRING}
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


def with_default(
    kind: Kind, obj: Json, is_default: bool, choice: str | None = None, source: Json | None = None
) -> Json:
    """Sets the default flag, in the annotations that `source` uses in super, and DEFAULT_CHOICE."""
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
    if is_default and kind.default_annotations and not kind.is_default(result):
        marks[kind.default_annotations[0]] = "true"
    return result


def for_create(obj: Json) -> Json:
    """The object without its status and the metadata that an apiserver sets."""
    metadata = {key: obj["metadata"][key] for key in ("name", *SECTIONS) if obj["metadata"].get(key)}
    return {**{key: value for key, value in obj.items() if key != "status"}, "metadata": metadata}


def changes(kind: Kind, before: Json, after: Json) -> list[Change]:
    moves_default = kind.is_default(before) != kind.is_default(after)
    found, covered = ([DEFAULT_FLAG], kind.default_annotations) if moves_default else ([], ())
    for section in ("spec", *SECTIONS):
        old, new = values(kind, before, section), values(kind, after, section)
        if old != new:
            keys = (key for key in old.keys() | new.keys() if old.get(key) != new.get(key))
            found += [(section, key) for key in sorted(keys) if key not in covered]
    return found


def values(kind: Kind, obj: Json, section: str) -> Json:
    return {**kind.implied, **kind.spec(obj)} if section == "spec" else obj["metadata"].get(section) or {}


def content_digest(kind: Kind, obj: Json) -> str:
    """Equal for an object as it was sent and as it was stored, unless the server changed it."""
    return objects.digest([kind.is_default(obj), *(values(kind, obj, part) for part in ("spec", *SECTIONS))])


def why_uncopyable(kind: Kind, wanted: Published) -> str | None:
    """Why this copy must not be written. Earlier copies then stay as they are."""
    copy = build(kind, wanted, None, {})
    if why := _why_too_large(with_default(kind, copy, True, "x" * 253, wanted.source)):
        return why
    is_allowed = objects.annotations(wanted.source).get(objects.ALLOW_SECRETS) == "true"
    if not is_allowed and (places := passwords.suspects(copy)):
        return (
            f"it seems to hold a password, which tenants could read ({', '.join(places)}). Move that to "
            f'a Secret or, if tenants may read it, set the annotation {objects.ALLOW_SECRETS}: "true"'
        )
    return None


def _why_too_large(largest: Json) -> str | None:
    """`largest` is a copy with every mark that it can get."""
    size = sum(len(key) + len(value.encode()) for key, value in objects.annotations(largest).items())
    if size > _MAX_ANNOTATION_BYTES:
        return (
            "with class-syncer's own, the annotations of a copy would pass Kubernetes' limit of 256 KiB; "
            "shorten them, or name the large ones in dropMetadata"
        )
    if has_too_many_keys(largest):
        return f"it has more labels and annotations than the limit of {MAX_METADATA_KEYS:,}"
    if (text := objects.as_text(largest, _MAX_COPY_BYTES)) is None:
        return "a copy would be larger than the 3 MiB that an apiserver accepts"
    if why := jsontext.why_too_complex(text, _MAX_COPY_KEYS):
        return f"a copy would have {why}"
    return None


def has_too_many_keys(obj: Json) -> bool:
    """Comparing such an object would block the event loop."""
    return len(objects.labels(obj)) + len(objects.annotations(obj)) > MAX_METADATA_KEYS
