"""Which fields an apiserver would prune from custom resources if their schema changed.

Tenants write schemas and objects of any depth, so each walk here is a loop, and visits a node once.
"""

from collections import deque
from typing import Any, NamedTuple

from syncer.rules.objects import Json, dig

_PRESERVES = "x-kubernetes-preserve-unknown-fields"
_EMBEDDED = "x-kubernetes-embedded-resource"
_RESOURCE_FIELDS = ("apiVersion", "kind", "metadata")  # kept in a resource, whatever its schema says
_ANYTHING: Json = {_PRESERVES: True}


class _Path(NamedTuple):
    """Linked, because a string for each node would take quadratic time."""

    parent: "_Path | None" = None
    step: str = ""

    def __str__(self) -> str:
        steps, path = [], self
        while path.parent is not None:
            steps.append(path.step)
            path = path.parent
        return "".join(reversed(steps)) or "the object"


def schema_of(crd: Json, version: Json) -> Json:
    if crd["spec"].get("preserveUnknownFields"):  # from apiextensions.k8s.io/v1beta1: nothing is pruned
        return _ANYTHING
    return {**(dig(version, "schema.openAPIV3Schema") or {}), _EMBEDDED: True}


def dropped_field(before: Json, after: Json) -> str | None:
    """A field that `before` keeps and `after` may not. None means that no object can lose anything."""
    pending = deque([(before, after, _Path())])
    while pending:
        old, new, path = pending.popleft()
        if _keeps_everything(new):
            continue
        listed = _properties(old)
        for name in (*listed, *(_RESOURCE_FIELDS if old.get(_EMBEDDED) else ())):
            if (field := _field(new, name)) is None:
                return _describe(old, path, name)
            pending.append((_field(old, name) or {}, field, _Path(path, f".{name}")))
        if (old_unlisted := _unlisted(old)) is not None:
            # A field that is listed for the first time is pruned by its new schema from then on.
            newly_listed = (name for name in _properties(new) if name not in listed)
            new_unlisted = _unlisted(new)
            if new_unlisted is None or any(_field(new, name) is not _ANYTHING for name in newly_listed):
                return _describe(old, path, None)
            pending.append((old_unlisted, new_unlisted, _Path(path, ".*")))
        if "items" in old or (old.get(_PRESERVES) and "items" in new):
            pending.append((_items(old), _items(new), _Path(path, "[]")))
    return None


def pruned_field(obj: Json, before: Json, after: Json) -> str | None:
    """A field of the object that `after` prunes. `before` only names it: no key of a map is given away."""
    pending: list[tuple[Any, Json, Json, _Path]] = [(obj, before, after, _Path())]
    while pending:
        value, old, new, path = pending.pop()
        if _keeps_everything(new):
            continue
        if isinstance(value, list):
            of_items = (_items(old), _items(new), _Path(path, "[]"))
            pending += [(item, *of_items) for item in value if _has_parts(item)]
            continue
        for name, part in value.items():
            if (field := _field(new, name)) is None:
                return _describe(old, path, name)
            if _has_parts(part):
                step = f".{name}" if _lists(old, name) or _lists(new, name) else ".*"
                pending.append((part, _field(old, name) or {}, field, _Path(path, step)))
    return None


def _has_parts(value: object) -> bool:
    return isinstance(value, (dict, list)) and bool(value)


def _describe(schema: Json, path: _Path, name: str | None) -> str:
    if name is not None and _lists(schema, name):
        return str(_Path(path, f".{name}"))
    if schema.get("additionalProperties"):
        return str(_Path(path, ".*"))
    return f"the unlisted fields of {path}"


def _properties(schema: Json) -> Json:
    return schema.get("properties") or {}


def _lists(schema: Json, name: str) -> bool:
    return name in _properties(schema) or (name in _RESOURCE_FIELDS and bool(schema.get(_EMBEDDED)))


def _keeps_everything(schema: Json) -> bool:
    return bool(schema.get(_PRESERVES)) and schema.keys().isdisjoint(
        ("properties", "additionalProperties", "items")
    )


def _field(schema: Json, name: str) -> Json | None:
    """The schema that prunes the field's value, or None if the field itself is pruned."""
    if name in _RESOURCE_FIELDS and schema.get(_EMBEDDED):
        return _ANYTHING
    field: Json | None = _properties(schema).get(name)
    return _unlisted(schema) if field is None else field


def _unlisted(schema: Json) -> Json | None:
    additional = schema.get("additionalProperties")
    if isinstance(additional, dict):
        return additional
    if additional:  # `true` keeps the keys of a map, but no field of their values
        return {}
    return _ANYTHING if schema.get(_PRESERVES) else None


def _items(schema: Json) -> Json:
    items: Json = schema.get("items") or {}
    return {**items, _PRESERVES: True} if schema.get(_PRESERVES) else items  # an array passes it on
