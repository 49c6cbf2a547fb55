"""Keeps the webhook configuration in a tenant, and checks that its apiserver really gets through."""

from collections.abc import Callable
from dataclasses import dataclass, field

from syncer.kube.client import Client, Json
from syncer.kube.errors import ApiError
from syncer.rules import admission, objects, signatures
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.status import conditions as derive
from syncer.rules.status.conditions import PENDING, PROBE, Condition, Type
from syncer.rules.webhook import webhooks
from syncer.runtime.controller import Failure, RequeueAfter, Result
from syncer.runtime.retry import retrying
from syncer.runtime.scheduler import Priority
from syncer.runtime.signals import Signal
from syncer.tenant.cache import Cache
from syncer.tenant.conflicts import ConflictBackoff
from syncer.tenant.context import Tenant

NAME = "class-syncer"
_API, _KIND = "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"
PATH = f"/apis/{_API}/validatingwebhookconfigurations"
_CONFIGURATION = "configuration"  # the controller's other key is PROBE
_PROBE_CLASS = {"metadata": {"name": admission.PROBE_NAME}, "provisioner": "class-syncer/probe"}
# Seconds before each try. A new configuration takes a moment to apply, and one lost call proves nothing.
_PROBE_PAUSES = (0.1, 1.0, 3.0)
_RESYNCS_PER_PROBE = 3  # a probe costs a TLS handshake


@dataclass
class WebhookAddress:
    url: str
    ca_bundle: bytes | None = None  # None until there is a certificate
    changed: Signal[[]] = field(default_factory=Signal)


class Probe:
    """A webhook fails open, so only a dry run that it must refuse shows whether it is called."""

    def __init__(self, client: Client, collection: str, body: Json) -> None:
        self._client, self._collection, self._body, self._missed = client, collection, body, 0

    def restart(self) -> float:
        """After a write of the configuration. Returns the seconds before the first try."""
        self._missed = 0
        return _PROBE_PAUSES[0]

    async def send(self) -> bool | RequeueAfter:
        """Whether the webhook is reached, or when to try again. It raises any other refusal."""
        try:
            await self._client.check_create(self._collection, self._body)
        except ApiError as error:
            if admission.PROBE_ANSWER not in error.message:
                raise
            self._missed = 0
            return True
        self._missed += 1
        return RequeueAfter(_PROBE_PAUSES[self._missed]) if self._missed < len(_PROBE_PAUSES) else False


async def remove(client: Client) -> bool:
    """True if there was one."""
    if (found := await client.get(PATH, NAME)) is None:
        return False
    await client.delete(PATH, found)
    return True


async def remove_leftover(tenant: Tenant) -> None:
    """For a daemon that runs without admission."""

    async def attempt() -> None:
        try:
            if await remove(tenant.client):
                tenant.log.info("removed the webhook configuration: admission is off")
        except ApiError as error:
            if error.status != 403:  # a credential for use without admission need not see webhooks
                raise

    await retrying(tenant.log, "webhook")(attempt)


class WebhookController:
    """It reads the configuration at each resync. A watch would cost every tenant one more connection."""

    def __init__(
        self,
        tenant: Tenant,
        address: WebhookAddress,
        classes: Cache,
        conflicts: ConflictBackoff,
        resync_interval: Callable[[], float],
    ) -> None:
        self._tenant, self._address, self._classes = tenant, address, classes
        self._conflicts, self._resync_interval = conflicts, resync_interval
        self._controller = tenant.controller(
            "webhook", self._reconcile, Priority.NORMAL, first_pass=lambda: True, on_result=self._on_result
        )
        self._controller.watch(address.changed, _CONFIGURATION, reset_backoff=True)
        self._written_bundle: bytes | None = None  # while it is the same, a write repairs somebody's change
        self._probe = Probe(tenant.client, STORAGE_CLASS.paths[0], _PROBE_CLASS)
        tenant.status.set_condition(Type.RECONCILED, "webhook", PENDING)
        tenant.status.unchecked.add(PROBE)

    async def run(self) -> None:
        await self._controller.run(_CONFIGURATION)

    async def _reconcile(self, key: str) -> Result:
        await self._classes.until_readable()
        if key == PROBE:
            return await self._send_probe()
        if (bundle := self._address.ca_bundle) is None:
            self._tenant.status.end_check(PROBE)  # there is nothing to probe yet
            return None
        client, is_repair = self._tenant.client, bundle == self._written_bundle
        found = await client.get(PATH, NAME)
        url = f"{self._address.url}/{signatures.webhook_token(self._tenant.signing_key)}"
        wanted = webhooks(url, bundle, found)
        if not is_repair:
            self._conflicts.forget(NAME)
        differs = found is None or found.get("webhooks") != wanted
        needs_write = differs and not self._conflicts.wait_for(NAME)
        self._tenant.log.debug(
            "decided", controller="webhook", key=key, exists=bool(found), write=needs_write
        )
        if needs_write:
            body = {**(found or {"metadata": {"name": NAME}}), "webhooks": wanted}
            written = await (client.update if found else client.create)(PATH, body)
            self._tenant.log.info("wrote the webhook configuration")
            if is_repair:
                uid = str(written["metadata"].get("uid", ""))[:64]
                self._conflicts.count(objects.reference(_API, _KIND, NAME, uid))
        if needs_write or not is_repair or _CONFIGURATION in self._controller.failures:
            self._controller.queue.add_after(PROBE, self._probe.restart())
        self._written_bundle = bundle
        self._stop_holding_up_synced()
        return RequeueAfter(self._resync_interval())

    async def _send_probe(self) -> Result:
        if isinstance(is_reached := await self._probe.send(), RequeueAfter):
            return is_reached
        why_not = f"a dry run was admitted without a call to {self._address.url}"
        self._set_reachable(None if is_reached else why_not)
        return RequeueAfter(_RESYNCS_PER_PROBE * self._resync_interval())

    def _on_result(self, key: str, failure: Failure | None) -> None:
        if failure and (key == PROBE or failure.is_lasting):  # the summary must not wait for ever
            self._tenant.status.end_check(PROBE)
        if key != _CONFIGURATION or failure is None or not isinstance(failure.error, ApiError):
            return
        if failure.is_lasting or failure.error.status == 403:
            self._set_reachable(f"its configuration cannot be kept: {failure.error}")
            self._stop_holding_up_synced()

    def _stop_holding_up_synced(self) -> None:
        self._controller.priority = Priority.LOW
        self._tenant.status.set_condition(Type.RECONCILED, "webhook", None)

    def _set_reachable(self, why_not: str | None) -> None:
        status, log = self._tenant.status, self._tenant.log
        before = derive.webhook_reachable(status.conditions)
        condition = Condition("Unreachable", why_not) if why_not else Condition("Reachable", status=True)
        status.set_condition(Type.WEBHOOK_REACHABLE, "webhook", condition)
        status.end_check(PROBE)
        if why_not and before is not False:
            log.warning("the tenant's apiserver does not reach the webhook", error=why_not)
        elif not why_not and before is False:
            log.info("the tenant's apiserver reaches the webhook again")
