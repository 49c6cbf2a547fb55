"""What the chart grants and writes where its values are silent, blank or missing."""

import pytest
import yaml

from tests.deploy.access import granted
from tests.deploy.chart import CHART, HELM_3, HELM_4, MANIFESTS, helm, render, template
from tests.deploy.conftest import DEPLOYMENTS
from tests.support.objects import NAMESPACE, NAMESPACES, RBAC, SECRETS, crd
from tests.support.releases import FORMAT_1, LAST_0_1, PREVIOUS, Commit
from tests.support.waiting import eventually

API = "tenancy.x-k8s.io/v1alpha1"
UPGRADE = ("upgrade", "class-syncer", CHART, f"--namespace={NAMESPACE}")


def written(config_map):
    return yaml.safe_load(config_map["data"]["settings.yaml"])


def installed_settings(sup):
    return written(sup.get(f"{NAMESPACES}/{NAMESPACE}/configmaps", "class-syncer-settings"))


def reads_every_secret(*cluster_roles):
    return any(resource == "secrets" for _, resource in granted(*cluster_roles))


def sources_and_secrets(text):
    found = [item for item in yaml.safe_load_all(text) if item]
    [config_map] = [item for item in found if item["kind"] == "ConfigMap"]
    roles = [item for item in found if item["kind"] == "ClusterRole"]
    return written(config_map)["sources"], reads_every_secret(*roles)


@pytest.mark.parametrize(
    "settings",
    [None, {}, {"mode": None}, {"mode": ""}, {"mode": " "}, {"Mode": None}, {"mode": None, "SOURCES": None}],
    ids=str,
)
def test_blank_settings_are_written_out_as_the_charts_own(settings):
    config_map = render("ConfigMap", settings=settings)["class-syncer-settings"]
    assert written(config_map) == {"mode": "warn", "sources": ["secret"]}


def test_a_mode_that_is_given_is_never_overridden():
    config_map = render("ConfigMap", settings={"MODE": " Enforce", "mode": None})["class-syncer-settings"]
    assert written(config_map)["mode"] == "enforce"
    assert "one key" in template(check=False, settings={"Mode": "enforce", "mode": "warn"}).stderr


@pytest.mark.parametrize(
    ("apis", "given", "sources"),
    [
        ([], None, ["secret"]),
        ([API, f"{API}/Tenant"], None, ["secret"]),
        ([f"{API}/VirtualCluster"], None, ["secret", "virtualcluster"]),
        ([API], None, ["secret", "virtualcluster"]),
        ([f"{API}/VirtualCluster"], ["Secret"], ["secret"]),
        ([], ["VirtualCluster"], ["virtualcluster"]),
    ],
)
def test_every_secret_is_readable_only_for_a_source_that_is_written_out(apis, given, sources):
    flags = [f"--api-versions={api}" for api in apis]
    done = helm("template", CHART, *flags, values={"settings": {"Sources": given}})
    assert sources_and_secrets(done.stdout) == (sources, "virtualcluster" in sources)


def test_the_plain_manifests_read_no_secret_outside_their_namespace():
    assert sources_and_secrets(MANIFESTS.read_text()) == (["secret"], False)


def test_virtualcluster_becomes_a_source_once_the_cluster_serves_it(sup, install):
    def state():
        role = sup.get(f"{RBAC}/clusterroles", f"class-syncer:{NAMESPACE}")
        return installed_settings(sup)["sources"], reads_every_secret(role)

    install()
    assert state() == (["secret"], False)
    sup.install(crd("tenancy.x-k8s.io", "VirtualCluster", "virtualclusters", "v1alpha1"))
    eventually(lambda: sup.call("GET", f"/apis/{API}")[0] == 200)
    helm(*UPGRADE, "--reset-then-reuse-values", cluster=sup)
    assert state() == (["secret", "virtualcluster"], True)


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"networkPolicy": None}, "networkPolicy.enabled"),
        ({"networkPolicy": {"enabled": None}}, "networkPolicy.enabled"),
        ({"webhook": {"enabled": None}}, "webhook.enabled"),
        ({"webhook": {"port": None}}, "webhook.port"),
        ({"tenantStatus": None}, "tenantStatus.installCRD"),
        ({"serviceAccount": None}, "serviceAccount.create"),
        ({"rbac": {"create": None}}, "rbac.create"),
        ({"dashboard": None}, "dashboard.enabled"),
    ],
)
def test_a_value_that_is_missing_is_named_and_never_read_as_off(values, named):
    done = template(check=False, **values)
    assert (done.returncode, f"no value for {named}" in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize(("commit", "version"), [(FORMAT_1, HELM_4), (LAST_0_1, HELM_3), (PREVIOUS, HELM_3)])
def test_an_older_charts_defaults_are_refused_and_the_advised_flag_keeps_the_users_values(
    sup, install, tmp_path, commit, version
):
    def state():
        return sup.items(DEPLOYMENTS), sup.items(SECRETS), installed_settings(sup)

    install(Commit(commit, tmp_path).root / CHART, settings={"contact": "us"})
    before = state()  # Helm keeps its revisions in Secrets
    refused = helm(*UPGRADE, "--reuse-values", cluster=sup, check=False, version=version)
    assert (refused.returncode, refused.stderr.count("--reset-then-reuse-values")) == (1, 1), refused.stderr
    assert state() == before
    helm(*UPGRADE, "--reset-then-reuse-values", cluster=sup, version=version)
    assert installed_settings(sup) == {"mode": "warn", "sources": ["secret"], "contact": "us"}
    assert sup.get(f"/apis/networking.k8s.io/v1/namespaces/{NAMESPACE}/networkpolicies", "class-syncer")


def test_the_notes_name_what_is_open_and_what_helm_may_have_misread(sup):
    def notes(**values):
        done = helm("install", *UPGRADE[1:], "--dry-run", values=values, cluster=sup)
        return done.stdout.partition("\nNOTES:\n")[2]

    def selecting(value):
        expression = {"key": "tier", "operator": "In", "Values": [value]}
        return [{"tenantSelector": {"MatchLabels": {"gold": value}, "matchExpressions": [expression]}}]

    usual = notes(settings={"policies": selecting("yes")})
    assert "mode: warn and sources: secret." in usual
    assert "WARNING" not in usual
    warned = notes(networkPolicy={"enabled": False}, settings={"policies": selecting(True)})
    assert "networkPolicy.enabled is false" in warned
    assert "gold=true, tier=true" in warned
