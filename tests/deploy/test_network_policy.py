"""Who reaches the daemon's ports under the chart's NetworkPolicy."""

import pytest

from tests.deploy.chart import render
from tests.deploy.network_policy import Caller, admits
from tests.support.objects import NAMESPACE

METRICS, WEBHOOK = 8080, 9443
PROMETHEUS = {"app.kubernetes.io/name": "prometheus"}
MONITORED = {"monitoring": "true"}
# Each has the labels that its platform sets, and poses as a scraper with those that its tenant can set.
TENANTS = {
    "vcluster": Caller("blue", {**PROMETHEUS, "vcluster.loft.sh/managed-by": "blue"}),
    "k3k": Caller("green", {**PROMETHEUS, "k3k.io/clusterName": "green"}),
    "k3k 1.1, after an update": Caller("green", PROMETHEUS, {"policy.k3k.io/policy-name": "open"}),
    "virtualcluster": Caller(
        "vc-red-monitoring", {**PROMETHEUS, "tenancy.x-k8s.io/vcname": "red"}, MONITORED
    ),
}
PODS = {
    "prometheus": Caller("monitoring", PROMETHEUS, MONITORED),
    "agent": Caller("datadog"),
    "neighbour": Caller(NAMESPACE, PROMETHEUS),
    "tenant's apiserver": Caller("blue", {"app": "vcluster", "release": "blue"}),
}
CALLERS = {**TENANTS, **PODS, "host": Caller(address="192.0.2.10")}


def reaching(port, policy, pod):
    return {name for name, caller in CALLERS.items() if admits(policy, pod, caller, port)}


def rendered(**values):
    pod = render("Deployment", **values)["class-syncer"]["spec"]["template"]
    return render("NetworkPolicy", **values)["class-syncer"], pod


def test_by_default_tenants_pods_lose_the_metrics_and_nothing_else(sup, install):
    install(shards=2)
    policy = sup.get(f"/apis/networking.k8s.io/v1/namespaces/{NAMESPACE}/networkpolicies", "class-syncer")
    assert policy["spec"]["policyTypes"] == ["Ingress"]
    first, second = sup.items(f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments")
    for pod in (first["spec"]["template"], second["spec"]["template"]):
        assert reaching(METRICS, policy, pod) == set(PODS)
        assert reaching(WEBHOOK, policy, pod) == set(CALLERS)


@pytest.mark.parametrize(
    ("peers", "admitted"),
    [
        (None, set(PODS)),
        ([{"namespaceSelector": {"matchLabels": MONITORED}}], {"prometheus"}),
        (
            [{"namespaceSelector": {}, "podSelector": {"matchLabels": PROMETHEUS}}],
            {"prometheus", "neighbour"},
        ),
        ([{"podSelector": {}}], {"neighbour"}),
        (
            [
                {
                    "namespaceSelector": {},
                    "podSelector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]},
                }
            ],
            {"tenant's apiserver"},
        ),
        ([{"namespaceSelector": {}}, {"ipBlock": {"cidr": "192.0.2.0/24"}}], {*PODS, "host"}),
    ],
)
def test_metrics_from_chooses_the_scrapers_and_no_label_makes_a_tenant_one(peers, admitted):
    assert reaching(METRICS, *rendered(networkPolicy={"metricsFrom": peers})) == admitted


def test_webhook_from_limits_the_webhook_on_whichever_port_it_has():
    peers = [{"namespaceSelector": {}, "podSelector": {"matchLabels": {"app": "vcluster"}}}]
    policy, pod = rendered(networkPolicy={"webhookFrom": peers}, webhook={"port": 8443})
    assert reaching(8443, policy, pod) == {"tenant's apiserver"}
    assert reaching(METRICS, policy, pod) == set(PODS)


def test_it_can_be_turned_off():
    assert render("NetworkPolicy", networkPolicy={"enabled": False}) == {}
