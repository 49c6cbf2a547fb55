"""The operator's slips, as the daemon would find them, from one look at super and the tenants."""

from collections import defaultdict
from collections.abc import Mapping

import structlog

from syncer.kube.client import Client, Json
from syncer.kube.errors import KubeError
from syncer.kube.listing import Collection, read_all
from syncer.rules.claims import quotas
from syncer.rules.offer import Observed
from syncer.rules.slips import in_settings
from syncer.rules.slips.census import Census
from syncer.rules.slips.check import Check, in_order
from syncer.rules.slips.model import Slip
from syncer.supercluster.cluster import Super
from syncer.supercluster.overlooked import Overlooked
from syncer.supercluster.warnings import count_member

_INCOMPLETE = "cannot read super, so some warnings may be missing"
log = structlog.get_logger()


async def find(in_super: Super, namespace: str, classes: Mapping[str, Mapping[str, Observed]]) -> list[Slip]:
    """`classes` has those of each tenant that was visited. A failed read does not fail the command."""
    roster, overlooked = in_super.roster, Overlooked(in_super, namespace)
    for kind, informer in overlooked.informers.items():
        await informer.list_once()
        if informer.error and not informer.is_absent:
            log.warning(_INCOMPLETE, resource=kind, error=str(informer.error))
    if in_settings.wants_other_platforms(roster.settings, bool(roster.members)):
        try:
            await overlooked.look_for_platforms()
        except KubeError as error:
            log.warning(_INCOMPLETE, resource="sources that are off", error=str(error))
    census = Census(roster.settings)
    for id_, member in roster.members.items() if roster.knows_every_tenant else ():
        count_member(census, roster, member)
        if id_ in classes:
            census.count_classes(id_, classes[id_])
    check = Check(overlooked.view(roster.settings))
    limited = await _classes_in_quotas(in_super.client) if check.in_super.twins.wanted else {}
    return in_order([*check.slips(census, overlooked.platforms), *check.of_quotas(limited)])


async def _classes_in_quotas(client: Client) -> Mapping[str, set[str]]:
    """By namespace. Empty without the permission, which is optional."""
    found = defaultdict[str, set[str]](set)

    def take(quota: Json) -> None:
        found[quota["metadata"]["namespace"]] |= {limit.class_name for limit in quotas.limits_of(quota)}

    try:
        await read_all(client, Collection("resourcequotas", ()), "/api/v1/resourcequotas", take)
    except KubeError as error:
        if error.status != 403:
            log.warning(_INCOMPLETE, resource="resourcequotas", error=str(error))
        return {}
    return found
