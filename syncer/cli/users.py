"""syncer usage CLASS --users"""

import json
import sys
from dataclasses import dataclass, field

import click

from syncer.cli.common import CommandError, Target, run_async
from syncer.cli.output import print_table
from syncer.cli.survey import installation, snapshot
from syncer.cli.survey.census import Census
from syncer.cli.survey.visits import read_super
from syncer.kube.client import Client, Json
from syncer.kube.errors import KubeError
from syncer.rules import quantities
from syncer.rules.classes import copies
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.status import usage
from syncer.rules.status.users import CLAIM, STATEFUL_SET, SUPER, User, Users, Verdict, aliases_of
from syncer.rules.text import listed, plain, quoted
from syncer.supercluster.roster import Roster

_MOST_ROWS = 2000


@dataclass
class _Found:
    name: str
    users: Users = field(default_factory=Users)
    aliases: list[str] = field(default_factory=list)
    is_published: bool = False
    tenants: int = 0
    settings: str | None = None  # where they came from


def show(target: Target, name: str, output: str) -> Verdict:
    found = run_async(_survey(target, name))
    found.users.listed.sort()
    found.users.unchecked.sort()
    if output == "json":
        json.dump(_document(found), sys.stdout, indent=2)  # piece by piece: it may be tens of megabytes
        click.echo()
    else:
        _print(found)
    return found.users.verdict


async def _survey(target: Target, name: str) -> _Found:
    found = _Found(name)
    async with target.connect() as client:
        try:
            await _look(client, target, found)
        except KubeError as error:
            found.users.unchecked.append((SUPER, str(error)))
    return found


async def _look(client: Client, target: Target, found: _Found) -> None:
    name, unchecked = found.name, found.users.unchecked
    chosen = await installation.choose_settings(client, target.namespace, target.settings_file)
    found.settings = chosen.origin
    async with read_super(client, chosen.settings, target.namespace) as in_super:
        classes = await snapshot.read_classes(client)
        found.aliases, found.tenants = aliases_of(name, classes), len(in_super.roster.members)
        if name in classes:
            found.is_published = copies.asks_to_be_published(STORAGE_CLASS, classes[name])
        else:
            unchecked.append((SUPER, usage.no_such_class(name, classes)))
        unchecked += await _missed_tenants(client, target.namespace, in_super.roster, chosen.is_guess)
        await Census(found.users, {name, *found.aliases}, classes).take(in_super)


async def _missed_tenants(
    client: Client, namespace: str, roster: Roster, is_guess: bool
) -> list[tuple[str, str]]:
    """With other settings or another namespace than the daemon's, we would visit too few."""
    advice = "pass the daemon's --config and --namespace"
    if not roster.is_complete:
        return [(SUPER, "its registrations cannot all be read")]
    if not roster.members and not await installation.is_running(client, namespace):
        return [(SUPER, f"no tenant and no daemon was found in {namespace}; {advice}")]
    try:
        statuses = (await snapshot.read(client, namespace)).tenants
    except CommandError:  # there is no CRD, and so nothing to compare with
        return []
    except KubeError as error:
        return [(SUPER, f"the daemon's tenants cannot be listed; {advice}: {error}")] if is_guess else []
    why = f"it has a TenantStatus, and these settings do not find it; {advice}"
    return [(each["tenant"], why) for each in statuses if each["tenant"] not in roster.members]


def _document(found: _Found) -> Json:
    users = found.users
    keys = ["class" if key == "class_name" else key for key in User._fields]
    return {
        "class": found.name,
        "aliases": found.aliases,
        "settings": found.settings,
        "users": [dict(zip(keys, each, strict=True)) for each in users.listed],
        "omitted": users.counts.total() - len(users.listed),
        "unchecked": [{"tenant": where, "why": why} for where, why in users.unchecked],
        "verdict": str(users.verdict),
    }


def _print(found: _Found) -> None:
    users, shown = found.users, found.users.listed[:_MOST_ROWS]
    print_table(
        "TENANT NAMESPACE KIND NAME CLASS VIA STATE SIZE OWNER",
        [(*each[:-2], quantities.render(each.bytes), each.owner) for each in shown],
    )
    if more := users.counts.total() - len(shown):
        click.echo(f"{more:,} more are not shown; -o json lists up to {len(users.listed):,} in all.")
    if any(each.tenant == SUPER for each in shown):
        click.echo(
            f"The claims under {SUPER} are in the super cluster, and no tenant's claim accounts for them."
        )
    print_table("UNCHECKED WHY", users.unchecked)
    if found.settings:
        click.echo(f"Settings: {plain(found.settings, 1000)}. Tenants found: {found.tenants:,}.")
    what = quoted(found.name) + (f" (with its aliases {listed(found.aliases)})" if found.aliases else "")
    match users.verdict:
        case Verdict.IN_USE:
            claims, sets = users.counts[CLAIM], users.counts[STATEFUL_SET]
            why = f"Claims: {claims:,}. StatefulSets: {sets:,}." + " There may be more." * bool(
                users.unchecked
            )
        case Verdict.NOT_KNOWN:
            why = "No user was found, but see UNCHECKED above."
        case Verdict.SAFE:
            why = "No claim or StatefulSet uses it, so it can be deleted."
            why += " It is still published, so that may change." * found.is_published
    click.echo(f"Verdict on {what}: {users.verdict}. {why}")
