"""buildah with no engine and no registry: the base image is made from this machine's Debian mirror."""

import os
import resource
import shutil
import ssl

from syncer.sandbox import binaries
from tests.deploy.debian import run, unpack

BASE = "localhost/class-syncer-test-base"
_PACKAGES = ("base-files", "coreutils", "dash", "python3-pip", "python3-venv", "python-is-python3")


def buildah_environment(folder):
    """Images and containers are kept in `folder`, apart from this machine's own."""
    assert os.geteuid() == 0, "buildah without an engine needs root"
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
    root = unpack(*_PACKAGES)
    # The official base comes with bytecode, and a read-only filesystem cannot keep it later.
    run("chroot", root, "/usr/bin/python", "-m", "compileall", "-q", "/usr/lib/python3.11")
    # pip in the build must trust what pip on this machine trusts.
    shutil.copy(ssl.get_default_verify_paths().cafile, root / "etc/ssl/certs/ca-certificates.crt")
    return root
