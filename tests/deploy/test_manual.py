"""Every example in the manual, taken from its page. Those that need the tour are in test_sandbox.py."""

import json
import re
import signal

import pytest
import yaml
from click.testing import CliRunner

from syncer.cli import main
from syncer.sandbox import binaries
from syncer.sandbox.process import free_port
from tests.deploy.chart import CHART, ROOT, helm
from tests.deploy.manual import BLOCKS, SPANS, Reader, block, blocks
from tests.support.objects import NAMESPACE, crd
from tests.support.waiting import eventually

RED = "kubectl --kubeconfig red.kubeconfig"
VALUES = yaml.safe_load((ROOT / CHART / "values.yaml").read_text())


def test_every_block_is_of_a_kind_that_is_tested():
    assert {language for language, _ in BLOCKS} == {"sh", "yaml", "console", "text"}
    assert len(blocks("text")) == 1, "only the README's picture is not an example"


@pytest.mark.parametrize("text", blocks("yaml"), ids=lambda text: text.partition(":")[0])
def test_yaml_is_accepted_by_what_would_read_it(text, request, tmp_path):
    def written(name, content):
        (tmp_path / name).write_text(content)
        return tmp_path / name

    document = yaml.safe_load(text)
    if "apiVersion" in document:
        done = request.getfixturevalue("sup").kubectl("apply", "--dry-run=server", "-f", "-", stdin=text)
        assert done.returncode == 0, done.stderr
        return
    values = document if document.keys() <= VALUES.keys() else {"settings": document}
    rendered = helm("template", CHART, f"--values={written('values.yaml', yaml.safe_dump(values))}").stdout
    assert rendered != helm("template", CHART).stdout
    result = CliRunner().invoke(main, ["validate", f"--config={written('example.yaml', text)}"])
    assert result.exit_code == 0, result.output


def test_commands_and_values_within_sentences_exist(sup, tmp_path):
    """Most have placeholders or need a situation, so each is only parsed by its program."""
    reader = Reader(tmp_path, KUBECONFIG=str(sup.plane.kubeconfig))
    found = set()
    for span in SPANS:
        program, *words = span.replace("'", "").split()
        if not words:
            continue
        if program == "syncer":
            result = CliRunner().invoke(main, [*words, "--help"])
            assert result.exit_code == 0, (span, result.output)
        elif program == "--set":
            helm("template", CHART, program, *words)
        elif program == "make":
            reader.shell(span)
        elif program in ("kubectl", "helm"):
            reader.shell(f'PATH="{binaries.kubernetes()}:$PATH" {span.removesuffix(" --")} --help')
        found.add(program)
    assert found >= {"syncer", "--set", "make", "kubectl", "helm"}


@pytest.fixture
def reader(tmp_path):
    """A reader at a sandbox of their own."""
    reader = Reader(tmp_path)
    sandbox = reader.start("--no-tour")
    try:
        sandbox.wait_until(lambda: "Ctrl-C" in sandbox.log.read_text())
        reader.run(". sandbox/env")
        yield reader
    finally:
        assert sandbox.stop(signal.SIGINT) == 0


