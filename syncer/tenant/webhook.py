"""Keeps the webhook configuration in a tenant, and checks that its apiserver really gets through."""

import asyncio
import base64
import itertools
import time

from syncer.kube.client import DRY_RUN, Client, Json
from syncer.kube.errors import ApiError, KubeError, parsing
from syncer.kube.pacing import Wakeup, retry_delay
from syncer.kube.throttle import Urgency
from syncer.rules import admission, objects, signatures
from syncer.rules.kinds import STORAGE_CLASS
from syncer.source.catalog import Catalog
from syncer.tenant.contest import Contest
from syncer.tenant.context import Context, WebhookAddress
from syncer.tenant.journal import Journal
from syncer.tenant.summary import Summary

NAME = "class-syncer"
_API, _KIND = "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"
PATH = f"/apis/{_API}/validatingwebhookconfigurations"
_PROBE = {"metadata": {"name": admission.PROBE_NAME}, "provisioner": "class-syncer/probe"}
# A new configuration takes a moment to come into force, and one lost call proves nothing.
_PROBE_PAUSES = (0.1, 1.0, 3.0)
_PATROLS_PER_PROBE = 3  # a probe costs a TLS handshake


def webhooks(url: str, ca_bundle: bytes) -> list[Json]:
    """With every default spelled out, so that what the server stores compares equal."""

    def rule(group: str, resource: str, *operations: str) -> Json:
        groups = {"apiGroups": [group], "apiVersions": ["v1"], "resources": [resource]}
        return {**groups, "operations": list(operations), "scope": "*"}

    webhook = {
        "name": "class-syncer.tenancy.x-k8s.io",
        "clientConfig": {"url": url, "caBundle": base64.b64encode(ca_bundle).decode()},
        "rules": [
            rule(STORAGE_CLASS.group, STORAGE_CLASS.plural, "CREATE", "UPDATE", "DELETE"),
            rule("", "persistentvolumeclaims", "CREATE"),
        ],
        "failurePolicy": "Ignore",
        "timeoutSeconds": 2,
        "sideEffects": "NoneOnDryRun",
        "admissionReviewVersions": ["v1"],
        "matchPolicy": "Equivalent",
        "namespaceSelector": {},
        "objectSelector": {},
    }
    return [webhook]


async def remove(client: Client) -> bool:
    """True if there was one."""
    if (found := await client.get(PATH, NAME)) is None:
        return False
    with parsing():
        uid, version = found["metadata"]["uid"], found["metadata"]["resourceVersion"]
    await client.delete(PATH, NAME, uid, version)
    return True


async def remove_leftover(context: Context) -> None:
    for failures in itertools.count(1):
        try:
            if await remove(context.client):
                context.log.info("removed the webhook configuration: admission is off")
            return
        except KubeError as error:
            if error.status == 403:  # a credential for use without admission need not see webhooks
                return
            await asyncio.sleep(retry_delay(failures))


class WebhookKeeper:
    """It reads the configuration on each patrol. A watch would cost every tenant one more connection."""

    def __init__(
        self, context: Context, journal: Journal, catalog: Catalog, address: WebhookAddress, summary: Summary
    ) -> None:
        self.has_tried = False
        self._context, self._address, self._summary = context, address, summary
        self._contest = Contest(context, journal, catalog)
        self._kept_bundle = b""  # all that ever changes in what we want
        self._probe_at = 0.0

    async def run(self) -> None:
        failures, wakeup = 0, Wakeup()
        with self._address.changed.connected(wakeup.ring):
            while True:
                wait = self._context.shared.until_next_patrol()
                try:
                    if self._address.ca_bundle:
                        await self._keep()
                    failures = 0
                except KubeError as error:
                    failures += 1
                    wait = max(retry_delay(failures), error.retry_after)
                    if isinstance(error, ApiError) and (failures >= 3 or error.status == 403):
                        self._found(False, f"its configuration cannot be kept: {error}")
                await wakeup.wait(wait)

    async def _keep(self) -> None:
        token = signatures.webhook_token(self._context.registration.about["uid"])
        bundle = self._address.ca_bundle
        wanted = webhooks(f"{self._address.url}/{token}", bundle)
        found = await self._context.client.get(PATH, NAME)
        if bundle != self._kept_bundle:
            self._contest.forget(NAME)
        if (found is None or found.get("webhooks") != wanted) and not self._contest.wait_for(NAME):
            await self._write(found, wanted, is_repair=bundle == self._kept_bundle)
        self._kept_bundle, self.has_tried = bundle, True
        if time.monotonic() >= self._probe_at:
            await self._probe()

    async def _write(self, found: Json | None, wanted: list[Json], *, is_repair: bool) -> None:
        client, body = self._context.client, {**(found or {"metadata": {"name": NAME}}), "webhooks": wanted}
        written = await (client.update if found else client.create)(PATH, body)
        self._context.log.info("wrote the webhook configuration")
        self._probe_at = 0.0
        if is_repair:
            self._contest.count(objects.reference(_API, _KIND, NAME, str(written["metadata"].get("uid", ""))))

    async def _probe(self) -> None:
        answer = ""
        known_bad = self._summary.webhook_reachable is False and self._probe_at
        for pause in _PROBE_PAUSES[:1] if known_bad else _PROBE_PAUSES:
            await asyncio.sleep(pause)
            await self._context.shared.throttle.let_pass(Urgency.BACKGROUND)
            try:
                await self._context.client.create(STORAGE_CLASS.paths[0], _PROBE, DRY_RUN)
                answer = ""
            except KubeError as error:
                answer = "" if error.status == 409 else str(error)
            if admission.PROBE_ANSWER in answer:
                self._found(True)
                break
        if not answer:  # any other error came from elsewhere, and shows nothing either way
            self._found(False, f"a dry run was admitted without a call to {self._address.url}")
        self._probe_at = time.monotonic() + _PATROLS_PER_PROBE * self._context.shared.until_next_patrol()

    def _found(self, reachable: bool, why: str = "") -> None:
        before, self._summary.webhook_reachable, self.has_tried = (
            self._summary.webhook_reachable,
            reachable,
            True,
        )
        if before is reachable:
            return
        self._summary.changed()
        if not reachable:
            self._context.log.warning("the tenant's apiserver does not reach the webhook", error=why)
        elif before is False:
            self._context.log.info("the tenant's apiserver reaches the webhook again")
