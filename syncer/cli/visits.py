"""For commands that go to the tenants: find the daemon's settings, read super once, and visit each."""

import asyncio
import contextlib
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.progress import Progress

from syncer.cli.common import CommandError
from syncer.kube.client import Client, Json, core
from syncer.kube.errors import KubeError, Unusable
from syncer.rules.kinds import KINDS
from syncer.runtime import scheduler
from syncer.runtime.tasks import scoped_tasks
from syncer.settings import CONFIG_MAP, KEY, Settings, SettingsFile, load, parse
from syncer.supercluster.cluster import Super
from syncer.supercluster.platforms import PLATFORMS
from syncer.supercluster.roster import Member, Roster
from syncer.tenant.status import connection_condition
from syncer.tenant.worker import endpoint_of

MOUNTED = Path("/etc/class-syncer") / KEY  # where the chart's pods see the settings


class ChosenSettings(NamedTuple):
    settings: Settings
    origin: str  # as shown in messages
    is_guess: bool = False  # no settings were found, and these are the defaults


@dataclass
class TenantReport:
    """`changes` are writes that `syncer run` would make; `notes` are things that it would only say."""

    id: str
    state: str = "synced"
    policy: str | None = None
    exceptions: Sequence[str] = ()
    mode: str | None = None
    error: str | None = None
    outcome: str = ""  # what `uninstall` did there
    has_record: bool | None = None  # when `uninstall` came; None if it could not look
    changes: list[Json] = field(default_factory=list)
    notes: list[Json] = field(default_factory=list)
    lacking: list[Json] = field(default_factory=list)  # the changes and notes that concern what is offered

    @property
    def ready(self) -> bool | None:
        """Whether all that is offered is there, as offered. None while paused."""
        return None if self.state == "paused" else not (self.error or self.lacking)

    def add_note(self, kind: str, name: str, reason: str | None, why: str) -> Json:
        self.notes.append(note := {"kind": kind, "name": name, "reason": reason, "why": why})
        return note

    def add_change(self, kind: str, name: str, action: str, reason: str | None, why: str) -> Json:
        change = {"kind": kind, "name": name, "action": action, "reason": reason, "why": why}
        self.changes.append(change)
        return change


async def choose_settings(client: Client, namespace: str, given: SettingsFile | None) -> ChosenSettings:
    """The given file, else the installed settings, else the defaults. Raises SettingsError if invalid."""
    if given:
        return ChosenSettings(given.settings, str(given.path))
    origin = f"ConfigMap {namespace}/{CONFIG_MAP}"
    try:
        found = await client.get(core("configmaps", namespace), CONFIG_MAP)
    except KubeError as error:
        if error.status != 403:
            raise Unusable(f"cannot read {origin} in the super cluster: {error}") from None
        if MOUNTED.is_file():  # in the daemon's pod, with RBAC that is not the chart's
            return ChosenSettings(load(MOUNTED, KINDS, PLATFORMS).settings, str(MOUNTED))
        lacking = f"no permission to read {origin}"
    else:
        if found and (text := (found.get("data") or {}).get(KEY)) is not None:
            return ChosenSettings(parse(text.encode(), origin, KINDS, PLATFORMS), origin)
        lacking = f"no {origin} with the key {KEY}"
    return ChosenSettings(Settings(), f"the defaults (no --config, and {lacking})", is_guess=True)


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


def members_named(roster: Roster, only: str | None) -> list[Member]:
    """All the tenants, or the one that --tenant names."""
    if only is not None and only not in roster.members:
        raise CommandError(f"--tenant: {only!r} is not registered. An id is NAMESPACE/NAME.")
    return [member for id_, member in sorted(roster.members.items()) if only in (None, id_)]


async def visit_all(
    in_super: Super,
    members: Sequence[Member],
    visit: Callable[[Client, Member, TenantReport], Awaitable[None]],
    *,
    even_if_paused: bool = False,
) -> list[TenantReport]:
    """Skips paused tenants. With `even_if_paused`, it skips only those that are asleep."""
    turns = scheduler.for_fleet()
    progress = Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    bar = progress.add_task("Tenants", total=len(members))

    async def one(member: Member) -> TenantReport:
        registration, policy, _ = member
        report = TenantReport(registration.id)
        if policy:
            report.policy, report.mode = policy.name or None, policy.mode
            report.exceptions = policy.exceptions

        async def verify(client: Client) -> None:
            await in_super.identity.refuse_super(client, registration, None)

        is_skipped = registration.asleep if even_if_paused else member.is_paused
        try:
            if not is_skipped:
                async with turns.slot(), Client(endpoint_of(registration), "tenant", verify) as client:
                    await client.connections.verify()
                    await visit(client, member, report)
            report.state = "paused" if is_skipped else "syncing" if report.changes else "synced"
        except KubeError as error:
            report.state, report.error = connection_condition(error).reason.lower(), str(error)
        progress.advance(bar)
        return report

    with progress:
        return await asyncio.gather(*map(one, members))
