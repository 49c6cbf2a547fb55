"""syncer usage"""

import json
import time

import click

from syncer.cli.common import Target, run_async, with_target
from syncer.cli.output import age, output_option, print_table
from syncer.cli.survey import snapshot as statuses
from syncer.cli.survey.snapshot import Snapshot
from syncer.kube.client import Json
from syncer.kube.listing import Collection, read_all
from syncer.rules import objects, quantities
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.status import usage as derive
from syncer.rules.status.conditions import Type
from syncer.rules.status.model import is_true
from syncer.rules.text import listed, quoted
from syncer.spelling import closest
from syncer.supercluster.platforms import is_reflected

_MOST_DEMAND_SHOWN = 30


@click.command()
@click.argument("name", metavar="[CLASS]", required=False)
@with_target
@output_option
def usage(target: Target, name: str | None, output: str) -> None:
    """Show the claims of each class, or who uses CLASS, and the names that tenants lack.

    It reads only super.
    """
    snapshot, in_super = run_async(_read(target))
    tenants = snapshot.tenants
    rows = derive.by_class(tenants, in_super) if name is None else derive.by_tenant(tenants, name)
    demand = [each for each in derive.demand(tenants, in_super, time.time()) if name in (None, each["name"])]
    uncounted = [
        each["tenant"]
        for each in tenants
        if snapshot.is_stale(each) or not is_true(each, Type.CLAIMS_EXPLAINED)
    ]
    if output == "json":
        used = {"classes": rows} if name is None else {"class": name, "tenants": rows}
        document = {"daemon": snapshot.daemon(), **used, "demand": demand, "uncounted": uncounted}
        click.echo(json.dumps(document, indent=2))
    else:
        if name is None:
            _print_classes(rows)
        else:
            _print_tenants(name, rows, in_super)
        _print_demand(demand)
        if uncounted:
            click.echo(f"Counts are old or missing for {len(uncounted)} of the tenants: {listed(uncounted)}.")
    snapshot.warn_if_stopped()


async def _read(target: Target) -> tuple[Snapshot, dict[str, Json]]:
    classes: dict[str, Json] = {}

    def take(obj: Json) -> None:
        if not is_reflected(obj):
            classes[objects.name_of(obj)] = obj

    async with target.connect() as client:
        snapshot = await statuses.read(client, target.namespace)
        await read_all(client, Collection(STORAGE_CLASS.plural, ()), STORAGE_CLASS.paths[0], take)
    return snapshot, classes


def _print_classes(rows: list[Json]) -> None:
    def note(row: Json) -> str:
        if not row["published"]:
            return "not published"
        return f"alias of {row['aliasOf']}" if row["aliasOf"] else ""

    print_table(
        "CLASS TENANTS CLAIMS SIZE NOTE",
        [(r["name"], r["tenants"], r["claims"], quantities.render(r["bytes"]), note(r)) for r in rows],
    )
    if not rows:
        click.echo("No class is published, and no claim names one.")


def _print_tenants(name: str, rows: list[Json], in_super: dict[str, Json]) -> None:
    print_table(
        "TENANT STATUS CLAIMS SIZE",
        [(row["tenant"], row["status"], row["claims"], quantities.render(row["bytes"])) for row in rows],
    )
    claims, size = (sum(row[key] for row in rows) for key in ("claims", "bytes"))
    click.echo(
        f"Class {quoted(name)}. Tenants: {len(rows)}. Claims: {claims}. Size: {quantities.render(size)}."
    )
    if aliases := [
        n for n, obj in in_super.items() if objects.annotations(obj).get(objects.ALIAS_OF) == name
    ]:
        click.echo(f"Its aliases are counted under their own names: {listed(aliases)}.")
    if not rows and name not in in_super:
        near = closest(name[:253], in_super)
        click.echo("Super has no such class." + (f" Did you mean {quoted(near)}?" if near else ""))
    click.echo()


def _print_demand(demand: list[Json]) -> None:
    print_table(
        "REQUESTED BY REFUSALS CLAIMS LAST SUGGESTION",
        [
            (
                each["name"],
                listed(each["tenants"], 1),
                each["refusals"],
                each["claims"],
                f"{age(each['last'])} ago",
                each["suggestion"],
            )
            for each in demand[:_MOST_DEMAND_SHOWN]
        ],
    )
    if len(demand) > _MOST_DEMAND_SHOWN:
        click.echo(f"{len(demand) - _MOST_DEMAND_SHOWN} more names are requested; -o json lists them all.")
