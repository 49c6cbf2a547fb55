"""What the chart renders, and what a real apiserver makes of it."""

import json
import re
import shlex

import pytest
import yaml

from syncer import __version__
from tests.deploy.access import granted
from tests.deploy.chart import CHART, MANIFESTS, MONITORING, ROOT, helm, plain_manifests, render, template
from tests.deploy.conftest import DEPLOYMENTS
from tests.support.objects import NAMESPACE, NAMESPACES, crd

ON = {"enabled": True}


def flags(deployment):
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    return dict(word.partition("=")[::2] for word in container["args"])


def selects(selector, labels):
    return selector.items() <= labels.items()


def test_the_plain_manifests_are_the_chart_with_no_values():
    assert MANIFESTS.read_text() == plain_manifests(), "run `make manifests`"


def test_the_oldest_kubernetes_accepts_the_plain_manifests(oldest):
    done = oldest.kubectl("apply", "--dry-run=server", "-k", str(MANIFESTS.parent))
    assert done.returncode == 0, done.stderr
    assert "deployment.apps/class-syncer created" in done.stdout


def test_the_chart_passes_lint_and_runs_this_version():
    helm("lint", "--strict", CHART)
    chart = yaml.safe_load((ROOT / CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__, "run `make manifests`"


def test_the_pod_passes_the_restricted_profile(sup, install):
    install(webhook={"certSecret": "own"})
    pod = sup.get(DEPLOYMENTS, "class-syncer")["spec"]["template"]
    pod["metadata"]["name"] = "trial"
    pods = f"{NAMESPACES}/{NAMESPACE}/pods?dryRun=All"
    sup.namespace(NAMESPACE, {"pod-security.kubernetes.io/enforce": "restricted"})
    try:
        sup.must("POST", pods, pod)
        del pod["spec"]["securityContext"]
        assert "violates PodSecurity" in sup.call("POST", pods, pod)[1]["message"]
    finally:
        sup.namespace(NAMESPACE)


@pytest.mark.parametrize("given", [{}, {"Mode": "warn"}])
def test_the_command_in_the_notes_enforces_without_a_restart_and_keeps_other_values(sup, install, given):
    def state():
        maps = f"{NAMESPACES}/{NAMESPACE}/configmaps"
        settings = yaml.safe_load(sup.get(maps, "class-syncer-settings")["data"]["settings.yaml"])
        return settings, sup.get(DEPLOYMENTS, "class-syncer")["spec"]["template"]

    policies = [{"name": "none", "defaultClass": "", "tenantSelector": {}}]
    notes = install(settings={**given, "policies": policies})
    settings, pod = state()
    assert settings == {"mode": "warn", "sources": ["secret"], "policies": policies}

    [command] = [shlex.split(line) for line in notes.splitlines() if line.strip().startswith("helm ")]
    assert "helm upgrade" not in helm(*command[1:], cluster=sup).stdout
    settings, new_pod = state()
    assert settings == {"mode": "enforce", "sources": ["secret"], "policies": policies}
    assert new_pod == pod


def test_every_option_installs_and_selects_what_it_should(sup, install):
    for kind in ("ServiceMonitor", "PrometheusRule"):
        sup.install(crd("monitoring.coreos.com", kind, f"{kind.lower()}s"))
    install(
        shards=2,
        serviceMonitor={**ON, "labels": {"release": "monitoring"}},
        prometheusRule=ON,
        dashboard=ON,
        networkPolicy={**ON, "egress": [{"ports": [{"port": 443}]}]},
        imagePullSecrets=[{"name": "pull"}],
        tolerations=[{"operator": "Exists"}],
        podLabels={"team": "storage"},
    )

    def found(api, plural):
        return {i["metadata"]["name"]: i for i in sup.items(f"{api}/namespaces/{NAMESPACE}/{plural}")}

    def pods_of(selector):
        return [name for name, pod in pods.items() if selects(selector, pod["metadata"]["labels"])]

    deployments, services = found("/apis/apps/v1", "deployments"), found("/api/v1", "services")
    pods = {name: deployment["spec"]["template"] for name, deployment in deployments.items()}
    assert list(pods) == ["class-syncer", "class-syncer-1"]
    for shard, name in enumerate(pods):
        given = flags(deployments[name])
        assert given["--shard"] == f"{shard}/2"
        assert given["--webhook-url"] == f"https://{name}.{NAMESPACE}.svc"
        assert pods_of(services[name]["spec"]["selector"]) == [name]
        budget = found("/apis/policy/v1", "poddisruptionbudgets")[name]
        assert pods_of(budget["spec"]["selector"]["matchLabels"]) == [name]
        assert [(p["port"], p["targetPort"]) for p in services[name]["spec"]["ports"]] == [(443, "webhook")]
        for port in pods[name]["spec"]["containers"][0]["ports"]:
            assert given[f"--{port['name']}-bind-address"] == f":{port['containerPort']}"
        assert pods[name]["spec"]["tolerations"] == [{"operator": "Exists"}]

    monitor = found("/apis/monitoring.coreos.com/v1", "servicemonitors")["class-syncer"]
    wanted = monitor["spec"]["selector"]["matchLabels"]
    [scraped] = [service for service in services.values() if selects(wanted, service["metadata"]["labels"])]
    assert pods_of(scraped["spec"]["selector"]) == list(pods)
    assert scraped["metadata"]["labels"][monitor["spec"]["jobLabel"]] == "class-syncer"
    assert monitor["metadata"]["labels"]["release"] == "monitoring"

    rules = yaml.safe_load((MONITORING / "alerts.yaml").read_text())
    rules["groups"][0]["rules"][0] = {"record": "syncer:shards:expected", "expr": "vector(2)"}
    assert found("/apis/monitoring.coreos.com/v1", "prometheusrules")["class-syncer"]["spec"] == rules
    [dashboard] = found("/api/v1", "configmaps")["class-syncer-dashboard"]["data"].values()
    assert json.loads(dashboard) == json.loads((MONITORING / "dashboard.json").read_text())

    policy = found("/apis/networking.k8s.io/v1", "networkpolicies")["class-syncer"]["spec"]
    assert pods_of(policy["podSelector"]["matchLabels"]) == list(pods)
    assert policy["policyTypes"] == ["Ingress", "Egress"]
    limited = {rule["ports"][0]["port"]: "from" in rule for rule in policy["ingress"]}
    assert limited == {"metrics": True, "webhook": False}


def test_each_shard_gets_its_own_url():
    deployments = render("Deployment", shards=2, webhook={"url": "https://syncer-{shard}.example.com"})
    urls = [flags(deployment)["--webhook-url"] for deployment in deployments.values()]
    assert urls == ["https://syncer-0.example.com", "https://syncer-1.example.com"]


@pytest.mark.parametrize(("webhook", "used"), [({"port": 8443}, 8443), ({}, 9443)])
def test_the_webhooks_port_moves_in_the_pod_and_its_url_stays(webhook, used):
    """vcluster's network policy allows 8443, and a policy sees the pod's port, not the Service's."""
    values = {"webhook": webhook}
    deployment = render("Deployment", **values)["class-syncer"]
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    [service_port] = render("Service", **values)["class-syncer"]["spec"]["ports"]
    assert {"name": service_port["targetPort"], "containerPort": used} in container["ports"]
    assert flags(deployment)["--webhook-bind-address"] == f":{used}"
    assert flags(deployment)["--webhook-url"] == f"https://class-syncer.{NAMESPACE}.svc"
    assert service_port["port"] == 443


def test_the_network_policy_in_the_manual_is_valid_and_selects_the_webhook(oldest):
    [text] = re.findall(
        r"```yaml\n(apiVersion: networking.+?)```", (ROOT / "docs/install.md").read_text(), re.S
    )
    done = oldest.kubectl("apply", "--dry-run=server", "-f", "-", stdin=text)
    assert done.returncode == 0, done.stderr
    [rule] = yaml.safe_load(text)["spec"]["egress"]
    pod = render("Deployment")["class-syncer"]["spec"]["template"]
    assert selects(rule["to"][0]["podSelector"]["matchLabels"], pod["metadata"]["labels"])
    assert {"name": "webhook", "containerPort": rule["ports"][0]["port"]} in pod["spec"]["containers"][0][
        "ports"
    ]


def test_with_every_feature_off_no_secret_is_read_across_super_and_no_class_is_written():
    values = {"settings": {"sources": ["secret"]}, "rbac": {"aliases": False}, "webhook": {"enabled": False}}
    assert granted(*render("ClusterRole", **values).values()) == {
        ("get", "namespaces"),
        *((verb, "events") for verb in ("get", "create", "patch")),
        *((verb, "storageclasses.storage.k8s.io") for verb in ("list", "watch")),
    }
    own = granted(*render("Role", **values).values())
    assert {verb for verb, resource in own if resource == "secrets"} == {"list", "watch"}
    assert list(render("Service", **values)) == ["class-syncer-metrics"]
    assert "--webhook-url" not in flags(render("Deployment", **values)["class-syncer"])


@pytest.mark.parametrize(
    ("source", "rbac", "verbs"),
    [
        ("vcluster", {"aliases": False}, {"list", "watch"}),
        ("vcluster", {"provisioningStalled": False}, {"list"}),
        ("vcluster", {"aliases": False, "provisioningStalled": False}, set()),
        ("cluster-api", {}, {"list"}),
        ("cluster-api", {"aliases": False}, set()),
    ],
)
def test_claims_in_super_are_listed_for_aliases_and_watched_for_provisioning_stalled(source, rbac, verbs):
    grants = granted(*render("ClusterRole", settings={"sources": [source]}, rbac=rbac).values())
    assert {verb for verb, resource in grants if resource == "persistentvolumeclaims"} == verbs


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replica": 3}, "replica"),
        ({"shards": 0}, "shards"),
        ({"shards": 1001}, "shards"),
        ({"logLevel": None}, "logLevel"),
        ({"settings": {"mode": "strict"}}, "mode"),
        ({"settings": {"Source": ["k3k"]}}, "Source"),
        ({"settings": {"kinds": ["Pod"]}}, "settings.kinds: Pod is not one of"),
        ({"settings": {"sources": ["nomad"]}}, "settings.sources: nomad is not one of"),
        ({"webhook": {"port": 443}}, "port"),
        ({"webhook": {"port": 8080}}, "port"),
        ({"webhook": {"url": "http://syncer.example.com"}}, "url"),
        ({"webhook": {"url": "https://syncer.example.com"}, "shards": 2}, "must contain {shard}"),
    ],
)
def test_a_wrong_value_is_refused_by_name(values, named):
    done = template(check=False, **values)
    assert done.returncode == 1
    assert named in done.stderr
