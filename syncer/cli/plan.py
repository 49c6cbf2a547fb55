"""syncer plan"""

import json
import sys
from collections import Counter

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from syncer import survey
from syncer.cli.common import Failure, Target, progress, run_async, with_target
from syncer.rules.messages.text import plain
from syncer.survey import Report

_FIELDS = ("id", "state", "policy", "mode", "error", "changes", "notes")


@click.command()
@with_target
@click.option(
    "-o", "--output", type=click.Choice(["table", "json"], False), default="table", show_default=True
)
@click.option("--tenant", metavar="ID", help="Only this tenant, as NAMESPACE/NAME.")
def plan(target: Target, output: str, tenant: str | None) -> None:
    """Show what `run` would change. Exits 0 for nothing, 1 for changes, 2 for an error."""
    in_super, tenants = run_async(_survey(target, tenant))
    if output == "json":
        document = {
            "super": {"changes": in_super.changes, "notes": in_super.notes},
            "tenants": [{key: getattr(report, key) for key in _FIELDS} for report in tenants],
        }
        click.echo(json.dumps(document, indent=2))
    else:
        _print(in_super, tenants)
    changes = any(report.changes for report in (in_super, *tenants))
    sys.exit(2 if any(report.error for report in tenants) else int(changes))


async def _survey(target: Target, only: str | None) -> tuple[Report, list[Report]]:
    async with (
        target.connect() as client,
        survey.read_super(client, target.settings, target.namespace) as in_super,
    ):
        members = [member for id_, member in sorted(in_super.roster.members.items()) if only in (None, id_)]
        if only and not members:
            raise Failure(f"--tenant: {only!r} is not registered. An id is NAMESPACE/NAME.")
        preview = survey.Preview(in_super, target.settings)
        with progress(len(members)) as advance:
            return preview.in_super, await survey.visit_all(in_super, members, preview.visit, advance)


def _table(headings: str, rows: list[tuple[object, ...]]) -> Table:
    table = Table(box=None, pad_edge=False)
    for heading in headings.split():
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(Text("-" if cell is None else plain(str(cell), 1000)) for cell in row))
    return table


def _print(in_super: Report, tenants: list[Report]) -> None:
    console = Console(width=None if sys.stdout.isatty() else 10_000)  # in a pipe, one row is one line
    rows = [(each.id, each.state, each.policy, each.mode, len(each.changes), each.error) for each in tenants]
    steps = [
        (report.id, line.get("action", "note"), line["kind"], line["name"], line["why"])
        for report in (in_super, *tenants)
        for line in (*report.changes, *report.notes)
    ]
    for headings, content in (
        ("TENANT STATE POLICY MODE CHANGES ERROR", rows),
        ("TENANT ACTION KIND NAME WHY", steps),
    ):
        if content:
            with console.capture() as captured:
                console.print(_table(headings, list(content)))
            click.echo("".join(line.rstrip() + "\n" for line in captured.get().splitlines()))
    states = ", ".join(f"{count} {state}" for state, count in Counter(each.state for each in tenants).items())
    changes = sum(len(report.changes) for report in (in_super, *tenants))
    click.echo(f"Tenants: {states or 'none registered'}. Changes: {changes}. Nothing was written.")
