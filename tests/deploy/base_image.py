"""buildah with no engine and no registry: the base image is made from this machine's Debian mirror."""

import fcntl
import os
import resource
import shutil
import ssl
import subprocess
from pathlib import Path

from syncer.sandbox import binaries

BASE = "localhost/class-syncer-test-base"
_PACKAGES = "python3-pip,python3-venv,python-is-python3"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout.strip()


def buildah_environment(folder):
    """Images and containers are kept in `folder`, apart from this machine's own."""
    assert os.geteuid() == 0, "debootstrap, and buildah without an engine, need root"
    programs = binaries.fetch("buildah==1.43.0", "netavark==1.17.2")
    storage, policy = folder / "storage.conf", folder / ".config/containers/policy.json"
    storage.write_text(f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/graph"\nrunroot = "{folder}/run"\n')
    policy.parent.mkdir(parents=True)
    policy.write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
    # It looks for netavark even where it sets up no network, and asks for higher limits than a VM may give.
    limits = {"nproc": resource.RLIMIT_NPROC, "nofile": resource.RLIMIT_NOFILE}
    ulimits = ["{}={}:{}".format(name, *resource.getrlimit(limit)) for name, limit in limits.items()]
    engine = folder / "containers.conf"
    engine.write_text(
        f"[containers]\ndefault_ulimits = {ulimits}\n"
        f'[engine]\nhelper_binaries_dir = ["{programs.parent}/lib/podman"]\n'
    )
    return {
        **os.environ,
        "PATH": f"{programs}:{os.environ['PATH']}",
        "HOME": str(folder),
        "BUILDAH_ISOLATION": "chroot",
        "CONTAINERS_CONF": str(engine),
        "CONTAINERS_STORAGE_CONF": str(storage),
    }


def make_base(environment):
    container = run("buildah", "from", "scratch", env=environment)
    run("buildah", "add", container, _root_filesystem(), "/", env=environment)
    run("buildah", "config", "--env=PATH=/usr/local/bin:/usr/bin:/bin", container, env=environment)
    run("buildah", "commit", "--rm", container, BASE, env=environment)


def _root_filesystem():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "class-syncer", "base-image")
    cache.mkdir(parents=True, exist_ok=True)
    root, complete = cache / "root", cache / ".complete"
    with (cache / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(root, ignore_errors=True)
            _debootstrap(cache, root)
            complete.touch()
    # pip in the build must trust what pip on this machine trusts.
    shutil.copy(ssl.get_default_verify_paths().cafile, root / "etc/ssl/certs/ca-certificates.crt")
    return root


def _debootstrap(cache, root):
    """It is unpacked into the cache, so that nothing is installed on the machine."""
    (cache / "lists/partial").mkdir(parents=True, exist_ok=True)
    apt = ("apt-get", f"--option=Dir::State::Lists={cache}/lists", f"--option=Dir::Cache={cache}")
    subprocess.run([*apt, "update"], capture_output=True, check=False)  # another source may be out of reach
    mirror = run(*apt, "download", "--print-uris", "debootstrap").split("'")[1].partition("/pool/")[0]
    run(*apt, "download", "debootstrap", cwd=cache)
    run("dpkg-deb", "--extract", max(cache.glob("debootstrap_*.deb")), cache / "tool")
    run(
        cache / "tool/usr/sbin/debootstrap",
        *("--variant=minbase", f"--include={_PACKAGES}", "bookworm", root, mirror),
        env={**os.environ, "DEBOOTSTRAP_DIR": f"{cache}/tool/usr/share/debootstrap"},
    )
    shutil.rmtree(root / "var/cache/apt/archives")
