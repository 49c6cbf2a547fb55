"""`make release`, and the tour with its daemon running from that image."""

import contextlib
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from syncer import __version__
from syncer.sandbox.planes import ControlPlanes
from syncer.sandbox.tour import Tour
from tests.deploy.base_image import BASE, buildah_environment, make_base, run
from tests.deploy.chart import ROOT

IMAGE = f"localhost/class-syncer:{__version__}"


def users_of(argument):
    """The uid of each process of the image's command that has this argument."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            words = (process / "cmdline").read_text().split("\0")
            if argument in words and words[0].startswith("/opt/syncer/"):
                found.append(re.search(r"Uid:\s+(\d+)", (process / "status").read_text())[1])
    return found


def release(clone, environment):
    """In a copy, which spares the checkout's dist/, and with the packages and cache of this run."""
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "__pycache__", "dist"))
    installed = ("--old-file=.venv/dev.installed", f"BIN={Path(sys.executable).parent}")
    cache = {"XDG_CACHE_HOME": str(Path.home() / ".cache")}
    image = ("ENGINE=buildah", f"BASE={BASE}", f"IMAGE={IMAGE}", "ARGS=")  # not those of `make soak`
    run("make", "release", *installed, *image, cwd=clone, env=cache | environment)
    return list((clone / "dist" / __version__).iterdir())


@pytest.mark.soak
def test_the_tour_plays_with_the_daemon_from_the_image_as_its_own_user(tmp_path, capsys):
    environment = buildah_environment(tmp_path)
    make_base(environment)
    released = release(tmp_path / "clone", environment)
    assert sorted(file.suffix for file in released) == [".tgz", ".whl", ".yaml"]
    container = run("buildah", "from", "--pull=never", IMAGE, env=environment)
    entrypoint = run(
        "buildah", "inspect", "--format={{index .OCIv1.Config.Entrypoint 0}}", container, env=environment
    )

    state = tmp_path / "state"
    state.mkdir()
    # The tour writes the daemon's kubeconfig and settings for root alone, just before it starts it.
    program = [
        *("env", *(f"{key}={value}" for key, value in environment.items() if os.getenv(key) != value)),
        *("sh", "-c", 'chmod -R a+rX "$0" && exec "$@"', state),
        *("buildah", "run", f"--volume={state}:{state}:ro", container, "--", entrypoint),
    ]
    with contextlib.ExitStack() as cleanup:
        Tour(cleanup.enter_context(ControlPlanes(state)), 1, tmp_path, cleanup, program).play()
        assert users_of(f"--config={state}/settings.yaml") == ["65532"]
    assert "every outcome was as described" in capsys.readouterr().out
    assert "Traceback" not in (state / "syncer.log").read_text()
