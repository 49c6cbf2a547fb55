"""Following real files, on a clock that the test moves."""

import asyncio
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from prometheus_client import REGISTRY
from structlog.testing import capture_logs

from syncer import settings, settings_follower, telemetry
from syncer.rules.kinds import KINDS
from syncer.settings_follower import Follower, follow_settings
from syncer.supercluster.platforms import PLATFORMS


class Followed:
    def __init__(self, path):
        self.path, self.now, self.applied = path, 0.0, []

    def start(self, text):
        self.path.write_text(text)
        telemetry.SETTINGS_VALID.set(1)
        self._follower = Follower(settings.load(self.path, KINDS, PLATFORMS), self.applied.append)

    async def after(self, seconds=10):
        """The contacts of the settings that were applied meanwhile, and the metric."""
        self.applied.clear()
        end = self.now + seconds
        while self.now < end:
            self.now += (await self._follower.reconcile("")).seconds
        return [each.contact for each in self.applied], REGISTRY.get_sample_value("syncer_settings_valid")


@pytest.fixture
def logs(monkeypatch):
    with capture_logs() as lines:
        monkeypatch.setattr(settings_follower, "log", settings_follower.structlog.get_logger())
        yield lines


@pytest.fixture
def file(tmp_path, monkeypatch, logs):
    followed = Followed(tmp_path / "settings.yaml")
    monkeypatch.setattr(settings_follower, "time", SimpleNamespace(monotonic=lambda: followed.now))
    return followed


async def test_a_change_is_found_by_content_however_it_was_made(file, tmp_path):
    file.start("contact: a")
    assert await file.after() == ([], 1)
    before = file.path.stat()
    file.path.write_text("contact: b")
    os.utime(file.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert await file.after() == (["b"], 1)
    (tmp_path / "new").write_text("contact: c")
    (tmp_path / "new").replace(file.path)
    assert await file.after() == (["c"], 1)
    file.path.write_text("{}")
    assert await file.after() == ([""], 1)


async def test_the_valid_first_half_of_a_file_and_a_brief_absence_change_nothing(file, logs):
    file.start("contact: a")
    file.path.unlink()
    assert await file.after(2) == ([], 1)
    with file.path.open("w", buffering=1) as writer:
        writer.write("mode: enforce\n")
        assert await file.after(2) == ([], 1)
        writer.write("contact: b\n")
    assert await file.after() == (["b"], 1)
    assert [line["log_level"] for line in logs] == ["info"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_text("contact: b\ngracePeriod: soon"), "gracePeriod: 'soon'"),
        (lambda path: path.write_text("contact: b\npolicies: [{na"), "not valid YAML"),
        (lambda path: path.write_text(""), "it is empty"),
        (lambda path: path.write_text("# Settings\n---\n"), "it is empty"),
        (Path.unlink, "No such file"),
        (lambda path: (path.unlink(), os.mkfifo(path)), "no longer a regular file"),
    ],
)
async def test_an_unusable_file_changes_nothing_and_is_reported_once(file, logs, spoil, cause):
    file.start("contact: a")
    spoil(file.path)
    assert await file.after(30) == ([], 0)
    [line] = logs
    assert (line["log_level"], cause in line["error"]) == ("error", True)
    file.path.unlink(missing_ok=True)
    file.path.write_text("contact: a")
    assert await file.after() == (["a"], 1)


async def test_sources_and_kinds_wait_for_a_restart_and_the_rest_does_not(file, logs):
    file.start("kinds: [StorageClass, CSIDriver]")
    file.path.write_text("contact: b\nsources: [virtualcluster, secret]")
    assert await file.after() == (["b"], 0)
    assert "sources and kinds needs a restart" in logs[-1]["event"]
    file.path.write_text("contact: c\nkinds: [csidriver, StorageClass]")
    assert await file.after() == (["c"], 1)


async def test_a_pipe_or_a_descriptor_is_read_once(tmp_path, logs):
    reader, writer = os.pipe()
    os.write(writer, b"{}")
    os.close(writer)
    (tmp_path / "link").symlink_to(f"/dev/fd/{reader}")
    (tmp_path / "redirected").write_text("{}")
    with os.fdopen(reader), (tmp_path / "redirected").open() as regular:
        for path in (tmp_path / "link", Path(f"/dev/fd/{regular.fileno()}")):
            logs.clear()
            await asyncio.wait_for(follow_settings(settings.load(path, KINDS, PLATFORMS), print), 30)
            assert "read only once" in logs[0]["event"]
