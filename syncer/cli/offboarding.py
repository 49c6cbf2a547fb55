"""What `syncer uninstall` does in one tenant. It deletes no class and no saved manifest."""

from collections.abc import Container
from datetime import UTC, datetime

from syncer.cli.visits import TenantReport
from syncer.kube.client import Client, Json
from syncer.kube.errors import ApiError, parsing
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection
from syncer.rules import objects
from syncer.rules.classes import copies
from syncer.rules.kinds import KINDS, Kind
from syncer.rules.policy import Policy
from syncer.supercluster.roster import Member
from syncer.tenant import webhook
from syncer.tenant.cache import MAX_OBJECTS
from syncer.tenant.copy_requests import CopyRequests
from syncer.tenant.reporting import catalogue, record

_OUR_PREFIX = "class-syncer/"
_UNINSTALLED = "class-syncer was uninstalled from this cluster"


async def offboard(
    client: Client, member: Member, report: TenantReport, *, purge: bool, kinds: Container[str]
) -> None:
    done, forbidden = [], None
    try:
        try:
            done.append("webhook removed" if await webhook.remove(client) else "had no webhook")
        except ApiError as error:
            if error.status != 403:
                raise
            forbidden = error  # a credential with no rights to webhooks can still do the rest
        found = await client.get(record.CONFIG_MAPS, record.NAME)
        report.has_record = found is not None
        if await _remove_catalogue(client, found, member.policy):
            done.append("shared catalogue removed")
        if found and purge:
            await client.delete(record.CONFIG_MAPS, found)
            done.append("record deleted")
        elif found and await _close_summary(client, found):
            done.append("its summary says that it was uninstalled")
        if purge:
            count = await _unmark_copies(client, kinds, member.registration.about["uid"])
            done.append(f"copies unmarked: {count}")
    finally:
        report.outcome = "; ".join(done)
    if forbidden:
        raise forbidden


async def _remove_catalogue(client: Client, found: Json | None, policy: Policy | None) -> bool:
    """True if there was one. `found` is the record, which shows whether there may be."""
    with parsing():
        was_shared = found is not None and record.CATALOGUE_SHARED in objects.annotations(found)
    if not (was_shared or (policy and policy.share_catalogue)):
        return False
    try:
        return await catalogue.remove(client)
    except ApiError as error:
        if was_shared or error.status != 403:  # without the permission, none was ever shared
            raise
        return False


async def _close_summary(client: Client, found: Json) -> bool:
    """Replace the tenant's summary with a notice of the uninstall. True if this changed it."""
    with parsing():
        data = dict(found.get("data") or {})
        if data.get("summary", "").startswith(_UNINSTALLED):
            return False
    data["summary"] = (
        f"{_UNINSTALLED} on {datetime.now(UTC):%Y-%m-%d}.\n"
        "It no longer copies, refuses or removes anything here. Classes and saved manifests were left.\n"
        "Its last decisions are under the key `log` of this ConfigMap.\n"
    )
    await client.update(record.CONFIG_MAPS, {**found, "data": data})
    return True


async def _unmark_copies(client: Client, synced_kinds: Container[str], signing_key: str) -> int:
    """Remove our labels and annotations, and count the copies. It covers kinds that are no longer synced."""
    count = 0
    for kind in KINDS.values():
        try:
            count += await _unmark_kind(client, kind, signing_key)
        except ApiError as error:
            if kind.name in synced_kinds or not (error.status == 403 and error.is_unauthorized):
                raise
    return count


async def _unmark_kind(client: Client, kind: Kind, signing_key: str) -> int:
    collection = Collection(f"{kind.name} objects", kind.paths, limit=MAX_OBJECTS)
    marked = Informer(client, collection, lambda obj: _is_marked(obj) or None)
    await marked.list_once()
    if marked.error and not marked.is_absent:
        raise marked.error
    requests = CopyRequests(client, kind, marked.path, signing_key)
    for name in marked.items:
        if found := await client.get(marked.path, name):
            with parsing():
                body = _without_marks(found)
            await requests.update(body)
    return len(marked.items)


def _is_marked(obj: Json) -> bool:
    return objects.MANAGED in objects.labels(obj) or objects.FINGERPRINT in objects.annotations(obj)


def _without_marks(obj: Json) -> Json:
    """A platform's own labels stay: without them its sync might delete the class."""
    metadata = dict(obj["metadata"])
    for section in copies.SECTIONS:
        present = metadata.get(section) or {}
        metadata[section] = {key: value for key, value in present.items() if not key.startswith(_OUR_PREFIX)}
    return {**obj, "metadata": metadata}
