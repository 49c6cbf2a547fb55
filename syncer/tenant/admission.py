"""Answers one tenant's admission requests."""

import asyncio
import hmac
import re
import time

from syncer.kube.errors import KubeError
from syncer.rules import admission, objects, signatures
from syncer.rules.admission import Answer, Review
from syncer.rules.classes import messages as say
from syncer.rules.classes.retirement import UNUSED, Use
from syncer.rules.offer import Offer
from syncer.rules.status import operator_messages
from syncer.rules.text import plain
from syncer.runtime import timings
from syncer.runtime.ratelimit import TokenBucket
from syncer.runtime.retry import Retryable, report_defect
from syncer.settings import OBJECT_NAME
from syncer.supercluster.quotas import Quotas
from syncer.tenant.cache import Cache
from syncer.tenant.conflicts import Repeats
from syncer.tenant.context import Tenant
from syncer.tenant.reporting.events import OperatorEvents, TenantEvents

_TAKEN_FOR_A_SYNCER_AT = 3  # refusals of one class that super has


class AdmissionHandler:
    def __init__(
        self, tenant: Tenant, classes: Cache, events: TenantEvents, operator: OperatorEvents, quotas: Quotas
    ) -> None:
        self._tenant, self._classes = tenant, classes
        self._catalog, self._kind = classes.catalog, classes.kind
        self._events, self._operator, self._quotas = events, operator, quotas
        # A flood of refusals must not bury other Events.
        self._allowance = TokenBucket(burst=200, per_second=5)
        self._copies_refused, self._operator_knows = Repeats(), False
        self._defect_ends: asyncio.TimerHandle | None = None

    async def review(self, review: Review) -> Answer:
        try:
            return await self._answer(review)
        except Exception as error:  # a defect of ours must not block the tenant
            status = self._tenant.status
            status.set_defect("admission", report_defect(self._tenant.log, "admission", error))
            if self._defect_ends:
                self._defect_ends.cancel()
            # A request is not retried, so nothing else would clear the condition.
            loop = asyncio.get_running_loop()
            self._defect_ends = loop.call_later(
                timings.ADMISSION_DEFECT, status.set_defect, "admission", None
            )
            return Answer()

    async def _answer(self, review: Review) -> Answer:
        arrived, tenant = time.monotonic(), self._tenant
        if not self._catalog.is_ready or not tenant.policy_is_current or self._is_our_write(review):
            return Answer()
        answer = self._judge(review, self._classes.offer)
        if answer.refusal is None:
            return answer
        # A refusal is confirmed against live super, and against the tenant's classes or claims.
        use = await self._use_of_new_class(review, arrived)
        try:
            async with asyncio.timeout(timings.LIVE_READ_PATIENCE):
                offer = await self._catalog.live_offer(tenant.policy, arrived)
                if review.claim and re.fullmatch(OBJECT_NAME, name := review.claim.class_name or ""):
                    await self._classes.refresh(name)
        except (TimeoutError, KubeError):
            return Answer()
        answer = self._judge(review, offer, use) if offer else Answer()
        if answer.refusal and not review.is_dry_run and not self._is_another_syncer(review):
            self._emit_rejected(review, answer.refusal)
        return answer

    async def _use_of_new_class(self, review: Review, arrived: float) -> Use:
        """The claims that name this class, since a class in use may be restored from a backup.

        A standby has no watch, and lists them. If that fails the class is refused, which loses nothing.
        """
        if review.new_class is None:
            return UNUSED
        usage, name = self._tenant.usage, objects.name_of(review.new_class)
        if usage.has_answered:
            return usage.of(name) or UNUSED
        try:
            async with asyncio.timeout(timings.CLAIMS_READ_PATIENCE):
                return await usage.read(self._tenant.client, name, arrived - timings.LIVE_READ_MAX_AGE)
        except (TimeoutError, Retryable):
            return UNUSED

    def _is_our_write(self, review: Review) -> bool:
        if review.kind != self._kind.name or not review.new or not review.field_manager:
            return False
        version = review.old["metadata"].get("resourceVersion", "") if review.old else ""
        expected = signatures.signed_manager(self._tenant.signing_key, review.new, version)
        return hmac.compare_digest(review.field_manager.encode(), expected.encode())

    def _judge(self, review: Review, offer: Offer, use: Use = UNUSED) -> Answer:
        answer, available = Answer(), self._classes.available(offer)
        if review.kind == self._kind.name:
            answer = admission.judge_class(available, review.new, review.old, use)
        elif self._classes.informer.is_readable:
            where = self._tenant.registration.claim_namespaces, review.namespace[:63]
            limits, sizes = self._quotas.limits(*where), self._quotas.size_range(*where)
            if review.claim:
                answer = admission.judge_claim(review.claim, available, limits, sizes)
            elif review.templates:
                answer = admission.judge_templates(review.templates, available, limits, sizes)
        self._tenant.log.debug(
            "decided", controller="admission", key=review.uid[:64], kind=review.kind[:64], answer=answer
        )
        return answer

    def _is_another_syncer(self, review: Review) -> bool:
        """Whether the platform is copying a class of super. Only the operator can mend that."""
        new, traits = review.new_class, self._tenant.policy.traits
        # kubectl, Helm and GitOps tools name a field manager, and a platform's class sync does not.
        if new is None or (review.field_manager and not traits.copies_private_classes):
            return False
        source = self._catalog.informer.items.get(name := objects.name_of(new))
        if source is None or self._kind.fingerprint(source) != self._kind.fingerprint(new):
            return False
        is_repeated = self._copies_refused.add(name) >= _TAKEN_FOR_A_SYNCER_AT
        if is_repeated and not self._operator_knows:
            self._operator_knows = True
            tenant, advice = self._tenant.registration.id, traits.class_sync_advice
            self._operator.log_and_emit(operator_messages.copied_by_another(tenant, name, advice))
        return is_repeated or traits.copies_private_classes or objects.PUBLIC in objects.labels(new)

    def _emit_rejected(self, review: Review, refusal: str) -> None:
        if review.new and review.is_create:
            wanted = review.claim.class_name if review.claim else objects.name_of(review.new)
            self._tenant.status.refused.fire((wanted or "")[:253])
        if not review.new or not self._allowance.try_take():
            return
        metadata = review.new["metadata"]
        name = plain(metadata.get("name") or metadata.get("generateName") or "unnamed")
        if review.claim:
            about = objects.reference("v1", review.kind, name, namespace=plain(review.namespace, 63))
        else:
            existing = self._classes.get(name)
            about = self._kind.reference(name, existing.uid if existing else "")
        self._events.emit(
            about, say.rejected(review.user, "create" if review.is_create else "change", refusal)
        )
