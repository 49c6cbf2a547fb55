"""What is special about CustomResourceDefinitions: a careless change destroys the tenant's objects."""

from collections.abc import Iterator
from typing import NamedTuple

from syncer.rules.crds.pruning import dropped_field, pruned_field, schema_of
from syncer.rules.objects import Json, dig


class SchemaChange(NamedTuple):
    before: Json
    after: Json
    wording: tuple[str, str]  # what goes before and after the name of a lost field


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
        field = pruned_field(obj, self.change.before, self.change.after)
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
            schemas = schema_of(installed, served[name]), schema_of(upgrade, version)
            yield Risk(summary, name, SchemaChange(*schemas, (f"{summary}, version {successor} lacks ", "")))

    for name, change in _schema_changes(installed, upgrade):
        if field := dropped_field(change.before, change.after):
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
            schemas = schema_of(installed, version), schema_of(upgrade, coming[name])
            yield name, SchemaChange(*schemas, ("it drops ", f" from version {name}"))
    old, new = _storage_version(installed), _storage_version(upgrade)
    if old["name"] != new["name"]:
        schemas = schema_of(installed, old), schema_of(upgrade, new)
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
