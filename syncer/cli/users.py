"""syncer usage CLASS --users"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import click

from syncer.cli.common import Target, run_async
from syncer.cli.daemons import daemon_is_running
from syncer.cli.output import print_json, print_table
from syncer.cli.snapshot import read_classes, read_statuses
from syncer.cli.visits import TenantReport, choose_settings, read_super, visit_all
from syncer.kube.client import Client, Json
from syncer.kube.errors import ApiError, KubeError, OverLimit, parsing
from syncer.kube.listing import Collection, key_of, read_all
from syncer.rules import quantities
from syncer.rules.classes import copies
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.status import usage
from syncer.rules.status import users as derive
from syncer.rules.status.users import (
    CLAIM,
    STATEFUL_SET,
    SUPER,
    Match,
    TenantClasses,
    User,
    Users,
    Verdict,
    aliases_of,
)
from syncer.rules.text import listed, plain, quoted
from syncer.supercluster.cluster import Super
from syncer.supercluster.platforms import PLATFORMS
from syncer.supercluster.roster import Member, Roster
from syncer.tenant.cache import MAX_OBJECTS
from syncer.tenant.usage import CLAIMS, MAX_CLAIMS

_CLASSES = Collection("StorageClasses", STORAGE_CLASS.paths, limit=MAX_OBJECTS)
_STATEFUL_SETS = Collection("StatefulSets", ("/apis/apps/v1/statefulsets",), limit=MAX_CLAIMS)
_SUPER_CLAIMS = Collection("claims", CLAIMS.paths)
_AT_ONCE = 32  # tenants whose pages are in memory
_MOST_ROWS = 2000


@dataclass
class _Found:
    name: str
    users: Users = field(default_factory=Users)
    aliases: list[str] = field(default_factory=list)
    is_published: bool = False  # and not retired
    tenants: int = 0
    settings: str | None = None  # where they came from


def show(target: Target, name: str, output: str) -> Verdict:
    found = _Found(name)
    run_async(_survey(target, found))
    found.users.listed.sort()
    found.users.unchecked.sort()
    if output == "json":
        print_json(_document(found))
    else:
        _print(found)
    return found.users.verdict


async def _survey(target: Target, found: _Found) -> None:
    """If super fails, what was found until then still counts."""
    async with target.connect() as client:
        try:
            await _look(client, target, found)
        except KubeError as error:
            found.users.unchecked.append((SUPER, str(error)))


async def _look(client: Client, target: Target, found: _Found) -> None:
    name, unchecked = found.name, found.users.unchecked
    chosen = await choose_settings(client, target.namespace, target.settings_file)
    found.settings = chosen.origin
    async with read_super(client, chosen.settings, target.namespace) as in_super:
        classes = await read_classes(client)
        found.aliases, found.tenants = aliases_of(name, classes), len(in_super.roster.members)
        if name in classes:
            item = copies.publish(STORAGE_CLASS, classes[name])
            found.is_published = item is not None and not item.is_retired(client.now())
        else:
            unchecked.append((SUPER, usage.no_such_class(name, classes)))
        unchecked += await _missed_tenants(client, target.namespace, in_super.roster, chosen.is_guess)
        await _Search(found.users, {name, *found.aliases}, classes).run(in_super)


async def _missed_tenants(
    client: Client, namespace: str, roster: Roster, is_guess: bool
) -> list[tuple[str, str]]:
    """With other settings or another namespace than the daemon's, we would visit too few."""
    advice = "pass the daemon's --config and --namespace"
    if not roster.is_complete:
        return [(SUPER, "its registrations cannot all be read")]
    if not roster.members and not await daemon_is_running(client, namespace):
        return [(SUPER, f"no tenant and no daemon was found in {namespace}; {advice}")]
    try:
        served = sorted(obj["status"]["tenant"] for obj in await read_statuses(client, namespace) or ())
    except KubeError as error:
        return [(SUPER, f"the daemon's tenants cannot be listed; {advice}: {error}")] if is_guess else []
    why = f"it has a TenantStatus, and these settings do not find it; {advice}"
    return [(id_, why) for id_ in served if id_ not in roster.members]


