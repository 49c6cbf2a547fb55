"""Answers one tenant's admission requests."""

import asyncio
import hmac
import re
import time

from syncer.kube.client import Json
from syncer.kube.errors import KubeError
from syncer.kube.pacing import TokenBucket
from syncer.rules import admission, claims, objects, signatures
from syncer.rules.admission import Answer
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.messages import classes as say
from syncer.rules.messages.text import plain
from syncer.rules.offer import Offer
from syncer.settings import OBJECT_NAME
from syncer.source.catalog import Catalog
from syncer.tenant.context import Context
from syncer.tenant.journal import Journal
from syncer.tenant.view import View

_CONFIRM_WITHIN = 1.2  # of the 2 s for which the apiserver waits


class Gate:
    def __init__(self, context: Context, journal: Journal, catalog: Catalog, classes: View) -> None:
        self._context, self._journal, self._catalog, self._classes = context, journal, catalog, classes
        self._traces = TokenBucket(burst=200, per_second=5)  # a flood of refusals must not bury other news

    async def review(self, request: Json) -> Answer:
        arrived, context = time.monotonic(), self._context
        if not self._catalog.informer.was_listed or not context.policy_is_current or self._is_ours(request):
            return Answer()
        answer = self._judge(request, context.offer(self._catalog))
        if answer.refusal is None:
            return answer
        try:
            async with asyncio.timeout(_CONFIRM_WITHIN):
                live = await self._catalog.live.since(arrived)
                if request["kind"]["kind"] == "PersistentVolumeClaim":  # its class may be a moment old
                    name = claims.class_of(request["object"]) or ""
                    if re.fullmatch(OBJECT_NAME, name):
                        await self._classes.refresh(name)
        except (TimeoutError, KubeError):
            return Answer()
        if live is None:
            return Answer()
        answer = self._judge(request, Offer(STORAGE_CLASS, context.policy, live))
        if answer.refusal and not request.get("dryRun") and self._traces.try_take():
            self._leave_trace(request, answer.refusal)
        return answer

    def _is_ours(self, request: Json) -> bool:
        manager, new = objects.dig(request, "options.fieldManager"), request.get("object")
        if request["kind"]["kind"] != STORAGE_CLASS.name or not new or not manager:
            return False
        version = objects.dig(request, "oldObject.metadata.resourceVersion") or ""
        expected = signatures.signed_manager(self._context.registration.about["uid"], new, version)
        return hmac.compare_digest(manager.encode(), expected.encode())

    def _judge(self, request: Json, offer: Offer) -> Answer:
        kind, new = request["kind"]["kind"], request.get("object")
        if kind == STORAGE_CLASS.name:
            return admission.judge_class(offer, new, request.get("oldObject"), self._classes.peers)
        if (
            kind == "PersistentVolumeClaim"
            and request["operation"] == "CREATE"
            and self._classes.informer.is_current
        ):
            return admission.judge_claim(request["object"], self._classes.available(offer))
        return Answer()

    def _leave_trace(self, request: Json, refusal: str) -> None:
        kind, metadata = request["kind"]["kind"], request["object"]["metadata"]
        name = plain(metadata.get("name") or metadata.get("generateName") or "unnamed")
        if kind == STORAGE_CLASS.name:
            existing = self._classes.informer.items.get(name)
            about = STORAGE_CLASS.reference(name, existing.uid if existing else "")
        else:
            about = objects.reference(
                "v1", kind, name, namespace=plain(request.get("namespace") or "default", 63)
            )
        user = objects.dig(request, "userInfo.username") or "an unknown user"
        verb = "create" if request["operation"] == "CREATE" else "change"
        self._journal.tell(about, say.rejected(user, f"{verb} it", refusal))
