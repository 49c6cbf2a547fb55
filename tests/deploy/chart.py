"""The chart, through real helm. As a program, it writes the chart's version and the plain manifests."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import yaml

from syncer import __version__
from syncer.sandbox import binaries
from tests.support.daemon import sealed_environment
from tests.support.objects import NAMESPACE

ROOT = Path(__file__).parents[2]
CHART = "config/chart"
CHART_FILE = ROOT / CHART / "Chart.yaml"
MANIFESTS = ROOT / "config/manifests/class-syncer.yaml"
MONITORING = ROOT / CHART / "monitoring"
HELM_3, HELM_4 = "3.19.0", "4.2.0"


def helm(*words, values=None, cluster=None, check=True, version=HELM_3):
    command = [binaries.fetch(f"kubernetes-helm=={version}") / "helm", *words]
    if values is not None:
        command.append("--values=-")
    if cluster:
        command.append(f"--kubeconfig={cluster.plane.kubeconfig}")
    with tempfile.TemporaryDirectory() as home:
        done = subprocess.run(
            command,
            input=json.dumps(values),
            cwd=ROOT,
            env=sealed_environment(home),
            capture_output=True,
            text=True,
            check=False,
        )
    assert not check or done.returncode == 0, done.stderr
    return done


def template(check=True, **values):
    return helm("template", "class-syncer", CHART, f"--namespace={NAMESPACE}", values=values, check=check)


def render(kind, **values):
    """The chart's objects of one kind, by name."""
    objects = yaml.safe_load_all(template(**values).stdout)
    return {item["metadata"]["name"]: item for item in objects if item and item["kind"] == kind}


def versioned_chart_file():
    return re.sub(r"(?m)^(version|appVersion): .*", rf'\1: "{__version__}"', CHART_FILE.read_text())


def plain_manifests():
    return f"# Rendered from {CHART} by `make manifests`. Do not edit.\n{template().stdout}"


if __name__ == "__main__":
    CHART_FILE.write_text(versioned_chart_file())
    MANIFESTS.write_text(plain_manifests())
