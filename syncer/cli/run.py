"""syncer run"""

import asyncio
import functools
import re
import signal
from pathlib import Path
from typing import Any

import click
from yarl import URL

from syncer import daemon, telemetry
from syncer.cli.common import CommandError, Target, run_async, with_target
from syncer.rules.shards import MAX_SHARDS, Shard
from syncer.web.certificate import read_folder
from syncer.web.server import Address, CannotListen


def _address(text: str) -> Address:
    parts = re.fullmatch(r"(?:\[(.+)\]|([^:]*)):(\d{1,5})", text)
    if not parts or int(parts[3]) > 65535:
        raise ValueError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:8080 or :8080")
    return Address(parts[1] or parts[2] or None, int(parts[3]))


def _shard(text: str) -> Shard:
    parts = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text)
    if not parts or not int(parts[1]) < int(parts[2]) <= MAX_SHARDS:
        raise ValueError(f"{text!r} is not I/N, with I from 0 to N-1 and N at most {MAX_SHARDS}")
    return Shard(int(parts[1]), int(parts[2]))


def _https_url(text: str) -> str:
    url = URL(text)
    if url.scheme != "https" or not url.host or url.user or url.query_string or url.fragment:
        raise ValueError(f"{text!r} is not https://HOST[:PORT][/PATH]")
    return str(url).rstrip("/")


def _certificate_folder(text: str) -> Path:
    try:
        read_folder(Path(text))
    except OSError as error:
        raise ValueError(f"{error.filename}: {error.strerror}") from None
    return Path(text)


_ADDRESS: dict[str, Any] = {"type": _address, "metavar": "HOST:PORT", "show_default": True}


@click.command()
@with_target
@click.option(
    "--metrics-bind-address", default="127.0.0.1:8080", help="/metrics, /healthz, /readyz.", **_ADDRESS
)
@click.option(
    "--webhook-url", type=_https_url, metavar="URL", help="Where tenants reach admission. Default: off."
)
@click.option("--webhook-bind-address", default="127.0.0.1:9443", help="Where admission listens.", **_ADDRESS)
@click.option(
    "--webhook-cert-dir",
    type=_certificate_folder,
    metavar="DIR",
    help="tls.crt, tls.key, and ca.crt unless a public CA signed them.",
)
@click.option("--leader-elect", is_flag=True, help="Sync only while holding the Lease.")
@click.option("--shard", type=_shard, default="0/1", metavar="I/N", help="Serve this share of the tenants.")
@click.option("--log-level", type=click.Choice(["debug", "info", "warning", "error"], False), default="info")
@click.option(
    "--log-format", type=click.Choice(["json", "console"], False), help="Default: console on a terminal."
)
def run(target: Target, log_level: str, log_format: str | None, **flags: Any) -> None:
    """Run the daemon."""
    options = daemon.Options(settings_file=target.settings_file, **flags)
    if options.webhook_cert_dir and not options.webhook_url:
        raise CommandError("--webhook-cert-dir needs --webhook-url")
    telemetry.configure_logging(log_level, log_format)
    try:
        run_async(_run(target, options))
    except CannotListen as error:
        raise CommandError(str(error)) from None


async def _run(target: Target, options: daemon.Options) -> None:
    stop, hurry = asyncio.Event(), asyncio.Event()

    def on_signal(number: signal.Signals) -> None:
        if number == signal.SIGINT or stop.is_set():
            hurry.set()
        stop.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, functools.partial(on_signal, number))
    async with target.connect() as client:
        await daemon.run(client, target.settings, target.namespace, options, stop, hurry)
