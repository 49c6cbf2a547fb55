"""Finds the users of one class: in each tenant, and among super's own claims."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping

from syncer.cli.survey.visits import TenantReport, visit_all
from syncer.kube.client import Client, Json
from syncer.kube.errors import ApiError, OverLimit, parsing
from syncer.kube.listing import Collection, key_of, read_all
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.status import users as derive
from syncer.rules.status.users import SUPER, Match, TenantClasses, User, Users
from syncer.supercluster.cluster import Super
from syncer.supercluster.platforms import PLATFORMS
from syncer.supercluster.roster import Member
from syncer.tenant.cache import MAX_OBJECTS
from syncer.tenant.usage import CLAIMS, MAX_CLAIMS

_CLASSES = Collection("StorageClasses", STORAGE_CLASS.paths, limit=MAX_OBJECTS)
_STATEFUL_SETS = Collection("StatefulSets", ("/apis/apps/v1/statefulsets",), limit=MAX_CLAIMS)
_SUPER_CLAIMS = Collection("claims", CLAIMS.paths)
_AT_ONCE = 32  # tenants whose pages are in memory


class Census:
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

    async def take(self, in_super: Super) -> None:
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
        makers: dict[str, str] = {}

        def add_stateful_set(obj: Json) -> None:
            for template in derive.templates(obj):
                if len(makers) < MAX_CLAIMS:
                    makers[derive.claim_prefix(obj, template)] = obj["metadata"]["name"]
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
                self._users.add(derive.of_claim(tenant, claim, match, makers))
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
