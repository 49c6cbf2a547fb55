"""One tenant's trouble costs only that tenant, and super's trouble costs nobody a class."""

import signal
import socket
from datetime import UTC, datetime, timedelta

import pytest
from kubernetes_asyncio.config import incluster_config

from syncer import pki
from syncer.kube.auth import own_credentials
from syncer.kube.client import Client
from tests.cluster.helpers import has_classes
from tests.support.objects import CLASSES, NAMESPACES, published, storage_class


def edited(config, section, **fields):
    config[f"{section}s"][0][section].update(fields)
    return config


def test_unsafe_broken_and_expired_kubeconfigs_cost_only_their_own_tenant(
    sup, tenant, other, start, tmp_path
):
    ran, token = tmp_path / "ran", tmp_path / "token"
    token.write_text("secret")
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [str(ran)]}
    expired = pki.issue(
        "old", datetime.now(UTC) - timedelta(days=2), timedelta(days=1), signer=other.plane.ca
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        bait = f"127.0.0.1:{listener.getsockname()[1]}"
        bad = {
            "exec": (edited(other.config(f"https://{bait}"), "user", exec=plugin), "invalid", "exec"),
            "file": (
                edited(other.config(f"https://{bait}"), "user", tokenFile=str(token)),
                "invalid",
                "file path",
            ),
            "http": (other.config(f"http://{bait}"), "invalid", "plain http"),
            "garbage": ("{{{ not: yaml", "invalid", "not valid YAML"),
            "wrong-ca": (other.config(tenant.plane.server), "invalid", "does not verify"),
            "itself": (sup.config(), "invalid", "super cluster itself"),
            "itself-renamed": (
                sup.config(f"https://localhost:{sup.plane.port}"),
                "invalid",
                "super cluster itself",
            ),
            "expired": (other.plane.config_for(expired), "unauthorized", "expired"),
            "revoked": (other.plane.config_for("revoked-token"), "unauthorized", "401"),
        }
        for name, (config, *_) in bad.items():
            sup.register(config, name)
        sup.register(tenant)
        sup.create(CLASSES, published("standard"))
        sup.create(CLASSES, storage_class("private"))
        daemon = start().wait_for("synced").wait_for("invalid", 7).wait_for("unauthorized", 2)
        for name, (_, state, cause) in bad.items():
            message = sup.event("TenantUnhealthy", name)["message"]
            assert state in message
            assert cause in message
            assert cause in daemon.logs(tenant=f"class-syncer/{name}", reason="TenantUnhealthy")[0]["event"]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert not ran.exists()
    assert {resource for _, resource, *_ in sup.writes()} == {"events"}
    assert "revoked-token" not in daemon.text()
    assert daemon.get("/readyz")[0] == daemon.get("/healthz")[0] == 200


def test_super_is_recognised_without_permission_to_read_its_namespaces(sup, tenant, start):
    sup.register(sup.config(f"https://localhost:{sup.plane.port}"), "itself")
    sup.register(tenant)
    config = sup.grant("daemon", [(["*"], ["secrets", "storageclasses", "events"], ["*"])])
    start(kubeconfig=config, sources=["secret"]).wait_for("invalid").wait_for("synced")


def test_a_tenant_that_hangs_delays_nobody_and_catches_up(sup, tenant, other, start):
    sup.register(tenant)
    sup.register(other)
    daemon = start().wait_for("synced", 2)
    other.plane.process.popen.send_signal(signal.SIGSTOP)
    try:
        names = [f"class-{number}" for number in range(20)]
        for name in names:
            sup.create(CLASSES, published(name))
        has_classes(tenant, *names)
        # Its first write is still waiting, so the others cannot have waited for it.
        assert daemon.metric("syncer_api_requests_total", code="error") == 0
    finally:
        other.plane.process.popen.send_signal(signal.SIGCONT)
    has_classes(other, *names)


async def test_a_pods_service_account_is_used_without_a_kubeconfig(sup, tmp_path, monkeypatch):
    sup.create(f"{NAMESPACES}/default/serviceaccounts", {"metadata": {"name": "pod"}})
    (tmp_path / "token").write_text(sup.kubectl("create", "token", "pod").stdout + "\n")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(sup.plane.folder / "ca.crt"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(sup.plane.port))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    async with Client(await own_credentials.load(None, None), "super") as client:
        review = await client.create("/apis/authentication.k8s.io/v1/selfsubjectreviews", {"metadata": {}})
    assert review["status"]["userInfo"]["username"] == "system:serviceaccount:default:pod"