class _Search:
    """Finds the users of a class and its aliases: in each tenant, and among super's own claims."""

    def __init__(self, users: Users, names: set[str], classes: Mapping[str, Json]) -> None:
        """`classes` are super's."""
        self._users, self._names = users, names
        defaults = (name for name, obj in classes.items() if name in names and STORAGE_CLASS.is_default(obj))
        self._default_in_super = next(defaults, None)
        self._in_super: dict[str, User] = {}  # super's claims of the class, by namespace/name
        self._unaccounted: set[str] = set()  # those for which no tenant's claim has been found
        self._by_origin: dict[tuple[str | None, str], list[str]] = defaultdict(list)  # by claim scope and key
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def run(self, in_super: Super) -> None:
        await self._list(in_super.client, SUPER, _SUPER_CLAIMS, self._add_super_claim)
        members = [member for _, member in sorted(in_super.roster.members.items())]
        for report in await visit_all(in_super, members, self._visit):
            if report.state == "paused":
                self._users.unchecked.append((report.id, "it is paused, so it was not contacted"))
            elif report.error:
                self._users.unchecked.append((report.id, f"it is {report.state}: {report.error}"))
        for key in sorted(self._unaccounted):
            self._users.add(self._in_super[key])

    def _add_super_claim(self, claim: Json) -> None:
        if match := derive.named_in(claim, self._names):
            user = self._in_super[key := key_of(claim)] = derive.of_claim(SUPER, claim, match, {})
            self._unaccounted.add(key)
            self._by_name[user.name].append(key)
            for origin in filter(None, (platform.origin_of(claim) for platform in PLATFORMS.values())):
                self._by_origin[origin.claim_scope, origin.key].append(key)

    async def _visit(self, client: Client, member: Member, report: TenantReport) -> None:
        registration, tenant = member.registration, report.id
        traits = member.policy.traits if member.policy else registration.traits
        classes = TenantClasses(self._names, traits, None if traits.own_nodes else self._default_in_super)
        stateful_sets: dict[str, str] = {}  # their names, by the prefix of the claims that they make

        def add_stateful_set(obj: Json) -> None:
            for template in derive.templates(obj):
                if len(stateful_sets) < MAX_CLAIMS:
                    stateful_sets[derive.claim_prefix(obj, template)] = obj["metadata"]["name"]
            if user := derive.of_stateful_set(tenant, obj, classes):
                self._users.add(user)

        def add_claim(claim: Json) -> None:
            counterparts = self._by_origin.get((registration.claim_scope, key_of(claim)), [])
            if traits.own_nodes:  # a driver that passes it through names super's claim like its own volume
                counterparts = self._by_name.get(f"pvc-{claim['metadata']['uid']}", [])
            match = classes.match(claim)
            if counterparts and not (match and derive.named_in(claim, {match.class_name})):
                match = Match(self._in_super[counterparts[0]].class_name, "its claim in super")
            if match:
                self._users.add(derive.of_claim(tenant, claim, match, stateful_sets))
                self._unaccounted.difference_update(counterparts)

        async with self._turns:
            await self._list(client, tenant, _CLASSES, classes.add)
            await self._list(client, tenant, _STATEFUL_SETS, add_stateful_set)
            await self._list(client, tenant, CLAIMS, add_claim)

    async def _list(
        self, client: Client, where: str, collection: Collection, take: Callable[[Json], None]
    ) -> None:
        """A list that is refused is noted, and the others are still read."""

        def parse(obj: Json) -> None:
            with parsing():
                take(obj)

        try:
            await read_all(client, collection, collection.paths[0], parse)
        except (ApiError, OverLimit) as error:
            self._users.unchecked.append((where, f"its {collection.name} cannot be listed: {error}"))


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
            why = f"Claims: {claims:,}. StatefulSets: {sets:,}."
            why += " There may be more." if users.unchecked else ""
        case Verdict.NOT_KNOWN:
            why = "No user was found, but see UNCHECKED above."
        case Verdict.SAFE:
            why = "No claim or StatefulSet uses it, so it can be deleted."
            why += " It is still published, so that may change." if found.is_published else ""
    click.echo(f"Verdict on {what}: {users.verdict}. {why}")
