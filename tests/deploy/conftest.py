import base64

import pytest

from tests.deploy.access import service_account_config
from tests.deploy.chart import CHART, helm
from tests.support.objects import CRDS, NAMESPACE, NAMESPACES
from tests.support.waiting import eventually

DEPLOYMENTS = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments"
STATUS_CRD = "tenantstatuses.class-syncer.tenancy.x-k8s.io"


@pytest.fixture
def install(sup):
    """Installs the chart into super, and returns its notes: install(chart, **values)."""
    release = ("class-syncer", f"--namespace={NAMESPACE}")
    yield lambda chart=CHART, **values: helm("install", *release, chart, values=values, cluster=sup).stdout
    helm("uninstall", *release, "--ignore-not-found", cluster=sup)
    sup.call("DELETE", f"{CRDS}/{STATUS_CRD}")
    eventually(lambda: not sup.get(CRDS, STATUS_CRD))


@pytest.fixture
def run_pod(sup, install, start, tmp_path):
    """Stands in for the kubelet: runs a Deployment's arguments, volumes and ServiceAccount on loopback."""

    def files_of(volume):
        if "configMap" in volume:
            data = sup.get(f"{NAMESPACES}/{NAMESPACE}/configmaps", volume["configMap"]["name"])["data"]
            return {name: text.encode() for name, text in data.items()}
        data = sup.get(f"{NAMESPACES}/{NAMESPACE}/secrets", volume["secret"]["secretName"])["data"]
        return {name: base64.b64decode(text) for name, text in data.items()}

    def run(name="class-syncer", **options):
        pod = sup.get(DEPLOYMENTS, name)["spec"]["template"]["spec"]
        [container] = pod["containers"]
        root = tmp_path / name
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        for mount in container["volumeMounts"]:
            folder = root / mount["mountPath"].lstrip("/")
            folder.mkdir(parents=True, exist_ok=True)
            for file, content in files_of(volumes[mount["name"]]).items():
                (folder / file).write_bytes(content)
        command, *flags = container["args"]
        assert command == "run"
        addresses = ("--metrics-bind-address=", "--webhook-bind-address=", "--webhook-url=")
        # The last --config wins, so the chart's replaces the harness's.
        daemon = start(
            *(flag.replace("=/", f"={root}/") for flag in flags if not flag.startswith(addresses)),
            admission=any(flag.startswith("--webhook-url=") for flag in flags),
            kubeconfig=service_account_config(sup, NAMESPACE, pod["serviceAccountName"]),
            **options,
        )
        for probe in {"startupProbe", "livenessProbe", "readinessProbe"} & container.keys():
            assert daemon.get(container[probe]["httpGet"]["path"])[0] == 200
        return daemon

    return run
