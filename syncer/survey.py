"""One visit to every tenant, for the commands that end by themselves."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from syncer.kube.client import Client, Json
from syncer.kube.errors import ApiError, KubeError, Unusable
from syncer.kube.signals import scoped_tasks
from syncer.kube.throttle import Throttle, Urgency
from syncer.kube.version import refuse_if_too_old
from syncer.rules import aliases, copies
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.messages import preview as say
from syncer.rules.offer import Offer, Ownership
from syncer.rules.plan import Action, preview
from syncer.settings import Settings
from syncer.source.catalog import Catalog
from syncer.source.roster import Member
from syncer.source.supercluster import Super
from syncer.tenant.health import state_after
from syncer.tenant.view import View
from syncer.tenant.worker import endpoint_of
from syncer.tenant.writer import CopyWriter


@dataclass
class Report:
    """`changes` are writes that `syncer run` would make; `notes` are things that it would only say."""

    id: str
    state: str = "synced"
    policy: str | None = None
    mode: str | None = None
    error: str | None = None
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
        await in_super.identify()
        yield in_super


async def visit_all(
    in_super: Super,
    members: Sequence[Member],
    visit: Callable[[Client, Member, Report], Awaitable[None]],
    advance: Callable[[], None],
) -> list[Report]:
    """A paused tenant is not contacted."""
    throttle = Throttle()

    async def one(member: Member) -> Report:
        registration, policy, _ = member
        report = Report(
            registration.id,
            policy=(policy.name or None) if policy else None,
            mode=policy.mode if policy else None,
        )
        if member.is_paused:
            report.state = "paused"
        else:
            await throttle.let_pass(Urgency.NEW_TENANT)
            try:
                async with Client(endpoint_of(registration), "tenant", throttle) as client:
                    await in_super.refuse_itself(client, registration)
                    await visit(client, member, report)
            except KubeError as error:
                report.state, report.error = state_after(error), str(error)
        advance()
        return report

    return await asyncio.gather(*map(one, members))


class Preview:
    """What `syncer run` would do, by the same rules."""

    def __init__(self, in_super: Super, settings: Settings) -> None:
        self.in_super = Report("super")
        self._published = {
            catalog: dict(catalog.published) for catalog in in_super.catalogs if catalog.informer.was_listed
        }
        if in_super.classes:
            self._add_twins(in_super.classes, settings)
        for catalog in self._published:
            for name, source in catalog.informer.items.items():
                if why := catalog.kind.why_unpublishable(source):
                    self.in_super.notes.append(_line(catalog.kind.name, name, None, "NotPublished", why))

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
        await refuse_if_too_old(client)
        for catalog, published in self._published.items():
            await _preview_kind(client, Offer(catalog.kind, member.policy, published), report)
        report.state = "syncing" if report.changes else "synced"


async def _preview_kind(client: Client, offer: Offer, report: Report) -> None:
    kind, view = offer.kind, View(client, offer.kind)
    await view.informer.list_once()
    if view.informer.is_absent and kind is not STORAGE_CLASS:
        return
    if view.informer.error:
        raise view.informer.error
    present: dict[str, Json] = {}
    for name, entry in list(view.informer.items.items()):
        matters = (
            name in offer.objects
            or entry.found.is_default
            or offer.ownership(entry.found) != Ownership.ALLOWED
        )
        if matters and (obj := await view.load(name)):
            present[name] = obj
    if offer.missing_default:
        why = "the policy's defaultClass is not offered"
        report.notes.append(_line(kind.name, offer.missing_default, None, "DefaultClassNotOffered", why))
    writer = CopyWriter(client, kind, view.informer.path, "")
    for name, step in preview(offer, present):
        only_spec = all(section == "spec" for section, _ in step.changes)
        if step.action is Action.UPDATE and step.body and only_spec and name in present:
            with contextlib.suppress(ApiError):
                if not await writer.would_change(present[name], step.body):
                    continue
        is_note = step.action is Action.REPORT
        line = _line(kind.name, name, None if is_note else step.action.value, step.reason, say.why(step))
        (report.notes if is_note else report.changes).append(line)


def _line(kind: str, name: str, action: str | None, reason: str | None, why: str) -> Json:
    return {
        "kind": kind,
        "name": name,
        **({"action": action} if action else {}),
        "reason": reason,
        "why": why,
    }
