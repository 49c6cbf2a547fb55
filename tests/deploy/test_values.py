"""The values that operators know from other charts, and the ways in which they deliver a chart."""

import shlex
import shutil

import pytest
import yaml

from tests.deploy.chart import CHART, HELM_3, HELM_4, ROOT, helm, render, template
from tests.deploy.conftest import DEPLOYMENTS, STATUS_CRD
from tests.support.objects import CRDS, NAMESPACE

ON = {"enabled": True}
EVERYTHING = {
    "shards": 2,
    "settings": {"sources": ["secret", "vcluster"], "policies": [{"claims": "enforce"}]},
    **dict.fromkeys(("serviceMonitor", "prometheusRule", "dashboard"), ON),
}


def objects(done):
    return [each for each in yaml.safe_load_all(done.stdout) if each]


def pod(**values):
    spec = render("Deployment", **values)["class-syncer"]["spec"]["template"]["spec"]
    return spec, spec["containers"][0]


def test_common_labels_reach_every_object_and_pod_and_change_no_selector():
    labels = {"team": "storage", "app.kubernetes.io/name": "other", "class-syncer/shard": "9"}
    plain, labelled = objects(template(**EVERYTHING)), objects(template(**EVERYTHING, commonLabels=labels))
    for before, after in zip(plain, labelled, strict=True):
        assert after["metadata"]["labels"] == labels | before["metadata"]["labels"], after["metadata"]
        if after["kind"] == "Deployment":
            selector = after["spec"]["selector"]["matchLabels"]
            assert selector == before["spec"]["selector"]["matchLabels"]
            assert after["spec"]["template"]["metadata"]["labels"] == {"team": "storage", **selector}


@pytest.mark.parametrize("create", [True, False])
def test_a_service_account_of_another_name_runs_the_pods_and_gets_every_role(create):
    account = {"create": create, "name": "storage", "annotations": {"example.com/role": "reader"}}
    found = objects(template(**EVERYTHING, serviceAccount=account))
    made = [each["metadata"] for each in found if each["kind"] == "ServiceAccount"]
    assert [(each["name"], each["annotations"]) for each in made] == [
        ("storage", account["annotations"])
    ] * create
    assert {subject["name"] for each in found for subject in each.get("subjects", ())} == {"storage"}
    assert pod(serviceAccount=account)[0]["serviceAccountName"] == "storage"


def test_without_rbac_there_is_no_role_and_no_binding():
    kinds = {each["kind"] for each in objects(template(**EVERYTHING, rbac={"create": False}))}
    assert "ServiceAccount" in kinds
    assert [kind for kind in kinds if "Role" in kind] == []


def test_a_digest_counts_instead_of_the_tag():
    digest = "sha256:" + "0" * 64
    assert pod(image={"tag": "1", "digest": digest})[1]["image"] == f"class-syncer@{digest}"
    assert "digest" in template(check=False, image={"digest": "latest"}).stderr


def test_extras_are_added_to_what_the_pod_has():
    env, volume, mount = {"name": "TZ", "value": "UTC"}, {"name": "ca", "emptyDir": {}}, {"name": "ca"}
    spec, container = pod(
        extraArgs=["--log-format=console"],
        extraEnv=[env],
        extraVolumes=[volume],
        extraVolumeMounts=[mount],
        podSecurityContext={"fsGroup": 2000},
        securityContext={"readOnlyRootFilesystem": False},
    )
    usual_spec, usual = pod()
    assert (container["args"], container["env"]) == ([*usual["args"], "--log-format=console"], [env])
    assert spec["volumes"] == [*usual_spec["volumes"], volume]
    assert container["volumeMounts"] == [*usual["volumeMounts"], mount]
    assert spec["securityContext"] == usual_spec["securityContext"] | {"fsGroup": 2000}
    assert container["securityContext"] == usual["securityContext"] | {"readOnlyRootFilesystem": False}


def test_a_default_of_the_pod_can_be_dropped():
    spec, _ = pod(podSecurityContext={"seccompProfile": None}, topologySpreadConstraints=[])
    assert (spec["securityContext"], spec["topologySpreadConstraints"]) == ({"runAsNonRoot": True}, None)


def test_a_slow_start_has_minutes_before_liveness_counts():
    probe = pod()[1]["startupProbe"]
    assert probe["periodSeconds"] * probe["failureThreshold"] >= 300


@pytest.mark.parametrize(
    ("version", "alias"), [(HELM_3, "class-syncer"), (HELM_3, "storage"), (HELM_4, "storage")]
)
def test_as_a_subchart_it_renders_the_same_and_follows_its_condition(tmp_path, version, alias):
    shutil.copytree(ROOT / CHART, tmp_path / "charts/class-syncer")
    needs = [{"name": "class-syncer", "version": "*", "alias": alias, "condition": f"{alias}.enabled"}]
    parent = {"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": needs}
    (tmp_path / "Chart.yaml").write_text(yaml.safe_dump(parent))

    def rendered(enabled):
        values = {"global": {"domain": "example.com"}, alias: {"enabled": enabled, **EVERYTHING}}
        words = ("template", "platform", tmp_path, f"--namespace={NAMESPACE}")
        return objects(helm(*words, values=values, version=version))

    assert sorted(rendered(True), key=str) == sorted(objects(template(**EVERYTHING)), key=str)
    assert rendered(False) == []


def test_the_crd_outlives_its_release_and_another_can_take_it_over(sup, install):
    """Helm 3 installs the first release, and Helm 4 the second."""

    def second(verb, *flags):
        return helm(verb, "second", *flags, "--namespace=second", cluster=sup, version=HELM_4).stdout

    install()
    crd = sup.get(CRDS, STATUS_CRD)["metadata"]["uid"]
    sup.namespace("second")
    second("install", CHART)
    helm("upgrade", "class-syncer", CHART, f"--namespace={NAMESPACE}", cluster=sup, version=HELM_4)
    assert sup.get(DEPLOYMENTS, "class-syncer")
    helm("uninstall", "class-syncer", f"--namespace={NAMESPACE}", cluster=sup)

    notes = second("upgrade", CHART)
    assert f"belongs to the release {NAMESPACE}/class-syncer" in notes
    for line in notes.splitlines():
        if "--overwrite crd" in line:
            sup.kubectl(*shlex.split(line)[1:]).check_returncode()
    assert "belongs to" not in second("upgrade", CHART, "--set=commonLabels.team=second")
    second("uninstall")

    left = sup.get(CRDS, STATUS_CRD)["metadata"]
    assert (left["uid"], left["labels"]["team"], "deletionTimestamp" in left) == (crd, "second", False)