def test_a_reader_goes_from_the_install_to_the_removal(reader):
    """In the order of docs/sandbox.md, with every other command of the manual on the way."""
    run, shell = reader.run, reader.shell

    def shows(text, command):
        eventually(lambda: text in shell(command), 70)

    def mount_settings():
        shell(block("syncer run").splitlines()[0])

    run("make sandbox")
    run("helm install")
    webhook = f"127.0.0.1:{free_port()}"
    daemon = reader.start(
        "syncer run",
        f"--metrics-bind-address=127.0.0.1:{free_port()}",
        f"--webhook-bind-address={webhook}",
        f"--webhook-url=https://{webhook}",
    )
    try:
        # A controller would fill in the token.
        token = f"{RED} -n kube-system create token class-syncer"
        patch = f"""--patch '{{"stringData": {{"token": "'$({token})'"}}}}'"""
        shell(f"{RED} apply -f config/tenant-rbac.yaml -f config/tenant-rbac-catalogue.yaml")
        shell(f"{RED} -n kube-system patch secret class-syncer-token {patch}")
        shell("KUBECONFIG=sandbox/tenant-1.kubeconfig")
        run("set-credentials")
        shell(". sandbox/env")
        assert "serviceaccount:kube-system:class-syncer" in shell(f"{RED} auth whoami")

        daemon.wait_until(lambda: "class-syncer-status" in shell(f"kubectl -n {NAMESPACE} get leases"))
        run("create secret generic", also=[1])
        shell("cp sandbox/tenant-1.kubeconfig red.kubeconfig")
        shows("class-syncer.red", f"kubectl -n {NAMESPACE} get tenantstatuses")
        run("--for=condition=Ready")
        eventually(
            lambda: shell(block("sandbox/tenant.yaml").strip() + " --dry-run=server").count("Warning:") == 2
        )
        run("sandbox/tenant.yaml")

        assert re.search(r"remove +StorageClass +local-storage", run("/dev/stdin", also=[1]))
        run("settings.mode=enforce")
        (reader.folder / "values.yaml").write_text("settings: {shareCatalogue: true, withdrawDelay: 1s}")
        run("syncer validate", also=[1])
        mount_settings()
        shows("RemovalScheduled", f"{RED} get events")
        shows("local-storage", f"{RED} -n kube-system get cm")
        shows("class-syncer-catalogue", f"{RED} -n kube-public get cm")
        shell("KUBECONFIG=red.kubeconfig")
        eventually(lambda: "Mode: enforce" in run(".data.summary"))
        assert "no-provisioner" in run("class-syncer/removed=true")
        shell(". sandbox/env")

        shows("ClassNotOffered", f"kubectl -n {NAMESPACE} get tenantstatuses -o yaml")
        assert "default/data" in run("is the fleet well?", also=[1])
        run("storageclass fast")
        shows("Resolved", f"{RED} get events")
        shell(f"{RED} delete pvc data --timeout=30s")

        run("stage=trial")
        run("is-default-class=true")
        run("retire-on=")
        shows("Deprecated", f"{RED} get events")
        run("retire-on-")
        run("class-syncer/aliases")
        shows("gp2", f"{RED} get storageclasses")
        assert '"standard" deleted' in run("--users &&")
        shows("Withdrawn", f"{RED} get events")

        for kind in ("ServiceMonitor", "PrometheusRule"):
            definition = json.dumps(crd("monitoring.coreos.com", kind, f"{kind.lower()}s"))
            shell(f"kubectl create -f - <<< '{definition}'")
            shows(kind, "kubectl get --raw /apis/monitoring.coreos.com/v1")
        run("serviceMonitor.enabled")
        run("image.tag")
    finally:
        stopped = daemon.stop(signal.SIGINT)
    assert (stopped, "Traceback" in daemon.log.read_text()) == (0, False)

    shell(f"{RED} get validatingwebhookconfiguration class-syncer -o yaml > webhook.yaml")
    assert "webhook removed" in run("--tenant class-syncer/red")
    shell(f"{RED} create -f webhook.yaml")  # so that the whole removal has it to remove
    run("helm uninstall")
    assert "class-syncer" not in shell(f"{RED} get validatingwebhookconfigurations")
    assert "class-syncer" not in shell("kubectl get crd,clusterroles,clusterrolebindings")

    # A controller would finish the namespace's deletion.
    finished = json.dumps({"metadata": {"name": NAMESPACE}})
    shell(f"kubectl replace --raw /api/v1/namespaces/{NAMESPACE}/finalize -f - <<< '{finished}'")
    assert "deployment.apps/class-syncer created" in run("apply -k")
    assert "configmap/class-syncer-settings configured" in run("helm template")
    assert set(blocks("sh")) - reader.done == {block("pip install")}, "an example was not run"
