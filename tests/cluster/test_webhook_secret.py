"""The daemon starts, and admission works, whoever filled the webhook's Secret."""

import asyncio
import base64
import time
from datetime import UTC, datetime

import pytest
import yaml
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption

from syncer.kube.auth import kubeconfig
from syncer.kube.client import Client
from syncer.tenant.webhook import WebhookAddress
from syncer.web import certificate, renewal
from syncer.web.certificate import SECRET
from tests.support.certificates import CA, certify, key_pem, rsa_key
from tests.support.objects import CLASSES, NAMESPACE, SECRETS, WEBHOOKS, storage_class
from tests.support.waiting import eventually


def stored(sup):
    return {name: base64.b64decode(value) for name, value in sup.get(SECRETS, SECRET)["data"].items()}


def test_an_rsa_authority_is_used_and_keys_that_cannot_be_are_kept(sup, tenant, start):
    def refuses():
        return tenant.call("POST", f"{CLASSES}?dryRun=All", storage_class("own"))[0] >= 400

    def trusted():
        return base64.b64decode(tenant.items(WEBHOOKS)[0]["webhooks"][0]["clientConfig"]["caBundle"])

    key = rsa_key()
    authority = certify("company", CA, key=key)
    content = {"ca.crt": authority.cert.decode(), "ca.key": authority.key.decode()}
    sup.create(SECRETS, {"metadata": {"name": SECRET}, "stringData": content})
    sup.register(tenant)
    daemon = start(admission=True)
    eventually(refuses)
    assert trusted() == authority.cert
    assert daemon.logs(event="issuing the webhook's certificate")

    replica = start(f"--webhook-url=https://127.0.0.1:{daemon.webhook_port}")
    locked = key_pem(key, encryption=BestAvailableEncryption(b"password"))
    sup.patch(SECRETS, SECRET, {"stringData": {"ca.key": locked.decode()}})
    eventually(lambda: trusted() != authority.cert and refuses())
    assert {locked, authority.cert} <= set(stored(sup).values())
    assert "ca.key.kept-" in daemon.text() + replica.text()

    sup.patch(SECRETS, SECRET, {"stringData": {"ca.key": "garbage", "tls.key": "damaged"}})
    eventually(lambda: stored(sup)["ca.key"] != b"garbage")
    whole = stored(sup)
    assert {locked, authority.cert, b"garbage", b"damaged"} <= set(whole.values())
    assert len(whole) == 4 + 2 * 4  # each time, an authority and a serving pair

    replica.kill()
    restarted = start(f"--webhook-url=https://127.0.0.1:{daemon.webhook_port}")
    eventually(lambda: restarted.logs(event="serving the webhook's certificate"))
    assert stored(sup) == whole


@pytest.mark.parametrize("years", [-5, 20])
async def test_a_wrong_local_clock_changes_nothing_in_the_secret(sup, monkeypatch, years):
    class Wrong(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.fromtimestamp(time.time(), tz)

    whole = renewal.renewed({}, "127.0.0.1", datetime.now(UTC))
    content = {name: value.decode() for name, value in whole.items()}
    sup.create(SECRETS, {"metadata": {"name": SECRET}, "stringData": content})
    address, right = WebhookAddress("https://127.0.0.1:1"), time.time
    async with Client(kubeconfig.parse(yaml.safe_dump(sup.config()).encode()), "super") as client:
        monkeypatch.setattr(time, "time", lambda: right() + years * 365 * 86400)
        monkeypatch.setattr(certificate, "datetime", Wrong)
        async with asyncio.timeout(45), asyncio.TaskGroup() as tasks:
            keeping = tasks.create_task(certificate.Certificate(address).keep_secret(client, NAMESPACE))
            await address.changed.until(lambda: bool(address.ca_bundle))
            keeping.cancel()
    assert stored(sup) == whole
