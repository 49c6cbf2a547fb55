"""The installed package on conda-forge's Pythons, which have no os.memfd_create and their own OpenSSL."""

import pytest

from syncer.sandbox import binaries
from tests.cluster.helpers import has_classes
from tests.deploy.chart import ROOT
from tests.deploy.test_image import run
from tests.support import daemon
from tests.support.objects import CLASSES, published, storage_class
from tests.support.waiting import eventually


@pytest.mark.soak
@pytest.mark.parametrize("version", ["3.11.17", "3.12.15", "3.13.16", "3.14.8"])
def test_it_publishes_and_admits_with_client_certificates(version, sup, tenant, start, tmp_path, monkeypatch):
    run(binaries.fetch(f"python=={version}") / "python", "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv/bin"
    run(programs / "pip", "install", f"--constraint={ROOT / 'config/constraints.txt'}", ROOT)
    monkeypatch.setattr(daemon, "SYNCER", [programs / "syncer"])
    monkeypatch.delenv("PYTHONPATH", raising=False)
    sup.create(CLASSES, published("standard"))
    sup.register(tenant)
    running = start(admission=True).wait_for("synced")
    has_classes(tenant, "standard")
    eventually(lambda: tenant.call("POST", f"{CLASSES}?dryRun=All", storage_class("own"))[0] >= 400)
    assert running.stop() == 0
    assert "Warning:" not in running.text()
    plan = daemon.run_command(tmp_path, "plan", *daemon.common_flags(tmp_path, sup.config(), {}))
    assert plan.returncode == 0, plan.stderr
