"""syncer usage"""

import sys
import time

import click

from syncer.cli import users
from syncer.cli.common import Target, run_async, with_target
from syncer.cli.output import Row, age, output_option, print_json, print_table
from syncer.cli.snapshot import Snapshot, read_classes, read_snapshot
from syncer.kube.client import Json
from syncer.rules import quantities
from syncer.rules.status import usage as derive
from syncer.rules.status.users import aliases_of
from syncer.rules.text import listed, quoted

_MOST_DEMAND_SHOWN = 30


@click.command()
@click.argument("name", metavar="[CLASS]", required=False)
@with_target
@output_option
@click.option("--users", "with_users", is_flag=True, help="Name each claim and StatefulSet that uses CLASS.")
def usage(target: Target, name: str | None, output: str, with_users: bool) -> None:
    """Show the claims of each class, or who uses CLASS, and the names that tenants lack.

    It reads only super. With --users it visits the tenants, and exits 0 if CLASS is safe to delete,
    1 if it is in use, and 2 if that is not known.
    """
    if with_users:
        if not name:
            raise click.UsageError("--users needs a CLASS.")
        sys.exit(int(users.show(target, name, output)))
    snapshot, classes = run_async(_read(target))
    tenants = snapshot.tenants
    rows = derive.by_class(tenants, classes) if name is None else derive.by_tenant(tenants, name)
    demand = [each for each in derive.demand(tenants, classes, time.time()) if name in (None, each["name"])]
    uncounted = [
        each["tenant"] for each in tenants if not snapshot.has_counts(each) or derive.may_omit(each, name)
    ]
    if output == "json":
        used = {"classes": rows} if name is None else {"class": name, "tenants": rows}
        document = {"daemon": snapshot.daemon(), **used, "demand": demand, "uncounted": uncounted}
        print_json(document)
    else:
        if name is None:
            _print_classes(rows)
        else:
            _print_tenants(name, rows, classes)
        _print_demand(demand)
        if uncounted:
            click.echo(
                f"Counts are old, partial or missing for {len(uncounted)} of the tenants: "
                f"{listed(uncounted)}. `syncer usage CLASS --users` asks them."
            )
    snapshot.warn_if_unreliable()


async def _read(target: Target) -> tuple[Snapshot, dict[str, Json]]:
    async with target.connect() as client:
        return await read_snapshot(client, target.namespace), await read_classes(client)


def _sizes(row: Json) -> tuple[str, str]:
    """What is bound, and what waits. An earlier release stored only their sum."""
    if row["boundBytes"] is None:
        return f"<={quantities.render(row['bytes'])}", "?"
    return quantities.render(row["boundBytes"]), quantities.render(row["waitingBytes"])


def _print_classes(rows: list[Json]) -> None:
    def note(row: Json) -> str:
        if not row["published"]:
            return "not published"
        return f"alias of {row['aliasOf']}" if row["aliasOf"] else ""

    print_table(
        "CLASS TENANTS CLAIMS BOUND WAITING STUCK NOTE",
        [(r["name"], r["tenants"], r["claims"], *_sizes(r), r["stuck"], note(r)) for r in rows],
    )
    if not rows:
        click.echo("No class is published, and no claim names one.")


def _print_tenants(name: str, rows: list[Json], classes: dict[str, Json]) -> None:
    print_table(
        "TENANT STATUS CLAIMS BOUND WAITING STUCK",
        [(row["tenant"], row["status"], row["claims"], *_sizes(row), row["stuck"]) for row in rows],
    )
    total = derive.totals(rows)
    bound, waiting = _sizes(total)
    click.echo(
        f"Class {quoted(name)}. Tenants: {len(rows)}. Claims: {total['claims']}. "
        f"Bound: {bound}. Waiting: {waiting}."
    )
    if aliases := aliases_of(name, classes):
        click.echo(f"Its aliases are counted under their own names: {listed(aliases)}.")
    if not rows and name not in classes:
        click.echo(derive.no_such_class(name, classes))
    click.echo()


def _print_demand(demand: list[Json]) -> None:
    def row(each: Json) -> Row:
        by, last = listed(each["tenants"], 1), f"{age(each['last'])} ago"
        return each["name"], by, each["refusals"], each["claims"], last, each["suggestion"]

    print_table("REQUESTED BY REFUSALS CLAIMS LAST SUGGESTION", map(row, demand[:_MOST_DEMAND_SHOWN]))
    if len(demand) > _MOST_DEMAND_SHOWN:
        click.echo(f"{len(demand) - _MOST_DEMAND_SHOWN} more names are requested; -o json lists them all.")
