"""Keeps one shard's webhook configuration in super, and checks that super's apiserver gets through."""

import secrets
from collections.abc import Callable

import structlog

from syncer.enforcement import removal
from syncer.kube.client import DRY_RUN, Client, Json, core, path_to
from syncer.kube.errors import ApiError
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection
from syncer.kube.responses import check_object
from syncer.rules import claims_webhook, objects
from syncer.rules.status.conditions import PENDING, Condition
from syncer.runtime import timings
from syncer.runtime.controller import Controller, Failure, RequeueAfter, Result
from syncer.runtime.ratelimit import TokenBucket
from syncer.runtime.signals import Signal
from syncer.runtime.tasks import scoped_tasks
from syncer.supercluster.platforms import PLATFORMS
from syncer.supercluster.platforms.base import is_forbidden
from syncer.supercluster.reads import may
from syncer.tenant.webhook import PATH, Probe, WebhookAddress

_RBAC = "rbac.authorization.k8s.io/v1"
_MARKS = [platform.mark for platform in PLATFORMS.values() if platform.mark]
_CONFIGURATION, _PROBE = "configuration", "probe"  # the controller's keys
_ENFORCED = Condition("Enforced", status=True)
log = structlog.get_logger()


class ClaimsConfiguration:
    """The webhook's path holds a random token. Replicas read it from the configuration; tenants cannot."""

    def __init__(
        self,
        client: Client,
        namespace: str,
        shard: int,
        address: WebhookAddress | None,
        is_wanted: Callable[[], bool],
        settings_changed: Signal[[]],
    ) -> None:
        self.token: str | None = None
        self._client, self._namespace, self._address = client, namespace, address
        self._is_wanted, self._settings_changed = is_wanted, settings_changed
        self._name = claims_webhook.name_for(shard)
        self._controller = Controller(
            "claims-webhook",
            self._reconcile,
            log,
            failure_message="cannot keep the webhook in super",
            on_result=self._on_result,
        )
        if address:
            self._controller.watch(address.changed, _CONFIGURATION, reset_backoff=True)
        self._informer: Informer[Json] | None = None  # only while a configuration is wanted
        self._pace = TokenBucket(burst=10, per_second=0.2)  # in case something in super fights over it
        self._problem: Condition | None = None
        self._probed = PENDING
        self._probe = Probe(client, core("persistentvolumeclaims", namespace), claims_webhook.probe(shard))

    @property
    def condition(self) -> Condition:
        """Known only to the leader."""
        return self._problem or self._probed

    @property
    def has_been_read(self) -> bool:
        """This replica knows the token, if there is one. A 403 counts too, since waiting cannot cure it."""
        return self._informer is not None and (self._informer.was_listed or is_forbidden(self._informer))

    def has_path(self, path: str) -> bool:
        given = claims_webhook.token_in(path)
        return bool(given and self.token and secrets.compare_digest(given, self.token))

    async def follow(self) -> None:
        """For every replica. Without a policy that asks for it, we are not permitted to watch."""
        by_name = Collection(removal.PLURAL, (PATH,), {"fieldSelector": f"metadata.name={self._name}"})
        while self._address:
            await self._settings_changed.until(self._is_wanted)
            self._informer = Informer(self._client, by_name, objects.slim, self._changed, self._changed)
            async with scoped_tasks() as tasks:
                tasks.create_task(self._informer.run())
                await self._settings_changed.until(lambda: not self._is_wanted())
            self._informer = None
            self._changed()

    async def keep(self) -> None:
        """For the leader."""
        self._probed = PENDING
        await self._controller.run(_CONFIGURATION)

    def _changed(self, *_: object) -> None:
        self._learn_token(self._informer.items.get(self._name) if self._informer else None)
        self._controller.queue.add_now(_CONFIGURATION)

    def _learn_token(self, found: Json | None) -> None:
        """A deleted configuration is restored with the same token, which every replica then knows already."""
        if found and claims_webhook.belongs_to(found, self._namespace):
            self.token = claims_webhook.token_of(found) or self.token

    async def _reconcile(self, key: str) -> Result:
        if not (self._address and self._is_wanted()):
            self._problem, self._probed = None, PENDING
            if key == _CONFIGURATION:
                await self._remove()
        elif key == _PROBE:
            return await self._send_probe(self._address.url)
        elif self._informer and self._informer.has_answered and self._address.ca_bundle is not None:
            if self._informer.error:  # then other replicas cannot learn the token either
                raise self._informer.error
            await self._align(self._address.url, self._address.ca_bundle)
        return None

    async def _align(self, url: str, ca_bundle: bytes) -> None:
        found = await self._client.get(PATH, self._name) or await self._create_empty()
        if not claims_webhook.belongs_to(found, self._namespace):
            other = claims_webhook.installation_of(found)
            why = f"the webhook configuration {self._name} belongs to the installation in namespace {other}"
            self._set_problem(Condition("NameConflict", why))
            return
        self._learn_token(found)
        self.token = self.token or secrets.token_hex(claims_webhook.TOKEN_BYTES)
        hooks = claims_webhook.wanted(url, self.token, ca_bundle, _MARKS, found)
        if found.get("webhooks") != hooks and not await self._keeps_match_conditions(found, hooks):
            hooks = claims_webhook.without_match_conditions(hooks)
        needs_write = found.get("webhooks") != hooks
        if needs_write:
            await self._write(found, hooks)
            log.info("wrote the webhook configuration in super", name=self._name)
        if needs_write or self.condition is not _ENFORCED:
            self._controller.queue.add_after(_PROBE, self._probe.restart())
        self._set_problem(None)
        if needs_write:
            await self._pace.take()

    async def _keeps_match_conditions(self, found: Json, hooks: list[Json]) -> bool:
        """An old apiserver drops them. A dry run finds that out before every pod has to wait for us."""
        answer = await self._client.update(PATH, {**found, "webhooks": hooks}, DRY_RUN)
        return all("matchConditions" in hook for hook in answer.get("webhooks", ()))

    async def _write(self, found: Json, hooks: list[Json]) -> None:
        marks = objects.annotations(found) | {claims_webhook.INSTALLATION: self._namespace}
        metadata = {**found["metadata"], "annotations": marks}
        if owner := await self._chart_role():
            metadata["ownerReferences"] = [owner]
        await self._client.update(PATH, {**found, "metadata": metadata, "webhooks": hooks})

    async def _create_empty(self) -> Json:
        """RBAC can limit a create to one name only if it is made by server-side apply.

        The webhooks follow by an update, since an apply fails on fields that an older apiserver lacks.
        """
        metadata = {"name": self._name, "annotations": {claims_webhook.INSTALLATION: self._namespace}}
        body = {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": metadata,
        }
        query, apply = {"fieldManager": "class-syncer"}, {"Content-Type": "application/apply-patch+yaml"}
        answer = await self._client.request("patch", path_to(PATH, self._name), query, body, apply)
        return check_object(answer, PATH, self._name)

    async def _chart_role(self) -> Json | None:
        """The chart takes our permission away together with the policy, so we could not clean up.

        With its ClusterRole as the owner, super's garbage collector does.
        """
        name = f"{self._name}:{self._namespace}"
        try:
            role = await self._client.get(f"/apis/{_RBAC}/clusterroles", name)
        except ApiError as error:
            if error.status != 403:
                raise
            return None
        return role and objects.reference(_RBAC, "ClusterRole", name, role["metadata"]["uid"])

    async def _remove(self) -> None:
        is_permitted = await may(self._client, "delete", PATH, self._name)
        found = await self._client.get(PATH, self._name) if is_permitted else None
        if found and claims_webhook.belongs_to(found, self._namespace):
            await self._client.delete(PATH, found)
            log.info("removed the webhook configuration in super", name=self._name)
        elif self.token and not is_permitted:
            log.info("may no longer remove the webhook configuration in super", name=self._name)

    async def _send_probe(self, url: str) -> Result:
        try:
            is_reached = await self._probe.send()
        except ApiError as error:
            if error.status not in (400, 403, 404, 422):
                raise
            why = f"whether super reaches the webhook is unknown, since a dry run gets {error}"
            self._set_probed(Condition("Unverified", why, status=True))
            return RequeueAfter(timings.CLAIMS_PROBE)
        if isinstance(is_reached, RequeueAfter):
            return is_reached
        missed = Condition("Unreachable", f"super admitted a dry run without a call to {url}")
        self._set_probed(_ENFORCED if is_reached else missed)
        return RequeueAfter(timings.CLAIMS_PROBE)

    def _on_result(self, key: str, failure: Failure | None) -> None:
        if key != _CONFIGURATION or failure is None:
            return
        is_denied = isinstance(failure.error, ApiError) and failure.error.is_unauthorized
        if self._address and self._is_wanted() and (is_denied or failure.is_lasting):
            why = f"the webhook configuration {self._name} cannot be kept: {failure.error}"
            self._set_problem(Condition("NoPermission" if is_denied else "NotConfigured", why))

    def _set_problem(self, problem: Condition | None) -> None:
        if problem and problem.reason != (self._problem and self._problem.reason):
            log.warning("claims are not enforced in super", error=problem.message)
        self._problem = problem

    def _set_probed(self, found: Condition) -> None:
        if found.reason != self._probed.reason and not self._problem:
            write = log.warning if found.message else log.info
            write(found.message or "claims are enforced in super", name=self._name)
        self._probed = found
