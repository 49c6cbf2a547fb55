"""What `status` and `usage` share: reading the TenantStatus objects, and printing them."""

import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from syncer.cli.common import Failure
from syncer.kube import discovery
from syncer.kube.client import Client, Json
from syncer.kube.errors import ApiError
from syncer.kube.listing import Collection, read_all
from syncer.rules.messages.text import plain
from syncer.rules.tenant_status import GROUP, PLURAL
from syncer.source import heartbeat, statuses
from syncer.source.heartbeat import Liveness

output_option = click.option(
    "-o", "--output", type=click.Choice(["table", "json"], False), default="table", show_default=True
)


class Snapshot(NamedTuple):
    namespace: str
    tenants: list[Json]  # each one's status, and `stale` if no daemon keeps it up to date
    shards: list[Liveness]

    @property
    def is_running(self) -> bool:
        return all(each.is_running for each in self.shards)

    def daemon(self) -> Json:
        shards = [
            {"shard": str(shard), "running": runs, "lastSeen": seen} for shard, runs, seen, _ in self.shards
        ]
        return {"running": self.is_running, "shards": shards}

    def why_incomplete(self) -> str | None:
        if not self.is_running:
            return None
        if any(each.tenants is None for each in self.shards):
            return "The daemon has not read all registrations, so tenants may be missing. Its log says why."
        missing = sum(each.tenants or 0 for each in self.shards) - len(self.tenants)
        return f"Tenants that are registered and have no status yet: {missing:,}." if missing > 0 else None

    def warn_if_stopped(self) -> None:
        for shard, is_running, last_seen, _ in self.shards:
            if is_running:
                continue
            which = f" for shard {shard}" if shard.of > 1 else ""
            when = (
                f"It was last seen {age(last_seen)} ago" if last_seen else "None was ever seen (--namespace?)"
            )
            text = (
                f"No daemon is running{which} in namespace {self.namespace}, or it cannot write statuses. "
                f"{when}, so what is shown of its tenants is old or missing."
            )
            click.secho(text, fg="yellow", err=True)


async def read(client: Client, namespace: str) -> Snapshot:
    found: list[Json] = []
    paths = statuses.collection(namespace).paths
    try:
        await read_all(
            client, Collection(PLURAL, paths), paths[0], lambda obj: found.append(obj.get("status", {}))
        )
    except ApiError as error:
        if error.status != 404 or await discovery.serves_any(client, paths):
            raise
        raise Failure(
            f"This cluster lacks the CRD {PLURAL}.{GROUP}. If it is the super cluster, upgrade the chart or "
            "apply the manifests again. `syncer plan` works without it."
        ) from None
    shards = await heartbeat.read_liveness(client, namespace)
    stopped = [each.shard for each in shards if not each.is_running]
    tenants = [
        {**status, "stale": any(shard.serves(status["tenant"]) for shard in stopped)}
        for status in found
        if status
    ]
    return Snapshot(namespace, sorted(tenants, key=lambda status: status["tenant"]), shards)


def age(moment: str) -> str:
    seconds = max(int((datetime.now(UTC) - datetime.fromisoformat(moment.upper())).total_seconds()), 0)
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length}{unit}"
    return f"{seconds}s"


def print_table(headings: str, rows: Sequence[Sequence[object]]) -> None:
    """Only the last column wraps, and only on a terminal: in a pipe, one row is one line."""
    if not rows:
        return
    console = Console(width=None if sys.stdout.isatty() else 100_000)
    table, names = Table(box=None, pad_edge=False), headings.split()
    cells = [["-" if cell in (None, "") else plain(str(cell), 2000) for cell in row] for row in rows]
    widths = [max(map(len, column)) + 2 for column in zip(names, *cells, strict=True)]
    has_room = sum(widths[:-1]) + 20 <= console.width  # if not, every column folds, and none is cut
    for name in names:
        table.add_column(name, overflow="fold", no_wrap=has_room and name != names[-1])
    for row in cells:
        table.add_row(*map(Text, row))
    with console.capture() as captured:
        console.print(table)
    click.echo("".join(line.rstrip() + "\n" for line in captured.get().splitlines()))
