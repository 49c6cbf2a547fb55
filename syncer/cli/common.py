"""What the commands that talk to super share."""

import asyncio
import contextlib
import functools
import re
import resource
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import click
import structlog
import uvloop

from syncer import settings, telemetry
from syncer.kube.auth import own_credentials
from syncer.kube.client import Client
from syncer.kube.errors import ApiError, KubeError
from syncer.rules.kinds import KINDS
from syncer.rules.text import plain
from syncer.settings import Settings, SettingsError, SettingsFile
from syncer.supercluster.platforms import PLATFORMS

T = TypeVar("T")
# DNS lookups run on threads. With only a few, tenants with slow DNS would hold up the rest.
_RESOLVER_THREADS = 256
_MOST_OPEN_FILES = 2**20


class CommandError(click.ClickException):
    exit_code = 2


@dataclass(frozen=True)
class Target:
    settings_file: SettingsFile | None
    namespace: str
    kubeconfig: str | None
    context: str | None

    @property
    def settings(self) -> Settings:
        return self.settings_file.settings if self.settings_file else Settings()

    @contextlib.asynccontextmanager
    async def connect(self) -> AsyncIterator[Client]:
        try:
            endpoint = await own_credentials.load(self.kubeconfig, self.context)
        except KubeError as error:
            raise CommandError(f"--kubeconfig{' or --context' * bool(self.context)}: {error}") from None
        async with Client(endpoint, "super") as client:
            yield client


def load_settings(path: Path) -> SettingsFile:
    try:
        return settings.load(path, KINDS, PLATFORMS)
    except SettingsError as error:
        raise CommandError(plain(str(error), 2000)) from None


def with_target(command: Callable[..., None]) -> Callable[..., None]:
    @click.option("--config", type=click.Path(path_type=Path), metavar="FILE", help="The settings file.")
    @click.option(
        "--kubeconfig", metavar="FILE", help="For super. Else KUBECONFIG, in-cluster, ~/.kube/config."
    )
    @click.option("--context", help="The kubeconfig's context.")
    @click.option("--namespace", help="The daemon's own. Default: the pod's, else class-syncer.")
    @functools.wraps(command)
    def wrapper(
        config: Path | None, kubeconfig: str | None, context: str | None, namespace: str | None, **rest: Any
    ) -> None:
        namespace = namespace or own_credentials.pod_namespace() or "class-syncer"
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
            raise CommandError(f"--namespace: {namespace!r} is not the name of a namespace")
        command(Target(load_settings(config) if config else None, namespace, kubeconfig, context), **rest)

    return wrapper


async def unless_forbidden(read: Awaitable[T]) -> T | None:
    """For what a command can do without."""
    try:
        return await read
    except ApiError as error:
        if error.status != 403:
            raise
        return None


def run_async(work: Coroutine[Any, Any, T]) -> T:
    async def prepared() -> T:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_RESOLVER_THREADS))
        return await work

    if not structlog.is_configured():  # by default it writes to stdout, among the command's own output
        telemetry.configure_logging("info", "console")
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError, OSError):  # the daemon warns later if the limit is too low
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if hard > 0 else _MOST_OPEN_FILES, hard))
    try:
        return uvloop.run(prepared())
    except (KubeError, SettingsError) as error:
        raise CommandError(plain(str(error), 2000)) from None
