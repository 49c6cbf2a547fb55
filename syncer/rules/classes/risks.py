"""Likely problems with a published object. Each is a clause for a PublishWarning."""

from collections.abc import Collection, Mapping, Set

from syncer.moments import parse_moment
from syncer.rules import objects
from syncer.rules.objects import Json


def of_storage_class(source: Json) -> list[str]:
    try:
        if objects.RETIRE_ON in (marks := objects.annotations(source)):
            parse_moment(marks[objects.RETIRE_ON])
    except ValueError as error:
        return [f"its annotation {objects.RETIRE_ON} cannot be read, so nothing is retired: {error}"]
    return []


def of_aliases(name: str, aliases: Collection[str], limited: Mapping[str, Set[str]]) -> list[str]:
    """`limited` has the classes that quotas name, by namespace. A quota treats an alias as another class."""
    names = {name, *aliases}
    return [
        f'a ResourceQuota limits it under some of its names and not under "{other}", so a claim can pass '
        f"the limit by asking for that name. Add {other}.storageclass.storage.k8s.io/ entries to the quota "
        f"in each namespace that limits this class, such as {min(gaps)}"
        for other in sorted(names)
        if (gaps := [where for where, found in limited.items() if other not in found and found & names])
    ]


def of_csi_driver(source: Json) -> list[str]:
    if objects.dig(source, "spec.storageCapacity") is not True:
        return []
    return [
        "it has storageCapacity: true, so a tenant that runs its own scheduler places no pod on its volumes "
        "unless its platform also copies CSIStorageCapacity objects. Offer it only to other tenants"
    ]
