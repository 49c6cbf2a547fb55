"""The tour, and what the README says of it."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from syncer.cli import main
from syncer.sandbox import binaries
from tests.deploy.base_image import run
from tests.deploy.chart import ROOT
from tests.deploy.manual import block, blocks
from tests.support.daemon import run_command, sealed_environment


def flat(text):
    return " ".join(text.split())


def test_the_tour_prints_what_the_readme_quotes_and_leaves_no_process(tmp_path, monkeypatch):
    binaries.kubernetes()
    monkeypatch.setenv("XDG_CACHE_HOME", os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"))
    result = run_command(tmp_path, "sandbox", "--once", "--tenants=1", f"--dir={tmp_path}")
    assert result.returncode == 0, result.stderr
    assert "Tenants: 1 ready." in result.stdout.partition("$ syncer status\n")[2]
    for shown in ("RemovalScheduled", "denied the request", "ClassNotOffered", "Retried", "The tour is over"):
        assert shown in result.stdout
    for text in blocks("console"):
        for quoted in text.removesuffix("...\n").split("\n\n"):
            assert flat(quoted) in flat(result.stdout)
    assert (tmp_path / "tenant-1.kubeconfig").exists()
    for command_line in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            assert bytes(tmp_path) not in command_line.read_bytes()


def test_a_sandbox_with_nothing_to_do_is_refused():
    result = CliRunner().invoke(main, ["sandbox", "--once", "--no-tour"])
    assert (result.exit_code, "cannot go with --no-tour" in result.output) == (2, True)


@pytest.mark.soak
@pytest.mark.parametrize("line", block("pip install").splitlines(), ids=["git", "wheel"])
def test_installed_as_the_readme_says_it_plays_the_tour_with_no_clone_and_no_cache(line, tmp_path):
    clone, programs = tmp_path / "clone", tmp_path / "venv/bin"
    run("git", "clone", "--quiet", ROOT, clone)
    run(sys.executable, "-m", "venv", programs.parent)
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    run("bash", "-c", f". {programs}/activate && {line}", cwd=clone, env=env)
    clone.rename(tmp_path / "gone")

    env = {**sealed_environment(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache"), "PYTHONPATH": ""}
    command = [programs / "syncer", "sandbox", "--once"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "Fetching" in done.stderr
    assert "The tour is over" in done.stdout
