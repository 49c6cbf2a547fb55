"""The alert rules and the dashboard, in a real Prometheus that scrapes the real daemon."""

import json
import re
import signal
import urllib.parse
import urllib.request
from types import SimpleNamespace

import pytest
import yaml
from prometheus_client import CollectorRegistry, Gauge, start_http_server

from syncer.sandbox import binaries
from syncer.sandbox.process import Process, free_port
from tests.deploy.certificates import own_certificate
from tests.deploy.chart import MONITORING, ROOT
from tests.support.objects import CLASSES, local_storage, published
from tests.support.waiting import eventually

RULES = (MONITORING / "alerts.yaml").read_text()
ALERTS = [rule for group in yaml.safe_load(RULES)["groups"] for rule in group["rules"] if "alert" in rule]
PANELS = json.loads((MONITORING / "dashboard.json").read_text())["panels"]


class Prometheus:
    """Runs the shipped rules, with no wait before they fire."""

    def __init__(self, folder, target_port):
        self.address = f"127.0.0.1:{free_port()}"
        (folder / "rules.yaml").write_text(re.sub(r"(?m)^( +for:) \w+$", r"\1 0s", RULES))
        target = {"targets": [f"127.0.0.1:{target_port}"]}
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "500ms"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [{"job_name": "class-syncer", "static_configs": [target]}],
        }
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
        command = [
            binaries.fetch("prometheus==2.34.0") / "prometheus",
            f"--config.file={folder / 'prometheus.yaml'}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address={self.address}",
        ]
        self.process = Process(command, folder / "prometheus.log")
        self.process.wait_until(lambda: "ready to receive" in self.process.log.read_text(), 60)

    def ask(self, route, **query):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.address}/api/v1/{route}?{urllib.parse.urlencode(query)}") as response:
            return json.load(response)["data"]

    def query(self, expression):
        return self.ask("query", query=expression)["result"]

    def expect(self, *names):
        """Wait until exactly these alerts fire, and return them by name."""
        firing = {}

        def check():
            firing.clear()
            firing.update({alert["labels"]["alertname"]: alert for alert in self.ask("alerts")["alerts"]})
            assert set(firing) == {f"ClassSyncer{name}" for name in names}
            return True

        eventually(check, 90)
        return firing


@pytest.fixture
def scrape(tmp_path):
    started = []

    def start_prometheus(daemon):
        started.append(Prometheus(tmp_path, daemon.port))
        return started[-1]

    yield start_prometheus
    for prometheus in started:
        prometheus.process.stop()


def test_prometheus_fills_the_dashboard_and_alerts_on_real_faults(sup, tenant, other, start, scrape):
    sup.register(tenant)
    stopped = sup.register(other)
    daemon = start(admission=True, policies=[{"tenantSelector": {"matchLabels": {"a": "b"}}, "paused": True}])
    prometheus = scrape(daemon)
    daemon.wait_for("synced", 2)
    sup.create(CLASSES, published("fast"))
    eventually(lambda: tenant.call("POST", f"{CLASSES}?dryRun=All", local_storage())[0] == 403)
    assert tenant.call("POST", CLASSES, local_storage())[0] == 403
    eventually(lambda: prometheus.query('syncer_decisions_total{reason="Rejected"}'))
    prometheus.expect()

    [group] = prometheus.ask("rules")["groups"]
    assert [rule["name"] for rule in group["rules"] if rule["health"] != "ok"] == []

    other.plane.process.stop(signal.SIGKILL)
    try:
        [alert] = prometheus.expect("TenantNotSynced").values()
        assert stopped in alert["annotations"]["summary"]
        for panel in PANELS:
            for target in panel["targets"]:
                assert prometheus.query(target["expr"].replace("$__rate_interval", "1m")), panel["title"]
        sup.register(other, labels={"a": "b"})
        daemon.wait_for("paused")
        prometheus.expect()
        # An alert on a misspelt metric is valid, and silent for ever.
        exported = prometheus.ask("metadata").keys()  # also those that have no series now
        for metric in set(re.findall(r"\bsyncer_\w+", " ".join(alert["expr"] for alert in ALERTS))):
            assert metric in exported or eventually(lambda metric=metric: prometheus.query(metric))
    finally:
        other.plane.launch()
        other.plane.process.wait_until(other.plane.is_ready)

    daemon.kill()
    prometheus.expect("NoLeader", "ReplicaDown")


