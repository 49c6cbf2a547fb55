"""One tenant's trouble costs only that tenant, and super's trouble costs nobody a class."""

import signal
import socket
from datetime import UTC, datetime, timedelta

import pytest
from kubernetes_asyncio.config import incluster_config

from syncer import pki
from syncer.kube import own_credentials
from syncer.kube.client import Client
from tests.cluster.helpers import has_classes
from tests.support.objects import CLASSES, NAMESPACES, SECRETS, local_storage, published, storage_class
from tests.support.proxy import Proxy
from tests.support.waiting import consistently, eventually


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


def test_a_running_tenant_whose_kubeconfig_breaks_is_invalid_until_it_is_mended(sup, tenant, start):
    sup.register(tenant)
    daemon = start().wait_for("synced")
    for broken in (tenant.config("https://xn--a:1"), "a: !!map [b]"):
        sup.register(broken, "red")
        daemon.wait_for("invalid")
        sup.register(tenant)
        daemon.wait_for("synced")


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


def test_a_watch_that_is_dropped_without_a_reset_is_noticed_and_nothing_is_missed(sup, tenant, start):
    sup.create(CLASSES, published("standard"))
    with Proxy(sup) as to_super, Proxy(tenant) as to_tenant:
        sup.register(to_tenant.config(), "red")
        daemon = start(kubeconfig=to_super.config()).wait_for("synced")
        for proxy in (to_super, to_tenant):
            eventually(lambda proxy=proxy: proxy.watching("storageclasses"))
            proxy.silence_watches()
        sup.create(CLASSES, published("new"))
        tenant.delete(CLASSES, "standard")
        eventually(lambda: sorted(tenant.classes()) == ["new", "standard"], 100)
        assert daemon.stop() == 0


def test_without_permission_to_list_classes_in_super_nothing_is_deleted(sup, tenant, start):
    def grant(*more):
        return sup.grant("daemon", [(["*"], ["secrets", "namespaces", "events", *more], ["*"])])

    sup.register(tenant)
    sup.create(CLASSES, published("standard"))
    config = grant("storageclasses")
    first = start(kubeconfig=config, sources=["secret"], gracePeriod="2s").wait_for("synced")
    grant()
    tenant.create(CLASSES, local_storage())
    eventually(lambda: [line for line in first.logs(level="error") if "forbidden" in line["error"]])
    first.kill()
    second = start(kubeconfig=config, sources=["secret"], ready=False)
    eventually(lambda: second.logs(level="error", resource="storageclasses"))
    consistently(lambda: sorted(tenant.classes()) == ["local-storage", "standard"], 2)
    assert second.get("/readyz")[0] == 503
    assert [sample.value for sample in second.samples("syncer_super_watch_healthy")].count(0) == 1
    grant("storageclasses")
    has_classes(tenant, "standard")


def test_a_stale_view_of_super_removes_nothing(sup, tenant, start):
    sup.register(tenant)
    with Proxy(sup) as proxy:
        daemon = start(kubeconfig=proxy.config()).wait_for("synced")
        proxy.hold_watches()
        sup.create(CLASSES, published("wanted"))
        tenant.create(CLASSES, storage_class("wanted"))
        tenant.event("Adopted", "wanted")  # the confirming read shows that the watch is behind
        assert "delete" not in [verb for verb, *_ in tenant.writes()]
        daemon.kill()


def test_one_apiserver_under_two_ids_ends_in_contested(sup, tenant, start):
    sup.create(CLASSES, published("gold", {"tier": "gold"}))
    sup.register(tenant, "one")
    sup.register(tenant, "two", {"plan": "basic"})
    basic = {
        "tenantSelector": {"matchLabels": {"plan": "basic"}},
        "classSelector": {"matchLabels": {"tier": "x"}},
    }
    start(policies=[basic], admission=True)
    for cause in ("are one apiserver", "keeps undoing"):
        eventually(lambda cause=cause: any(cause in event["message"] for event in sup.events("Contested")))
    tenant.event("Contested")
    consistently(lambda: len(tenant.writes("storageclasses")) < 25, 3)
    assert len(tenant.writes("validatingwebhookconfigurations")) < 25


def test_a_tenant_that_leaves_takes_its_series_and_keeps_its_classes(sup, tenant, start):
    tenant_id = sup.register(tenant)
    sup.create(CLASSES, published("standard"))
    daemon = start().wait_for("synced")
    assert daemon.metric("syncer_tenant_synced", tenant=tenant_id) == 1
    sup.delete(SECRETS, "red")
    eventually(lambda: tenant_id not in daemon.get("/metrics")[1])
    sup.create(CLASSES, published("later"))
    consistently(lambda: list(tenant.classes()) == ["standard"], 1)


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
