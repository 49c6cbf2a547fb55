"""Packages from this machine's Debian mirror, unpacked into the cache. Nothing is installed."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "class-syncer")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout.strip()


def unpack(*packages):
    """A root filesystem of these packages and all that they depend on. Their install scripts are not run."""
    folder = CACHE / f"debian-{hashlib.sha256(repr(packages).encode()).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    root, downloads, complete = folder / "root", folder / "apt", folder / ".complete"
    with (folder / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(root, ignore_errors=True)
            for archive in _download(packages, downloads):
                run("dpkg-deb", "--extract", archive, root)
            shutil.rmtree(downloads)
            complete.touch()
    return root


def _download(packages, folder):
    for name in ("lists", "archives"):
        (folder / name / "partial").mkdir(parents=True, exist_ok=True)
    (folder / "status").touch()  # empty, so that apt takes nothing for installed
    (folder / "apt.conf").write_text(
        f'Dir::State "{folder}"; Dir::State::status "{folder}/status"; Dir::Cache "{folder}";\n'
        # The machine's hooks would refresh the machine's own caches.
        "#clear APT::Update::Post-Invoke-Success;\n#clear APT::Update::Post-Invoke;\n"
    )
    apt = ("apt-get", f"--config-file={folder}/apt.conf")
    subprocess.run([*apt, "update"], capture_output=True, check=False)  # another source may be out of reach
    run(*apt, "install", "--yes", "--download-only", "--no-install-recommends", *packages)
    return sorted((folder / "archives").glob("*.deb"))
