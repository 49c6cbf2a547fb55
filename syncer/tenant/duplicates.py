"""Noticing one apiserver under two ids, even while their policies happen to agree."""

import contextlib
import itertools
from collections.abc import Iterator

from syncer.rules.status import Condition, Type
from syncer.tenant.status import Status

SUBJECT = "registration"


class DuplicateTenants:
    def __init__(self) -> None:
        self._by_cluster: dict[tuple[str, str], dict[str, Status]] = {}

    @contextlib.contextmanager
    def connected(
        self, tenant: str, status: Status, cluster_uid: str | None, authority: str
    ) -> Iterator[None]:
        """The CA is part of the key: a cluster restored from another's backup has its uid."""
        key = (cluster_uid or tenant, authority)
        group = self._by_cluster.setdefault(key, {})
        group[tenant] = status
        _set_conditions(group)
        try:
            yield
        finally:
            group.pop(tenant).set_condition(Type.REGISTERED_ONCE, SUBJECT, None)
            _set_conditions(group)
            if not group:
                del self._by_cluster[key]


def _set_conditions(group: dict[str, Status]) -> None:
    """The first two are enough to point at the mistake, however many there are."""
    pair = list(itertools.islice(group, 2))
    for tenant, other in zip(pair, reversed(pair), strict=True):
        condition = Condition("RegisteredTwice", other) if other != tenant else None
        group[tenant].set_condition(Type.REGISTERED_ONCE, SUBJECT, condition)
