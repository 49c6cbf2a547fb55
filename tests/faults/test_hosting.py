"""What certificate issuers and managed Kubernetes services do around the daemon."""

import contextlib
import http.client
import json
import ssl
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest

from syncer import pki
from tests.cluster.helpers import copy_of, guarding, restart_writes_nothing
from tests.faults.settling import relaunch
from tests.simulated.admission import review
from tests.support.objects import CLASSES, WEBHOOKS, local_storage
from tests.support.waiting import eventually

ADDED_BY_AKS = [
    {"key": "control-plane", "operator": "DoesNotExist"},
    {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]},
]
NAMESPACE_NAME = "kubernetes.io/metadata.name"  # every namespace has this label
TURN_IT_OFF = [
    pytest.param({"objectSelector": {"matchLabels": {"never": "true"}}}, marks=pytest.mark.soak),
    {"namespaceSelector": {"matchExpressions": [*ADDED_BY_AKS, {"key": "never", "operator": "Exists"}]}},
    {"namespaceSelector": {"matchExpressions": [{"key": NAMESPACE_NAME, "operator": "DoesNotExist"}]}},
]


def webhook_of(tenant):
    return copy_of(tenant, "class-syncer", path=WEBHOOKS)["webhooks"][0]


def test_a_certificate_without_its_authority_is_left_to_the_systems_roots(sup, tenant, start, tmp_path):
    authority = pki.issue("public-ca", datetime.now(UTC), timedelta(days=1))
    pair = pki.issue("hook", datetime.now(UTC), timedelta(days=1), signer=authority, hosts=["127.0.0.1"])
    (tmp_path / "tls.crt").write_bytes(pair.cert)
    (tmp_path / "tls.key").write_bytes(pair.key)
    sup.register(tenant)
    daemon = start(f"--webhook-cert-dir={tmp_path}", admission=True)
    target = webhook_of(tenant)["clientConfig"]
    assert "caBundle" not in target

    url, trust = urlsplit(target["url"]), ssl.create_default_context(cadata=authority.cert.decode())
    with contextlib.closing(http.client.HTTPSConnection(url.netloc, context=trust, timeout=45)) as webhook:
        question = review("CREATE", "storageclasses", local_storage(), None, dry_run=True)
        webhook.request("POST", url.path, json.dumps(question))
        assert json.load(webhook.getresponse())["response"]["allowed"] is False
    daemon.wait_for("synced").stop()
    relaunch(daemon).ready().wait_for("synced")
    assert len(tenant.writes("validatingwebhookconfigurations")) == 1


def test_namespaces_that_the_platform_excludes_from_the_webhook_stay_excluded(sup, tenant, start):
    sup.register(tenant)
    daemon = guarding(start(admission=True))
    added = {**webhook_of(tenant), "namespaceSelector": {"matchExpressions": ADDED_BY_AKS}}
    tenant.patch(WEBHOOKS, "class-syncer", {"webhooks": [added]})
    guarding(restart_writes_nothing(daemon, lambda: relaunch(daemon).ready(), tenant))
    assert webhook_of(tenant) == added
    assert not tenant.events("Contested") + sup.events("Contested")


@pytest.mark.parametrize("selector", TURN_IT_OFF)
def test_a_selector_that_turns_the_webhook_off_is_repaired(sup, tenant, start, selector):
    sup.register(tenant)
    guarding(start(admission=True))
    wanted = webhook_of(tenant)

    def is_repaired():
        found = webhook_of(tenant)
        expressions = found["namespaceSelector"].get("matchExpressions", [])
        return (
            all(each in ADDED_BY_AKS for each in expressions) and {**found, "namespaceSelector": {}} == wanted
        )

    tenant.patch(WEBHOOKS, "class-syncer", {"webhooks": [{**wanted, **selector}]})
    eventually(is_repaired)
    eventually(lambda: tenant.call("POST", f"{CLASSES}?dryRun=All", local_storage())[0] == 403)
