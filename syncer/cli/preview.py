"""What `syncer run` would do, by the same rules."""

import contextlib
import dataclasses
import time
from collections.abc import Mapping

from syncer.cli.visits import TenantReport
from syncer.kube import discovery
from syncer.kube.client import Client, Json
from syncer.kube.errors import ApiError, OverLimit, Unusable
from syncer.rules.classes import aliases, copies, pass_through, retirement
from syncer.rules.classes.copies import Published
from syncer.rules.classes.messages import fields
from syncer.rules.classes.plan import Action, Step, preview
from syncer.rules.classes.retirement import UNUSED, Use
from syncer.rules.kinds import STORAGE_CLASS, Kind
from syncer.rules.offer import Observed, Offer, Ownership
from syncer.settings import Settings
from syncer.supercluster.catalog import Catalog
from syncer.supercluster.cluster import Super
from syncer.supercluster.roster import Member
from syncer.tenant.cache import Cache
from syncer.tenant.copies import custom_resources
from syncer.tenant.copy_requests import CopyRequests
from syncer.tenant.usage import count_claims

_NO_REFUSAL = (404, 409, 429)  # the object has changed since we read it, or the server is busy

_WHY = {
    "Published": "it is offered, and missing",
    "Replaced": "an immutable field differs from super",
    "Adopted": "it is the same as the offered one, and becomes its copy",
    "Withdrawn": "it is no longer offered",
    "Retiring": "it is no longer offered, and stays for the claims that use it",
    "Removed": "it is tenant-made: saved, then removed after the grace period",
    "NotSupported": "it is tenant-made, and mode enforce would remove it",
    "NameConflict": "a tenant-made one holds this offered name",
    "RemovalBlocked": "a finalizer holds up its removal",
}


class Preview:
    def __init__(self, in_super: Super, settings: Settings) -> None:
        self.of_super = TenantReport("super")  # its changes are to twins
        self.classes: dict[str, Mapping[str, Observed]] = {}  # of the tenants that have `keep` entries
        self._published = {
            catalog: dict(catalog.published) for catalog in in_super.catalogs if catalog.is_ready
        }
        self._retired: dict[str, Published] = {}  # aliases whose `retire-on` the daemon has yet to write
        if in_super.classes:
            self._add_aliases(in_super.classes, settings)

    def _add_aliases(self, catalog: Catalog, settings: Settings) -> None:
        classes, published = catalog.informer.items, self._published[catalog]
        wanted = aliases.twins_for(classes).wanted
        for name, twin in aliases.pending(classes, wanted).items():
            action = "remove" if name not in wanted else "update" if name in classes else "create"
            alias = wanted.get(name)
            why = f"it is an alias of {aliases.source_of(alias)}" if alias else "it is no longer an alias"
            line = self.of_super.add_change(STORAGE_CLASS.name, name, action, "Alias", why)
            line["claims"] = 0
            published.pop(name, None)
            item = copies.publish(STORAGE_CLASS, twin, settings.drop_metadata)
            if item and not copies.why_uncopyable(STORAGE_CLASS, item):
                (self._retired if item.is_retired(time.time()) else published)[name] = item

    async def visit(self, client: Client, member: Member, report: TenantReport) -> None:
        if member.policy is None:
            raise Unusable("the labels that decide its policy are unknown")
        await discovery.refuse_if_too_old(client)
        for catalog, published in self._published.items():
            offer = dataclasses.replace(catalog.offer(member.policy), published=published)
            if catalog.kind.is_storage_class:
                offer = dataclasses.replace(offer, retired={**offer.retired, **self._retired})
            present = await _preview_kind(client, catalog, offer, report, member.registration.about["uid"])
            if catalog.kind.is_storage_class and member.policy.keep:
                self.classes[report.id] = present
        if self.of_super.changes:
            used = await _count_claims(client)
            for line in self.of_super.changes:
                if used is None or line["claims"] is None:
                    line["claims"] = None
                else:
                    line["claims"] += used.get(line["name"], UNUSED).claims


