"""Checks a shared CRD's upgrade against the tenant's custom resources, and clears the way for it."""

from collections.abc import Sequence

from syncer.kube.client import DRY_RUN, Client, Json, path_to
from syncer.kube.errors import ApiError, OverLimit, parsing
from syncer.kube.listing import Collection, read_all
from syncer.rules import crds, objects

MAX_OBJECTS = 10_000  # a held upgrade reads them again at every check
_LARGEST_CHECKED = 256 * 1024  # walking a larger object would block the event loop
_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_TYPE = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}


class _ObjectAtRisk(Exception):
    """Ends a list early. The text says what the object could lose."""


async def why_hold(client: Client, installed: Json, upgrade: Json) -> str | None:
    """Why the upgrade must wait, as a clause, or None if no object could lose data. It only reads."""
    by_version: dict[str | None, list[crds.Risk]] = {}
    with parsing():
        for risk in crds.risks(installed, upgrade):
            by_version.setdefault(risk.version, []).append(risk)
    for version, risks in by_version.items():
        if version is None:
            return f"{risks[0].summary}, no version is served in which to check the objects"
        if reason := await _check_objects(client, upgrade, version, risks):
            return reason
    return None


async def _check_objects(client: Client, crd: Json, version: str, risks: Sequence[crds.Risk]) -> str | None:
    def check(obj: Json) -> None:
        if objects.as_text(obj, _LARGEST_CHECKED) is None:
            raise _ObjectAtRisk(f"{risks[0].summary}, an object is past the 256 KiB that can be checked")
        with parsing():  # the tenant wrote the schema too
            loss = next(filter(None, (risk.loss(obj) for risk in risks)), None)
        if loss:
            raise _ObjectAtRisk(loss)

    name, spec = crd["metadata"]["name"], crd["spec"]
    path = path_to(path_to(f"/apis/{spec['group']}", version), spec["names"]["plural"])
    collection = Collection("objects", (path,), limit=MAX_OBJECTS, is_bulky=True)
    try:
        await read_all(client, collection, path, check)
    except _ObjectAtRisk as loss:
        return str(loss)
    except (ApiError, OverLimit) as error:
        if isinstance(error, ApiError) and error.status == 403 and error.is_unauthorized:
            return f"{risks[0].summary}, class-syncer has no permission to list {name}"
        return f"{risks[0].summary}, {name} could not be listed ({error})"
    return None


async def prepare(client: Client, installed: Json, upgrade: Json) -> bool:
    """Make the next write that the upgrade needs first, if any. Call it only when nothing holds the upgrade.

    After True, read the CRD again and start over, `why_hold` included. A stored version is retired in two
    writes: new objects go to another version, and then it leaves `status.storedVersions`. The check
    between the two finds an object that was created just before the first, which would become unreadable.
    """
    with parsing():
        if not crds.removed_stored_versions(installed, upgrade):
            return False
        current = {**installed, **_TYPE}  # its resourceVersion is the precondition of either write
        status = path_to(_CRDS, current["metadata"]["name"]) + "/status"
        moved = crds.with_storage_moved(current, upgrade)
        trimmed = crds.with_stored_versions_trimmed(current, upgrade)
    if moved:
        await client.request("update", status, DRY_RUN, current)  # do not begin what RBAC would stop halfway
        await client.update(_CRDS, moved)
    else:
        await client.request("update", status, body=trimmed)
    return True
