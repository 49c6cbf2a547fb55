"""The Dockerfile's steps without a container engine, and the other ways to install."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from syncer import __version__
from tests.deploy.base_image import run
from tests.deploy.chart import ROOT
from tests.support.daemon import common_flags, sealed_environment
from tests.support.objects import CLASSES, published

PREFIX = "/opt/syncer"
STEPS = [
    line.partition(" ")[::2] for line in (ROOT / "Dockerfile").read_text().splitlines() if line[:1].isupper()
]


def build(folder):
    """Follow the first stage's COPY and RUN lines, and return what it hands to the second."""
    source, prefix = folder / "src", folder / "prefix"
    admitted = (ROOT / "Dockerfile.dockerignore").read_text().splitlines()
    for instruction, rest in STEPS:
        words = shlex.split(rest.replace(PREFIX, str(prefix)))
        if instruction == "COPY" and not rest.startswith("--from"):
            target = source / words.pop()
            target.mkdir(parents=True, exist_ok=True)
            for name in words:
                assert f"!{name}" in admitted
                if (ROOT / name).is_dir():
                    shutil.copytree(ROOT / name, target, dirs_exist_ok=True)
                else:
                    shutil.copy(ROOT / name, target)
        elif instruction == "RUN":
            assert words[0] == "python"
            run(sys.executable, *words[1:], cwd=source)
    shutil.rmtree(source)
    return prefix


def pins(lines):
    return {re.sub(r"[-_.]", "-", line.lower()) for line in lines if "==" in line}


def test_the_dockerfiles_steps_install_a_working_command_with_pinned_dependencies(sup, tenant, tmp_path):
    prefix = build(tmp_path)
    installed = run(sys.executable, "-m", "pip", "--python", prefix, "list", "--format=freeze").splitlines()
    pinned = (ROOT / "config/constraints.txt").read_text().splitlines()
    assert pins(installed) - pins(pinned) == pins([f"class-syncer=={__version__}"])

    sup.create(CLASSES, published("fast"))
    sup.register(tenant)
    [entrypoint] = json.loads(dict(STEPS)["ENTRYPOINT"])
    command = prefix / "bin" / entrypoint
    options = {"cwd": tmp_path, "env": sealed_environment(tmp_path)}
    run(command, *json.loads(dict(STEPS)["CMD"]), "--help", **options)
    plan = [command, "plan", *common_flags(tmp_path, sup.config(), {})]
    done = subprocess.run(plan, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 1, done.stderr
    assert "fast" in done.stdout


def test_the_image_names_a_user_that_the_kubelet_can_verify():
    assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", dict(STEPS)["USER"])


def test_pip_installs_from_git(tmp_path):
    target = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", f"--target={target}", f"git+{ROOT.as_uri()}")
    options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(target)}}
    found = run(sys.executable, "-c", "import syncer; print(syncer.__file__)", **options)
    assert Path(found.strip()).is_relative_to(target)
    assert __version__ in run(target / "bin/syncer", "--version", **options)
