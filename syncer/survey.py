"""One visit to every tenant, for the commands that end by themselves."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field

import structlog

from syncer.kube import discovery
from syncer.kube.client import Client, Json
from syncer.kube.errors import ApiError, KubeError, Unusable
from syncer.rules import aliases, copies, status
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.messages import preview as say
from syncer.rules.offer import Offer, Ownership
from syncer.rules.plan import Action, preview
from syncer.rules.status import PENDING, Type
from syncer.runtime import scheduler
from syncer.runtime.tasks import scoped_tasks
from syncer.settings import Settings
from syncer.source.catalog import Catalog
from syncer.source.roster import Member
from syncer.source.supercluster import Super
from syncer.tenant import custom_resources
from syncer.tenant.cache import Cache
from syncer.tenant.copy_requests import CopyRequests
from syncer.tenant.status import Status
from syncer.tenant.worker import endpoint_of


@dataclass
class Report:
    """`changes` are writes that `syncer run` would make; `notes` are things that it would only say."""

    id: str
    state: str = "synced"
    policy: str | None = None
    mode: str | None = None
    error: str | None = None
    outcome: str = ""  # of a visit that writes
    changes: list[Json] = field(default_factory=list)
    notes: list[Json] = field(default_factory=list)


@contextlib.asynccontextmanager
async def read_super(client: Client, settings: Settings, namespace: str) -> AsyncIterator[Super]:
    async with scoped_tasks() as tasks:
        in_super = Super(client, settings, namespace, tasks, once=True)
        await in_super.first_answers()
        if problems := in_super.watches.problems:
            resource, error = next(iter(problems.items()))
            raise Unusable(f"cannot read {resource} in the super cluster: {error}")
        for catalog in in_super.catalogs:
            for name, failure in catalog.controller.failures.items():
                raise Unusable(f"cannot work out the copy of {catalog.kind.name} {name}: {failure.error}")
        yield in_super


async def visit_all(
    in_super: Super,
    members: Sequence[Member],
    visit: Callable[[Client, Member, Report], Awaitable[None]],
    advance: Callable[[], None],
) -> list[Report]:
    """A paused tenant is not contacted."""
    turns = scheduler.for_fleet()

    async def one(member: Member) -> Report:
        registration, policy, _ = member
        report = Report(
            registration.id, policy=(policy and policy.name) or None, mode=policy.mode if policy else None
        )

        async def verify(client: Client) -> None:
            await in_super.identity.refuse_super(client, registration, None)

        found = Status()
        try:
            if not member.is_paused:
                async with turns.slot(), Client(endpoint_of(registration), "tenant", verify) as client:
                    await client.connections.verify()
                    await visit(client, member, report)
        except KubeError as error:
            found.set_error("visit", error)
            report.error = str(error)
        found.set_condition(Type.RECONCILED, "changes", PENDING if report.changes else None)
        report.state = status.state(found.conditions, member.is_paused)
        advance()
        return report

    return await asyncio.gather(*map(one, members))


class Preview:
    """What `syncer run` would do, by the same rules."""

    def __init__(self, in_super: Super, settings: Settings) -> None:
        self.in_super = Report("super")
        self._published = {
            catalog: dict(catalog.published) for catalog in in_super.catalogs if catalog.is_ready
        }
        if in_super.classes:
            self._add_twins(in_super.classes, settings)
        for catalog in self._published:
            kind, notes = catalog.kind, self.in_super.notes
            notes += [
                _line(kind.name, name, None, "NotPublished", why)
                for name, why in catalog.unpublishable.items()
            ]
            for name, item in catalog.published.items():
                for why in kind.why_risky(item.source):
                    notes.append(_line(kind.name, name, None, "PublishWarning", why))

    def _add_twins(self, catalog: Catalog, settings: Settings) -> None:
        classes, published = catalog.informer.items, self._published[catalog]
        wanted, refused = aliases.twins_for(classes)
        for source, alias, why in refused:
            self.in_super.notes.append(
                _line(STORAGE_CLASS.name, source, None, "AliasRefused", f"{alias}: {why}")
            )
        for name, twin in aliases.pending(classes, wanted).items():
            action = "remove" if twin is None else "update" if name in classes else "create"
            self.in_super.changes.append(_line(STORAGE_CLASS.name, name, action, "Alias", say.why_twin(twin)))
            published.pop(name, None)
            if twin and (item := copies.publish(STORAGE_CLASS, twin, settings.drop_metadata)):
                published[name] = item

    async def visit(self, client: Client, member: Member, report: Report) -> None:
        if member.policy is None:
            raise Unusable("the labels that decide its policy are unknown")
        await discovery.refuse_if_too_old(client)
        for catalog, published in self._published.items():
            offer = dataclasses.replace(catalog.offer(member.policy), published=published)
            await _preview_kind(client, catalog, offer, report)


async def _preview_kind(client: Client, catalog: Catalog, offer: Offer, report: Report) -> None:
    kind, cache = offer.kind, Cache(client, catalog, structlog.get_logger())
    await cache.informer.list_once()
    if cache.is_unsupported:
        return
    if cache.informer.error:
        raise cache.informer.error
    present: dict[str, Json] = {}
    for name, found in list(cache.observed.items()):
        matters = name in offer.objects or found.is_default or offer.ownership(found) != Ownership.ALLOWED
        if matters and (obj := await cache.load(name)):
            present[name] = obj
    if offer.missing_default:
        why = "the policy's defaultClass is not offered"
        report.notes.append(_line(kind.name, offer.missing_default, None, "DefaultClassNotOffered", why))
    holds = {
        name: await custom_resources.why_hold(client, present[name], step.body)
        for name, step in preview(offer, present)
        if step.reason == "UpgradeHeld" and step.body
    }
    requests = CopyRequests(client, kind, cache.informer.path, "")
    for name, step in preview(offer, present, {name for name, why in holds.items() if why is None}):
        only_spec = all(section == "spec" for section, _ in step.changes)
        if step.action is Action.UPDATE and step.body and only_spec and name in present:
            with contextlib.suppress(ApiError):  # a refusal shows that the update would change something
                if not await requests.would_change(present[name], step.body):
                    continue
        is_note, why = (
            step.action is Action.REPORT,
            say.why(step._replace(detail=holds.get(name, step.detail))),
        )
        line = _line(kind.name, name, None if is_note else step.action.value, step.reason, why)
        (report.notes if is_note else report.changes).append(line)


def _line(kind: str, name: str, action: str | None, reason: str | None, why: str) -> Json:
    return {
        "kind": kind,
        "name": name,
        **({"action": action} if action else {}),
        "reason": reason,
        "why": why,
    }