async def _preview_kind(
    client: Client, catalog: Catalog, offer: Offer, report: TenantReport, signing_key: str
) -> Mapping[str, Observed]:
    """Returns what the tenant has now."""
    kind, cache = offer.kind, Cache(client, catalog, lambda: offer.policy)
    await cache.list_once()
    offer = offer.with_drivers(cache.drivers.names, cache.drivers.idle)
    if cache.is_unsupported:
        return {}
    if cache.informer.error:
        raise cache.informer.error
    present: dict[str, Json] = {}
    for name, found in list(cache.observed.items()):
        matters = name in offer.objects or found.is_default or offer.ownership(found) != Ownership.ALLOWED
        if matters and (obj := await cache.load(name)):
            present[name] = obj
    _note_what_is_missing(cache, offer, report)
    holds = {
        name: await custom_resources.why_hold(client, present[name], step.body)
        for name, step in preview(offer, present)
        if step.reason == "UpgradeHeld" and step.body
    }
    requests = CopyRequests(client, kind, cache.informer.path, signing_key)
    safe_upgrades = {name for name, why in holds.items() if why is None}
    needs_claims = kind.is_storage_class and any(
        step.action is not Action.REPORT for _, step in preview(offer, present)
    )
    used = await _count_claims(client) if needs_claims else {}
    for name in present:
        if name not in offer.objects and _is_held(offer, cache.observed.get(name)):
            why = "no class would be left, so the withdrawal is held"
            report.add_note(kind.name, name, "WithdrawalHeld", why)
    for name, step in preview(offer, present, safe_upgrades, used):
        only_spec = all(section == "spec" for section, _ in step.changes)
        if step.action is Action.UPDATE and step.body and only_spec and name in present:
            with contextlib.suppress(ApiError):  # a refusal shows that the update would change something
                if not await requests.would_change(present[name], step.body):
                    continue
        why = _why(step._replace(detail=holds.get(name, step.detail)))
        if step.action is Action.REPORT:
            line = report.add_note(kind.name, name, step.reason, why)
        else:
            line = report.add_change(kind.name, name, step.action.value, step.reason, why)
            if kind.is_storage_class:
                line["claims"] = None if used is None else used.get(name, UNUSED).claims
        if name in offer.objects:
            report.lacking.append(line)
        if refusal := await _refusal(requests, kind, step):
            report.add_note(kind.name, name, "SyncFailed", f"the tenant refuses it: {refusal}")
    return cache.observed


def _note_what_is_missing(cache: Cache, offer: Offer, report: TenantReport) -> None:
    if offer.missing_default:
        why = "the policy's defaultClass is not offered"
        report.add_note(offer.kind.name, offer.missing_default, "DefaultClassNotOffered", why)
    available = cache.available(offer)
    for name in filter(available.lacks_driver, offer.objects):
        cure = pass_through.cure(offer.policy, offer.drivers or ())
        why = f"no node runs its driver, {available.provisioner(name)}. {cure}"
        report.add_note(offer.kind.name, name, "DriverMissing", why)


async def _count_claims(client: Client) -> Mapping[str, Use] | None:
    """None if they cannot be read."""
    try:
        return await count_claims(client)
    except (ApiError, OverLimit):
        return None


def _is_held(offer: Offer, found: Observed | None) -> bool:
    return (
        found is not None
        and not offer.is_tenant_made(found)
        and retirement.is_kept_by_empty_offer(offer, found)
    )


async def _refusal(requests: CopyRequests, kind: Kind, step: Step) -> ApiError | None:
    """How the tenant would refuse this write, by a dry run."""
    if step.body is None or step.action is Action.REPORT:
        return None
    is_update = step.action is Action.UPDATE
    # These depend on an earlier step, which a dry run does not take.
    if is_update and ("uid" not in step.body["metadata"] or ("default", "") in step.changes):
        return None
    try:
        await (requests.check_update if is_update else requests.check_create)(step.body)
    except ApiError as error:
        would_replace = is_update and kind.deletable and error.status == 422 and "immutable" in error.message
        return None if would_replace or error.status in _NO_REFUSAL else error
    return None


def _why(step: Step) -> str:
    if step.reason == "UpgradeHeld":
        return f"the upgrade is held: {step.detail}"
    if step.reason == "RemovalBlocked" and step.detail:
        return f"it is tenant-made, and stays: {step.detail}"
    if step.reason == "SyncFailed":
        return f"it is left as it is: {step.detail}"
    return _WHY.get(step.reason or "") or f"it differs in: {fields(step.changes)}"
