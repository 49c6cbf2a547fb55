"""Noticing one apiserver under two ids, even while their policies happen to agree."""

import contextlib
import itertools
from collections.abc import Iterator

from syncer.rules.messages import operator
from syncer.tenant.health import Health


class Doubles:
    def __init__(self) -> None:
        self._by_cluster: dict[tuple[str, str], dict[str, Health]] = {}

    @contextlib.contextmanager
    def connected(
        self, tenant: str, health: Health, cluster_uid: str | None, authority: str
    ) -> Iterator[None]:
        """The CA is part of the key: a cluster restored from another's backup has its uid."""
        key = (cluster_uid or tenant, authority)
        group = self._by_cluster.setdefault(key, {})
        group[tenant] = health
        self._announce(group)
        try:
            yield
        finally:
            group.pop(tenant).announce("double", None)
            self._announce(group)
            if not group:
                del self._by_cluster[key]

    @staticmethod
    def _announce(group: dict[str, Health]) -> None:
        """The first two are enough to point at the mistake, however many there are."""
        pair = list(itertools.islice(group, 2))
        for tenant, other in zip(pair, reversed(pair), strict=True):
            group[tenant].announce(
                "double", operator.registered_twice(tenant, other) if other != tenant else None
            )
