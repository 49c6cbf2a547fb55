"""Refuses a tenant whose kubeconfig points at super itself, where we would delete the real classes."""

import time
from typing import NamedTuple

from syncer.kube import discovery
from syncer.kube.client import Client
from syncer.kube.errors import ApiError, Unreachable, Unusable
from syncer.runtime import timings
from syncer.supercluster.platforms.base import Registration
from syncer.supercluster.reads import LiveRead

IS_SUPER = "its kubeconfig points at the super cluster itself"


class ClusterId(NamedTuple):
    """The uid of kube-system identifies a cluster, whatever address it is reached by."""

    uid: str | None  # None if we may not read it


async def _identify(client: Client) -> ClusterId:
    try:
        namespace = await client.get("/api/v1/namespaces", "kube-system")
    except ApiError as error:
        if error.status == 403:
            return ClusterId(None)
        raise
    uid = namespace and namespace["metadata"].get("uid")
    if not uid or not isinstance(uid, str):  # every cluster has this namespace
        raise Unreachable("the answer is not what an apiserver sends (it has no namespace kube-system)")
    return ClusterId(uid[:64])


class SuperIdentity:
    def __init__(self, client: Client) -> None:
        self._server = client.endpoint.server
        # Read anew for each new tenant: a super that is rebuilt from a backup gets another uid.
        self.live = LiveRead("namespace kube-system", lambda: _identify(client))

    async def refuse_super(
        self, tenant: Client, registration: Registration, known: ClusterId | None
    ) -> ClusterId:
        """Raise unless this is shown to be another cluster. `known` is the last result for this tenant."""
        if tenant.endpoint.server == self._server:
            raise Unusable(IS_SUPER)
        try:
            found = await _identify(tenant)
            if (found.uid is None or found != known) and await self._is_super(tenant, registration, found):
                raise Unusable(IS_SUPER)
        except ApiError as error:
            if error.status in (401, 403):
                raise
            raise Unreachable(f"cannot tell which cluster answers: {error}", error.retry_after) from None
        return found

    async def _is_super(self, tenant: Client, registration: Registration, found: ClusterId) -> bool:
        if found.uid is not None:
            own = await self.live.since(time.monotonic() - timings.LIVE_READ_MAX_AGE)
            if own is None:
                raise Unreachable("it cannot be told from super while super does not answer")
            if own.uid is not None:
                return own == found
        # Without both uids: only super holds the object that registers this tenant.
        collection, _, name = registration.path.rpartition("/")
        try:
            same_name = await tenant.get(collection, name)
        except ApiError as error:
            if error.status == 404 and not await discovery.serves_any(tenant, [collection]):
                return False
            if error.status != 403:
                raise
            where = "the tenant" if found.uid is None else "super"
            lacking = f"User cannot get namespace kube-system in {where}, which tells a tenant from super"
            raise ApiError(403, f"it is forbidden: {lacking}", reason=error.reason) from None
        return same_name is not None and same_name["metadata"].get("uid") == registration.about["uid"]
