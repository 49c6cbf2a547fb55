"""The one way to delete a class, or an object of another published kind, in a tenant.

Whatever label, policy or clock led to the delete, it is judged again here, on live reads.
"""

from syncer.kube.client import Json
from syncer.rules.classes import plan, retirement
from syncer.rules.offer import Observed, Offer, Ownership
from syncer.runtime.retry import Retryable
from syncer.tenant.cache import Cache
from syncer.tenant.context import Tenant
from syncer.tenant.copy_requests import CopyRequests


class DeleteGate:
    def __init__(self, tenant: Tenant, cache: Cache) -> None:
        self._tenant, self._cache = tenant, cache

    async def check(self, offer: Offer, obj: Json, since: float) -> None:
        """Raise unless the object may go. `offer` led to the delete, and reads begin after `since`."""
        tenant, found = self._tenant, Observed.of(offer.kind, obj)
        name, needs_claims = found.name, retirement.depends_on_claims(offer, found)
        replaced = obj if name in offer.objects and not offer.is_tenant_made(found) else None
        step = plan.decide(self._cache.available(offer), name, None, replaced=replaced)
        if step and step.body:  # it makes way only for a copy that will be accepted
            requests = CopyRequests(tenant.client, offer.kind, self._cache.informer.path, tenant.signing_key)
            await requests.check_create(step.body)
        if offer.drivers is not None and offer.is_tenant_made(found):
            live = offer.with_drivers(*await self._cache.drivers.read())
            if live.ownership(found) is Ownership.ALLOWED:
                raise Retryable("its driver runs in the tenant")
        listed = await tenant.usage.read(tenant.client, name, since) if needs_claims else None
        if not await self._cache.catalog.confirms(name, offer.published.get(name), since):
            raise Retryable("live super has not confirmed the delete")
        if not tenant.policy_is_current or tenant.policy != offer.policy:
            raise Retryable("the tenant's policy may have changed")
        # The watch shows a claim that came after the list.
        if any(retirement.is_kept_by_claims(offer, found, use) for use in (listed, tenant.usage.of(name))):
            raise Retryable("a claim uses it")

    async def delete(self, offer: Offer, obj: Json, since: float) -> bool:
        """Delete it only if it is still as `obj`. False if finalizers keep it for now."""
        await self.check(offer, obj, since)
        name, uid, informer = obj["metadata"]["name"], obj["metadata"]["uid"], self._cache.informer
        self._cache.refuse_supers_own(name, uid)
        if held := await self._tenant.client.delete(informer.path, obj):
            informer.learn(held)
        elif (entry := self._cache.get(name)) and entry.uid == uid:
            informer.learn_gone(name, entry.version)
        return held is None