def test_a_wrong_installation_raises_the_alerts_that_name_its_faults(sup, tenant, start, scrape, tmp_path):
    for name, text in own_certificate("elsewhere.example.com", days=3).items():
        (tmp_path / name).write_text(text)
    no_classes = sup.grant("syncer", [([""], ["*"], ["*"])])
    flags = [f"--webhook-cert-dir={tmp_path}"]
    prometheus = scrape(start(*flags, admission=True, kubeconfig=no_classes, ready=False, sources=["secret"]))
    firing = prometheus.expect("CertificateExpiring", "SuperSilent", "SuperWatchFailing")
    assert "storageclasses" in firing["ClassSyncerSuperWatchFailing"]["annotations"]["summary"]

    sup.grant("syncer", [(["*"], ["*"], ["*"])])
    sup.register(tenant)
    (tmp_path / "daemon-0/settings.yaml").write_text("")
    prometheus.expect("CertificateExpiring", "WebhookUnreachable", "SettingsNotApplied")

    held = local_storage()
    held["metadata"]["finalizers"] = ["example.com/hold"]
    tenant.create(CLASSES, held)
    eventually(lambda: prometheus.query('ALERTS{alertname="ClassSyncerWorkBlocked",reason="RemovalBlocked"}'))


@pytest.mark.parametrize(("withdrawal", "alert"), [("safe", "WithdrawalHeld"), ("prompt", "NothingOffered")])
def test_a_slip_that_leaves_a_tenant_no_class_raises_an_alert(withdrawal, alert, sup, tenant, start, scrape):
    sup.register(tenant)
    sup.create(CLASSES, published("fast"))
    prometheus = scrape(start(withdrawal=withdrawal, withdrawDelay="0s").wait_for("synced"))
    eventually(lambda: prometheus.query("syncer_published_objects > 0"))
    prometheus.expect()
    sup.delete(CLASSES, "fast")
    prometheus.expect(alert)


def test_the_operator_is_alerted_to_what_only_an_operator_can_cure(scrape):
    registry = CollectorRegistry()
    server, _ = start_http_server(0, "127.0.0.1", registry)
    gauges = {}

    def export(name, value, **labels):
        if name not in gauges:
            gauges[name] = Gauge(f"syncer_{name}", "", list(labels), registry=registry)
        (gauges[name].labels(**labels) if labels else gauges[name]).set(value)

    def tenant(name, **values):
        for metric, value in values.items():
            export(f"tenant_{metric}", value, tenant=name)

    export("leader", 1)
    tenant("down", synced=0, ready=0)
    tenant("asleep", synced=0, ready=0, paused=1)
    tenant("well", synced=1, ready=1, claims_enforced=1, only_offered_volumes=1)
    export("stuck_claims", 3, **{"class": "", "reason": "ClassNotOffered", "actor": "tenant"})
    export("warnings", 1, reason="ExceptionExpired")
    export("admission_requests_total", 0, decision="unjudged")
    try:
        prometheus = scrape(SimpleNamespace(port=server.server_port))
        prometheus.expect("TenantNotSynced")

        tenant("red", synced=1, ready=0, claims_enforced=0, only_offered_volumes=0)
        export("stuck_claims", 15, **{"class": "fast", "reason": "ProvisioningStalled", "actor": "operator"})
        export("warnings", 1, reason="MistypedKey")
        export("admission_requests_total", 1, decision="unjudged")
        lasting = [
            "TenantNotSynced",
            "ClaimsStuck",
            "Warnings",
            "ClaimsNotEnforced",
            "UnofferedVolume",
            "ClaimsUnjudged",
        ]
        firing = prometheus.expect("TenantNotReady", *lasting)
        assert firing["ClassSyncerClaimsStuck"]["annotations"]["summary"] == (
            "15 claims are stuck until an operator acts (ProvisioningStalled, class fast)."
        )
        not_ready = eventually(lambda: prometheus.query('ALERTS{alertname="ClassSyncerTenantNotReady"}'))
        assert [each["metric"]["tenant"] for each in not_ready] == ["red"]

        export("super_watch_healthy", 0, resource="storageclasses")
        prometheus.expect("SuperWatchFailing", *lasting)
    finally:
        server.shutdown()
        server.server_close()


def test_every_alert_has_its_runbook_entry_and_no_entry_is_left_over():
    headings = re.findall(r"(?m)^### (ClassSyncer\w+)$", (ROOT / "docs/runbook.md").read_text())
    assert headings == [alert["alert"] for alert in ALERTS]
    for alert in ALERTS:
        assert alert["annotations"]["runbook"] == f"docs/runbook.md#{alert['alert'].lower()}"
