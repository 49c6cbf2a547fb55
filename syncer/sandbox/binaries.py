"""Programs from conda-forge: pinned, fetched once and cached."""

import asyncio
import fcntl
import os
import sys
from pathlib import Path

KUBERNETES = "1.34.3"
ETCD = "3.4.16"
_PROGRAMS = ("etcd", "kube-apiserver", "kubectl")
_OWN_BUILD = f"Put {', '.join(_PROGRAMS)} in a folder and set KUBEBUILDER_ASSETS to it."


class SandboxError(Exception):
    """The sandbox cannot go on. The text says what to do."""


def kubernetes(version: str = KUBERNETES) -> Path:
    """The folder that holds etcd, kube-apiserver and kubectl."""
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    if assets and version == KUBERNETES:
        if missing := [name for name in _PROGRAMS if not os.access(Path(assets, name), os.X_OK)]:
            raise SandboxError(f"KUBEBUILDER_ASSETS={assets} has no {', '.join(missing)}. {_OWN_BUILD}")
        return Path(assets).resolve()
    return fetch(f"kubernetes-server=={version}", f"kubernetes-client=={version}", f"etcd=={ETCD}")


def fetch(*packages: str) -> Path:
    """The `bin` folder of an environment that holds these packages."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "class-syncer")
    prefix = cache / "_".join(packages).replace("==", "-")
    prefix.mkdir(parents=True, exist_ok=True)
    complete = prefix / ".complete"
    with (prefix / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            print(f"Fetching {', '.join(packages)} from conda-forge into {cache}", file=sys.stderr)
            asyncio.run(_install(packages, prefix))
            complete.touch()
    return prefix / "bin"


async def _install(packages: tuple[str, ...], prefix: Path) -> None:
    try:
        import rattler
        from rattler.exceptions import SolverError
    except ImportError:
        raise SandboxError(
            "The sandbox extra is not installed. Install again with [sandbox] after the package's name "
            "or path, as in: pip install '.[sandbox]'"
        ) from None
    try:
        records = await rattler.solve(
            ["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, show_progress=True)
    except SolverError as error:
        raise SandboxError(f"conda-forge has no build for this platform: {error}\n{_OWN_BUILD}") from None
    except Exception as error:  # rattler's other errors share no base class
        raise SandboxError(f"The download failed: {error}\nTry again, or: {_OWN_BUILD}") from None
