"""Near misses of the labels and annotations that we read. They are pointed out, and never obeyed."""

import functools
from collections.abc import Container, Iterator
from typing import NamedTuple

from syncer.rules import objects
from syncer.rules.classes.copies import MARKS, SECTIONS
from syncer.rules.kinds import KINDS, STORAGE_CLASS
from syncer.rules.objects import ALIAS, ALIASES, ALLOW_SECRETS, PUBLIC, RETIRE_ON, SUCCESSOR, Json
from syncer.rules.slips.model import Reason, Slip
from syncer.rules.text import plain, quoted
from syncer.spelling import closest, is_within, normalized

SECRET, TENANT_LABEL = "Secret", "class-syncer/tenant"
_PRODUCT = normalized("class-syncer")
_WRITTEN_BY_US = MARKS | {objects.ALIAS_OF, objects.ALIAS_FINGERPRINT}
_OFF = ("false", "no", "off", "n", "0")


class _Mark(NamedTuple):
    """A label or annotation that we read."""

    key: str
    section: str
    without_it: str  # what happens then
    is_flag: bool = False  # its only value is "true"
    only_on: str = ""  # a kind


_TENANT = _Mark(TENANT_LABEL, "labels", "it registers no tenant", is_flag=True)
_ON_OBJECTS = (
    _Mark(PUBLIC, "labels", "it is not published", is_flag=True),
    _Mark(ALLOW_SECRETS, "annotations", "a likely password would keep it from tenants", is_flag=True),
    _Mark(ALIASES, "annotations", "it has no such alias", only_on=STORAGE_CLASS.name),
    _Mark(RETIRE_ON, "annotations", "nothing is retired", only_on=STORAGE_CLASS.name),
    _Mark(SUCCESSOR, "annotations", "tenants hear of no successor", only_on=STORAGE_CLASS.name),
)


def of_object(kind: str, name: str, obj: Json, selected_by: Container[str] = ()) -> Iterator[Slip]:
    """`selected_by` has the label keys that the settings name. Those are the operator's own."""
    for section in SECTIONS:
        for key, value in _section(obj, section).items():
            is_twin_label = (section, key, value) == ("labels", ALIAS, "true")
            if is_twin_label or (key != PUBLIC and section == "labels" and key in selected_by):
                continue
            if found := _judge(kind, obj, section, key, value):
                yield Slip(kind, name, found[0], f"{kind} {quoted(name)} {found[1]}")


def relevant_part(kind: str, obj: Json) -> Json | None:
    """All that `of_object` needs of an object, or None if it has no key like ours."""
    kept = {
        section: {
            key: plain(value)
            for key, value in _section(obj, section).items()
            if _meant(kind, key) or (kind != SECRET and _has_our_prefix(key))
        }
        for section in SECTIONS
    }
    return {"metadata": {"uid": obj["metadata"]["uid"], **kept}} if any(kept.values()) else None


def _judge(kind: str, obj: Json, section: str, key: str, value: str) -> tuple[Reason, str] | None:
    has = f"has the {section[:-1]} {plain(key)}"
    if key in _WRITTEN_BY_US:
        return None
    if (mark := _meant(kind, key)) is None:
        if kind == SECRET or not _has_our_prefix(key):
            return None
        known = ", ".join(each.key for each in _ON_OBJECTS if each.key != PUBLIC)
        return Reason.MISTYPED_KEY, f"{has}, which has no effect. The annotations that count are {known}."
    if mark.only_on not in ("", kind):
        return Reason.MISTYPED_KEY, f"{has}, which has no effect: only a {mark.only_on} can have {mark.key}."
    if _is_harmless(kind, mark, obj, value):
        return None
    proper = _section(obj, mark.section).get(mark.key)
    if (section, key) == (mark.section, mark.key):
        if not mark.is_flag or value == "true":
            return None
        remedy = 'Only "true" counts: set it to that, or take it off.'
        return Reason.INVALID_VALUE, f"{has} with the value {quoted(value)}, so {mark.without_it}. {remedy}"
    if proper is not None and (mark.is_flag or proper == value):  # the right key is there too, and decides
        return None
    meant = f"the {mark.section[:-1]} {mark.key}{'=true' * mark.is_flag}"
    return Reason.MISTYPED_KEY, f"{has}, which is not read, so {mark.without_it}. Did you mean {meant}?"


def _is_harmless(kind: str, mark: _Mark, obj: Json, value: str) -> bool:
    """A flag that is meant to be off is off, however it is spelt."""
    word = value.strip().lower()
    if mark is _TENANT or mark in _ON_OBJECTS:
        return mark.is_flag and word in _OFF
    # The default annotation is Kubernetes' own. It concerns us only on what is published.
    return word in ("", *_OFF) or objects.labels(obj).get(PUBLIC) != "true" or KINDS[kind].is_default(obj)


@functools.lru_cache(maxsize=4096)
def _meant(kind: str, key: str) -> _Mark | None:
    """The mark that this key is, or was probably meant to be."""
    if kind == SECRET:
        is_ours = _has_our_prefix(key) and key.endswith("/tenant")
        return _TENANT if is_ours or is_within(2, normalized(key), normalized(TENANT_LABEL)) else None
    defaults = [
        _Mark(each, "annotations", "it is not the default", is_flag=True)
        for each in KINDS[kind].default_annotations
    ]
    marks = (*_ON_OBJECTS, *defaults)
    for edits in range(3):
        for mark in marks:
            if is_within(edits, _comparable(key), _comparable(mark.key)):
                return mark
    prefix, _, name = key.lower().rpartition("/")
    by_name = {normalized(mark.key.partition("/")[2]): mark for mark in reversed(marks)}
    if _has_our_prefix(key):
        return by_name.get(closest(normalized(name), by_name) or "")
    if not prefix or normalized(name) == "superpublic":
        return by_name.get(normalized(name))
    return by_name["superpublic"] if key == PUBLIC.replace("super.", "") else None


def _comparable(key: str) -> str:
    return normalized(key.replace(".k8s.io/", ".kubernetes.io/"))


def _has_our_prefix(key: str) -> bool:
    prefix = normalized(key.rpartition("/")[0])
    return prefix.startswith(_PRODUCT) or is_within(1, prefix, _PRODUCT)


def _section(obj: Json, section: str) -> dict[str, str]:
    return obj["metadata"].get(section) or {}
