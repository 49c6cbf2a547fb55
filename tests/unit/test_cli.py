import socket

import pytest
import yaml
from click.testing import CliRunner

from syncer import __version__
from syncer.cli import main
from tests.support.daemon import run_command


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run --shard=2/2", "--shard"),
        ("run --webhook-url=http://127.0.0.1", "--webhook-url"),
        ("run --webhook-url=https://127.0.0.1 --webhook-cert-dir={folder}", "tls.crt"),
        ("run --metrics-bind-address=8080", "--metrics-bind-address"),
        ("run --namespace=a/b", "--namespace"),
        ("run --config={folder}/missing.yaml", "missing.yaml: No such file"),
        ("run --config={folder}/bad.yaml", "mode: unknown value"),
        ("validate --config={folder}/bad.yaml", "mode: unknown value"),
        ("validate --config=/dev/null", "{} asks for the defaults"),
        ("validate", "--config"),
        ("run", "~/.kube/config does not exist"),
        ("plan --kubeconfig={folder}/bad.yaml", "--kubeconfig"),
        ("run --kubeconfig={folder}/kubeconfig --context=other", "--context"),
        ("run --kubeconfig={folder}/kubeconfig --metrics-bind-address=127.0.0.1:{port}", "cannot listen"),
    ],
)
def test_a_wrong_flag_or_setting_exits_2_with_one_message(words, message, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": f"https://127.0.0.1:{port}"}}],
        }
        (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
        (tmp_path / "bad.yaml").write_text("mode: strict")
        result = run_command(tmp_path, *words.format(folder=tmp_path, port=port).split())
    assert (result.returncode, result.stderr.count("Error:")) == (2, 1)
    assert message in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("policies: [{name: a}]\nexceptions: [{tenants: [a/b], offer: [c], until: 2999-01-01}]", None),
        ("policies: [{name: all}, {name: gold}]", "policy gold is shadowed"),
        (
            "exceptions: [{name: old, tenants: [a/b], offer: [c], until: 2020-01-01}]",
            "old expired on 2020-01-01",
        ),
        ("exceptions: [{tenants: [a/b]}]", "exceptions[0] adds nothing"),
        ("{}", None),
    ],
)
def test_validate_needs_no_cluster_and_a_warning_does_not_fail_it(text, warning, tmp_path):
    (tmp_path / "settings.yaml").write_text(text)
    result = CliRunner().invoke(main, ["validate", f"--config={tmp_path}/settings.yaml"])
    assert (result.exit_code, "is valid" in result.stdout) == (0, True)
    assert [warning in line for line in result.stderr.splitlines()] == [True] * bool(warning)


def test_version(tmp_path):
    assert run_command(tmp_path, "--version").stdout == f"class-syncer {__version__}\n"


def test_the_sandbox_says_what_its_assets_folder_lacks(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    result = CliRunner().invoke(main, ["sandbox", "--once"])
    assert (result.exit_code, "has no etcd, kube-apiserver, kubectl" in result.output) == (2, True)
