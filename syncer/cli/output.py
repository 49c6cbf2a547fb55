"""How the commands print: tables for people, and JSON for programs."""

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from syncer.rules.text import plain

Row = Sequence[object]

output_option = click.option(
    "-o", "--output", type=click.Choice(["table", "json"], False), default="table", show_default=True
)


def age(moment: str) -> str:
    seconds = max(int((datetime.now(UTC) - datetime.fromisoformat(moment.upper())).total_seconds()), 0)
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length}{unit}"
    return f"{seconds}s"


def warn(text: str) -> None:
    click.secho(text, fg="yellow", err=True)


def print_json(document: object) -> None:
    json.dump(document, sys.stdout, indent=2)  # piece by piece: it may be tens of megabytes
    click.echo()


def print_table(headings: str, rows: Iterable[Row]) -> None:
    """Only the last column wraps, and only on a terminal: in a pipe, one row is one line."""
    cells = [["-" if cell in (None, "") else plain(str(cell), 2000) for cell in row] for row in rows]
    if not cells:
        return
    console = Console(width=None if sys.stdout.isatty() else 100_000)
    table, names = Table(box=None, pad_edge=False), headings.split()
    widths = [max(map(len, column)) + 2 for column in zip(names, *cells, strict=True)]
    has_room = sum(widths[:-1]) + 20 <= console.width  # if not, every column folds, and none is cut
    for name in names:
        table.add_column(name, overflow="fold", no_wrap=has_room and name != names[-1])
    for row in cells:
        table.add_row(*map(Text, row))
    with console.capture() as captured:
        console.print(table)
    click.echo("".join(line.rstrip() + "\n" for line in captured.get().splitlines()))
