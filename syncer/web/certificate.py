"""The certificate that the webhook serves: from the operator's files, or our own, shared through a Secret."""

import asyncio
import base64
import ssl
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

import structlog
from cryptography import x509
from yarl import URL

from syncer import pki, telemetry
from syncer.kube.client import Client, Json, core
from syncer.kube.informer import Informer
from syncer.kube.listing import Collection
from syncer.rules import objects
from syncer.runtime import timings
from syncer.runtime.controller import Controller, Failure, RequeueAfter, Result
from syncer.runtime.retry import Retryable
from syncer.tenant.webhook import WebhookAddress
from syncer.web import renewal

SECRET = "class-syncer-webhook"
_WHILE_BROKEN = timings.Backoff(0.25, timings.CERTIFICATE_FILES_POLL)
log = structlog.get_logger()


def read_folder(folder: Path) -> dict[str, bytes]:
    """Raises OSError or ValueError unless the files can be served.

    A certificate from a public authority comes without `ca.crt`. Apiservers then use their system's roots.
    """
    data = {name: (folder / name).read_bytes() for name in ("tls.crt", "tls.key")}
    if not renewal.is_usable(pki.KeyPair(data["tls.crt"], data["tls.key"])):
        raise ValueError("tls.crt and tls.key are not a PEM certificate and its key")
    authority = (folder / "ca.crt").read_bytes() if (folder / "ca.crt").exists() else b""
    try:
        is_given = bool(authority.strip()) and x509.load_pem_x509_certificates(authority)
    except ValueError:
        raise ValueError("ca.crt holds no PEM certificate") from None
    return {**data, "ca.crt": authority if is_given else b""}


class Certificate:
    def __init__(self, address: WebhookAddress) -> None:
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.num_tickets = 0  # apiservers do not resume sessions
        self._address = address
        self._serving: Mapping[str, bytes] = {}

    def _serve(self, data: Mapping[str, bytes]) -> None:
        if data == self._serving:
            return
        pair = pki.KeyPair(data["tls.crt"], data["tls.key"])
        # A new context, since one that has held an RSA pair would go on offering it beside an EC one.
        current = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        pki.load_into(current, pair)
        self.tls.sni_callback = lambda connection, *_: setattr(connection, "context", current)
        self._serving, self._address.ca_bundle = data, data["ca.crt"]
        self._address.changed.fire()
        ends = pair.certificate.not_valid_after_utc
        telemetry.CERTIFICATE_EXPIRY.set(ends.timestamp())
        log.info("serving the webhook's certificate", expires=ends.isoformat())

    async def follow_folder(self, folder: Path) -> None:
        async def reconcile(_: str) -> Result:
            try:
                self._serve(read_folder(folder))
            except (OSError, ValueError) as error:
                raise Retryable(str(error)) from None
            return RequeueAfter(timings.CERTIFICATE_FILES_POLL)

        def on_result(_: str, failure: Failure | None) -> None:
            if failure and failure.in_a_row == 4:  # the files may briefly disagree while they are renewed
                log.warning("keeping the last good certificate", folder=str(folder), error=str(failure.error))

        controller = Controller("certificate", reconcile, log, on_result=on_result, backoff=_WHILE_BROKEN)
        await controller.run(str(folder))

    async def keep_secret(self, client: Client, namespace: str) -> None:
        """Every replica does this. If two write at once, one gets a conflict and reads the Secret again."""
        path = core("secrets", namespace)

        async def reconcile(_: str) -> Result:
            await self._renew(client, path, await client.get(path, SECRET))
            return RequeueAfter(timings.CERTIFICATE_RENEWAL_CHECK)

        def on_result(_: str, failure: Failure | None) -> None:
            if failure and failure.in_a_row == 3:
                log.error("cannot keep the webhook's Secret", namespace=namespace, error=str(failure.error))

        def changed(*_: object) -> None:
            controller.queue.add_now(SECRET)

        controller = Controller("certificate", reconcile, log, on_result=on_result)
        collection = Collection("secrets", (path,), {"fieldSelector": f"metadata.name={SECRET}"})
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(Informer(client, collection, objects.slim, changed, changed).run())
            await controller.run()

    async def _renew(self, client: Client, path: str, secret: Json | None) -> None:
        stored = {key: base64.b64decode(value) for key, value in ((secret or {}).get("data") or {}).items()}
        host, now = URL(self._address.url).raw_host or "", datetime.fromtimestamp(client.now(), UTC)
        # If the Secret was deleted, it is restored with the CA that tenants already trust.
        data = renewal.renewed(stored or self._serving, host, now)
        if data != stored:
            encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
            body = secret or {"metadata": {"name": SECRET}, "type": "kubernetes.io/tls"}
            await (client.update if secret else client.create)(path, {**body, "data": encoded})
        self._serve({key: data[key] for key in renewal.IN_USE})
