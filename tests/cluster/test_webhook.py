"""The webhook's configuration, certificate and endpoint."""

import base64
import contextlib
import http.client
import json
import ssl
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

from syncer import pki
from syncer.sandbox.process import free_port
from syncer.web import renewal
from tests.cluster.helpers import copy_of, guarding, restart_writes_nothing
from tests.support.objects import CLASSES, SECRETS, WEBHOOKS, local_storage, published
from tests.support.waiting import eventually

SECRET = "class-syncer-webhook"


def client_config(tenant):
    return copy_of(tenant, "class-syncer", path=WEBHOOKS)["webhooks"][0]["clientConfig"]


def connect(tenant, port=None):
    """A connection that trusts what this tenant's apiserver trusts, and the tenant's path."""
    config = client_config(tenant)
    url, context = (
        urlsplit(config["url"]),
        ssl.create_default_context(cadata=base64.b64decode(config["caBundle"]).decode()),
    )
    return contextlib.closing(
        http.client.HTTPSConnection("127.0.0.1", port or url.port, context=context)
    ), url.path


def post(connection, path, body, headers=None):
    connection.request("POST", path, body, headers or {})
    response = connection.getresponse()
    return response.status, response.read()


def review(obj, operation="CREATE"):
    request = {"uid": "1", "kind": {"kind": obj["kind"]}, "operation": operation, "object": obj}
    return json.dumps({"request": {**request, "userInfo": {"username": "eve\x1b[2J\u202e"}}})


def is_refused(tenant):
    return tenant.call("POST", f"{CLASSES}?dryRun=All", local_storage())[0] == 403


def test_the_configuration_is_repaired_stays_across_a_restart_and_goes_without_the_flag(sup, tenant, start):
    sup.register(tenant)
    port = free_port()
    flags = (f"--webhook-url=https://127.0.0.1:{port}/prefix/", f"--webhook-bind-address=127.0.0.1:{port}")
    daemon = guarding(start(*flags))
    wanted = tenant.get(WEBHOOKS, "class-syncer")["webhooks"]
    assert (wanted[0]["failurePolicy"], wanted[0]["timeoutSeconds"]) == ("Ignore", 2)
    tenant.patch(WEBHOOKS, "class-syncer", {"webhooks": [{**wanted[0], "rules": []}]})
    copy_of(tenant, "class-syncer", lambda found: found["webhooks"] == wanted, WEBHOOKS)
    tenant.delete(WEBHOOKS, "class-syncer")
    copy_of(tenant, "class-syncer", lambda found: found["webhooks"] == wanted, WEBHOOKS)
    restart_writes_nothing(daemon, lambda: start(*flags), sup, tenant).stop()
    start()
    eventually(lambda: tenant.get(WEBHOOKS, "class-syncer") is None)


def test_bad_requests_get_a_quick_refusal_and_cost_other_tenants_nothing(sup, tenant, other, start):
    sup.create(CLASSES, published("standard"))
    sup.register(tenant)
    sup.register(other)
    guarding(start(admission=True), 2)
    assert client_config(tenant)["url"] != client_config(other)["url"]
    opened, path = connect(tenant)
    with opened as connection:
        assert post(connection, path[:-1], review(local_storage())) == (404, b"not found\n")
        shapeless = review({"kind": "StorageClass", "metadata": {"name": "x", "labels": 7}})
        for body in ("", "[]", '{"request": 1}', "[" * 100_000, shapeless):
            assert post(connection, path, body)[0] == 400
        assert not json.loads(post(connection, path, review(local_storage()))[1])["response"]["allowed"]
        assert tenant.event("Rejected")["message"].isprintable()
        assert 429 in (post(connection, path, " " * 2**20)[0] for _ in range(200))
        assert is_refused(other)
        connection.close()
        status, text = post(connection, path, b"", {"Content-Length": str(8 * 2**20 + 1)})
        assert (status, b"8 MiB" in text) == (413, True)
    assert not other.events("Rejected")


def test_replicas_share_one_certificate_and_renew_it_with_no_gap(sup, tenant, start):
    old = renewal.renewed({}, "127.0.0.1", datetime.now(UTC) - timedelta(days=3000))
    data = {key: base64.b64encode(value).decode() for key, value in old.items()}
    sup.create(SECRETS, {"metadata": {"name": SECRET}, "type": "kubernetes.io/tls", "data": data})
    sup.register(tenant)
    leader = guarding(start("--leader-elect", admission=True))
    standby = start("--leader-elect", admission=True)
    renewed = {key: base64.b64decode(value) for key, value in sup.get(SECRETS, SECRET)["data"].items()}
    assert renewed["ca.crt"].startswith(old["ca.crt"])
    assert renewed["ca.crt"].count(b"BEGIN") == 2
    eventually(lambda: standby.metric("syncer_webhook_certificate_expiry_timestamp_seconds"))
    for replica in (leader, standby):  # a tenant that has only the old authority still gets through
        trust = ssl.create_default_context(cadata=old["ca.crt"].decode())
        with contextlib.closing(
            http.client.HTTPSConnection("127.0.0.1", replica.webhook_port, context=trust)
        ) as each:
            assert post(each, "/", "")[0] == 404

    opened, path = connect(tenant, standby.webhook_port)
    with opened as connection:
        eventually(lambda: b'"allowed":false' in post(connection, path, review(local_storage()))[1])
    tenant.event("Rejected")
    eventually(lambda: "Rejected" in [line["reason"] for line in tenant.log()])

    bundle = client_config(tenant)["caBundle"]
    sup.delete(SECRETS, SECRET)
    assert copy_of(sup, SECRET, path=SECRETS)["data"]["ca.crt"] == bundle


def test_it_serves_the_operators_files_and_picks_up_their_renewal(sup, tenant, start, tmp_path):
    def issue():
        authority = pki.issue("ca", datetime.now(UTC), timedelta(days=1))
        pair = pki.issue("hook", datetime.now(UTC), timedelta(days=1), signer=authority, hosts=["127.0.0.1"])
        for name, content in (("ca.crt", authority.cert), ("tls.crt", pair.cert), ("tls.key", pair.key)):
            (tmp_path / name).write_bytes(content)
        return base64.b64encode(authority.cert).decode()

    sup.register(tenant)
    first = issue()
    guarding(start(f"--webhook-cert-dir={tmp_path}", admission=True))
    assert client_config(tenant)["caBundle"] == first
    second = issue()
    eventually(lambda: client_config(tenant)["caBundle"] == second)
    eventually(lambda: is_refused(tenant))
    assert sup.get(SECRETS, SECRET) is None
