"""Whether a shared CustomResourceDefinition can be upgraded without losing a tenant's data.

An apiserver prunes the fields that a schema lacks. Tenants write schemas and objects of any depth, so each
walk of them is a loop, and visits a node once.
"""

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from syncer.rules.objects import Json, dig

_PRESERVES = "x-kubernetes-preserve-unknown-fields"
_EMBEDDED = "x-kubernetes-embedded-resource"
_RESOURCE_FIELDS = ("apiVersion", "kind", "metadata")  # kept in a resource, whatever its schema says
_ANYTHING: Json = {_PRESERVES: True}


class SchemaChange(NamedTuple):
    before: Json
    after: Json
    wording: tuple[str, str]  # the text before and after a lost field's name; `field.join` puts it between


class Risk(NamedTuple):
    """One way in which an upgrade could take data from objects."""

    summary: str  # what the two definitions alone tell
    version: str | None  # the version in which to read the objects; None if none is served
    change: SchemaChange | None = None  # without one, every object is at risk
    remark: str = ""  # why every object is, where the summary does not say

    def loss(self, obj: Json) -> str | None:
        """What this object could lose, as a clause."""
        if self.change is None:
            return self.summary + self.remark
        field = _pruned_field(obj, self.change.before, self.change.after)
        return field and field.join(self.change.wording)


def why_unpublishable(crd: Json) -> str | None:
    return "it needs a conversion webhook, which tenants cannot reach" if _has_webhook(crd) else None


def data_at_risk(installed: Json, upgrade: Json) -> str | None:
    """What the upgrade could take from objects, judged by the two definitions alone."""
    return next((risk.summary for risk in risks(installed, upgrade)), None)


def risks(installed: Json, upgrade: Json) -> Iterator[Risk]:
    """The upgrade is safe if no object has a loss under any of these."""
    served, will_serve = _served(installed), _served(upgrade)
    any_version = next(iter(served), None)  # each lists all the objects
    for name in removed_stored_versions(installed, upgrade):
        # The API does not tell in which version an object is stored, and one in a removed version is lost.
        summary = f"it {'stops serving' if name in served else 'removes'} version {name}"
        yield Risk(summary, any_version, remark=", in which objects may be stored")

    # Without a webhook, conversion only prunes. So objects must fit the version that stores them from now
    # on, and the versions through which clients will read them and write them back.
    storage = _storage_version(upgrade)
    successors = ({} if storage["name"] in will_serve else will_serve) | {storage["name"]: storage}
    for name in (name for name in served if name not in will_serve):
        summary = f"it stops serving version {name}"
        if not will_serve:
            yield Risk(summary, name)
        for successor, version in successors.items():
            schemas = _schema_of(installed, served[name]), _schema_of(upgrade, version)
            yield Risk(summary, name, SchemaChange(*schemas, (f"{summary}, version {successor} lacks ", "")))

    for name, change in _schema_changes(installed, upgrade):
        if field := _dropped_field(change.before, change.after):
            summary = field.join(change.wording)
            if name in served:
                yield Risk(summary, name, change)
            else:
                yield Risk(summary, any_version, remark=f", version {name} is stored but cannot be read")

    if _has_webhook(installed) and not _has_webhook(upgrade):
        yield Risk("it removes the conversion webhook", any_version)


def _schema_changes(installed: Json, upgrade: Json) -> Iterator[tuple[str, SchemaChange]]:
    """Each installed version that stays in use, with a schema that its objects will have to fit."""
    coming, stored = _versions(upgrade), set(_stored_versions(installed))
    for name, version in _versions(installed).items():
        if name in coming and (name in stored or (version.get("served") and coming[name].get("served"))):
            schemas = _schema_of(installed, version), _schema_of(upgrade, coming[name])
            yield name, SchemaChange(*schemas, ("it drops ", f" from version {name}"))
    old, new = _storage_version(installed), _storage_version(upgrade)
    if old["name"] != new["name"]:
        schemas = _schema_of(installed, old), _schema_of(upgrade, new)
        wording = f"it stores objects as version {new['name']}, which lacks ", ""
        yield old["name"], SchemaChange(*schemas, wording)


def removed_stored_versions(installed: Json, upgrade: Json) -> list[str]:
    """The apiserver refuses the upgrade while `status.storedVersions` has one of these."""
    coming = _versions(upgrade)
    return [name for name in _stored_versions(installed) if name not in coming]


def with_storage_moved(installed: Json, upgrade: Json) -> Json | None:
    """The installed CRD with the upgrade's storage version. None if the upgrade keeps the present one."""
    if _storage_version(installed)["name"] in _versions(upgrade):
        return None
    storage, versions = _storage_version(upgrade), _versions(installed)
    versions.setdefault(storage["name"], storage)
    moved = [{**version, "storage": name == storage["name"]} for name, version in versions.items()]
    return {**installed, "spec": {**installed["spec"], "versions": moved}}


def with_stored_versions_trimmed(installed: Json, upgrade: Json) -> Json:
    coming = _versions(upgrade)
    kept = [name for name in _stored_versions(installed) if name in coming]
    return {**installed, "status": {**installed["status"], "storedVersions": kept}}


def _has_webhook(crd: Json) -> bool:
    return bool(dig(crd, "spec.conversion.strategy") == "Webhook")


def _versions(crd: Json) -> dict[str, Json]:
    return {version["name"]: version for version in crd["spec"]["versions"]}


def _served(crd: Json) -> dict[str, Json]:
    return {name: version for name, version in _versions(crd).items() if version.get("served")}


def _storage_version(crd: Json) -> Json:
    versions: list[Json] = crd["spec"]["versions"]
    return max(versions, key=lambda version: bool(version.get("storage")))


def _stored_versions(crd: Json) -> list[str]:
    """The storage version counts even if the status omits it: the status subresource accepts any list."""
    return list(dict.fromkeys([*(dig(crd, "status.storedVersions") or ()), _storage_version(crd)["name"]]))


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


def _schema_of(crd: Json, version: Json) -> Json:
    if crd["spec"].get("preserveUnknownFields"):  # from apiextensions.k8s.io/v1beta1: nothing is pruned
        return _ANYTHING
    return {**(dig(version, "schema.openAPIV3Schema") or {}), _EMBEDDED: True}


def _dropped_field(before: Json, after: Json) -> str | None:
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


def _pruned_field(obj: Json, before: Json, after: Json) -> str | None:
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
