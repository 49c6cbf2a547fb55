"""What is special about CustomResourceDefinitions: a careless change destroys the tenant's objects."""

from syncer.rules.objects import Json, dig

_KEEPS_UNKNOWN = "x-kubernetes-preserve-unknown-fields"


def why_unpublishable(crd: Json) -> str | None:
    if dig(crd, "spec.conversion.strategy") == "Webhook":
        return "it needs a conversion webhook, which tenants cannot reach"
    return None


def data_at_risk(installed: Json, upgrade: Json) -> str | None:
    """What the upgrade would take from objects that exist, if anything."""
    coming = {version["name"]: version for version in upgrade["spec"]["versions"]}
    for version in installed["spec"]["versions"]:
        name = version["name"]
        if version.get("served") and not coming.get(name, {}).get("served"):
            return f"it stops serving version {name}"
        if name in coming:
            before, after = (dig(each, "schema.openAPIV3Schema") or {} for each in (version, coming[name]))
            if lost := _lost_field(before, after, ""):
                return f"it drops {lost} from version {name}"
    return None


def _lost_field(before: Json, after: Json, path: str) -> str | None:
    if before.get(_KEEPS_UNKNOWN) and not after.get(_KEEPS_UNKNOWN):
        return f"the unlisted fields of {path or 'the object'}"
    properties = after.get("properties") or {}
    children = [
        (schema, properties.get(name), f"{path}.{name}")
        for name, schema in (before.get("properties") or {}).items()
    ]
    for key, step in (("items", "[]"), ("additionalProperties", ".*")):
        if before.get(key):
            children.append((before[key], after.get(key), path + step))
    for old, new, place in children:
        if new is None or new is False:
            return place
        if lost := _lost_field(
            old if isinstance(old, dict) else {}, new if isinstance(new, dict) else {}, place
        ):
            return lost
    return None
