"""Finds the StatefulSet behind a claim, and that set's owner. The claim itself records neither."""

import math

from syncer.kube.client import Json, path_to
from syncer.kube.errors import KubeError
from syncer.kube.listing import Collection, read_all
from syncer.rules import objects
from syncer.rules.claims.claim import STATEFUL_SET, Maker, owner_of
from syncer.tenant.context import Tenant

_STATEFUL_SETS = Collection("StatefulSets", (), limit=5000, is_bulky=True)
_MOST_TEMPLATES = 20


class StatefulSets:
    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        # By namespace, and then by the name of a set's claims without their ordinal.
        self._makers: dict[str, dict[str, Maker]] = {}
        self._read_after = -math.inf
        self._is_failing = False

    async def maker_of(self, key: str, since: float) -> Maker | None:
        """Calls with the same `since`, a monotonic time, share one list of each namespace."""
        namespace, _, name = key.partition("/")
        if since > self._read_after:
            self._makers, self._read_after = {}, since
        if namespace not in self._makers:
            self._makers[namespace] = await self._read(namespace)
        stem, _, ordinal = name.rpartition("-")
        found = self._makers[namespace].get(stem)
        return found and found._replace(ordinal=ordinal)

    async def _read(self, namespace: str) -> dict[str, Maker]:
        makers: dict[str, Maker] = {}

        def take(obj: Json) -> None:
            maker = Maker(STATEFUL_SET, objects.name_of(obj)[:253], owner=owner_of(obj))
            for template in (obj["spec"].get("volumeClaimTemplates") or [])[:_MOST_TEMPLATES]:
                makers[f"{objects.dig(template, 'metadata.name')}-{maker.name}"[:253]] = maker

        path = f"{path_to('/apis/apps/v1/namespaces', namespace)}/statefulsets"
        try:
            await read_all(self._tenant.client, _STATEFUL_SETS, path, take)
        except KubeError as error:  # the diagnosis must not wait for a detail of its wording
            if not self._is_failing:
                self._tenant.log.info("cannot name the StatefulSet behind a claim", error=str(error))
            self._is_failing = True
        else:
            self._is_failing = False
        return makers
