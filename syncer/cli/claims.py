"""syncer claims"""

import json
import sys

import click

from syncer.cli.common import CommandError, Target, run_async, with_target
from syncer.cli.output import age, output_option, print_table
from syncer.cli.status import only_tenant
from syncer.cli.survey import snapshot as statuses
from syncer.cli.survey.snapshot import Snapshot
from syncer.rules.status.model import is_counted
from syncer.rules.status.selection import Selection, select
from syncer.rules.text import listed

_MOST_SHOWN = 100  # in each table


@click.command()
@click.argument("tenant", required=False)
@click.option("--class", "class_name", metavar="NAME", help="Only claims that have this class.")
@click.option("--provisioner", metavar="NAME", help="Only claims that wait for this provisioner.")
@with_target
@output_option
def claims(
    target: Target, tenant: str | None, class_name: str | None, provisioner: str | None, output: str
) -> None:
    """Show the stuck claims of the fleet, or of one TENANT: by cause, then oldest first.

    It reads only super. Exits 0 if there are none, 1 if there are some, 2 for an error.
    """
    snapshot = run_async(_read(target))
    if tenant is not None:
        snapshot = only_tenant(snapshot, tenant)
    filters = {"class": class_name, "provisioner": provisioner}
    wanted = {key: value for key, value in filters.items() if value is not None}
    found = select(snapshot.tenants, wanted)
    old = (each["tenant"] for each in snapshot.tenants if snapshot.is_stale(each) or not is_counted(each))
    uncounted = sorted({*found.uncounted, *old})
    has_any = bool(found.causes or found.claims)
    if output == "json":
        document = {"daemon": snapshot.daemon(), **found._asdict(), "uncounted": uncounted}
        click.echo(json.dumps(document, indent=2))
    else:
        if has_any:
            _print(found)
        elif snapshot.is_running:
            which = "No such claim" if wanted else "No claim"
            click.echo(f"{which} is {'known to be ' if uncounted else ''}stuck.")
        if uncounted:
            click.echo(f"Counts are old or missing for {len(uncounted)} of the tenants: {listed(uncounted)}.")
    snapshot.warn_if_stopped()
    if tenant is None and (why_incomplete := snapshot.why_incomplete()):
        click.secho(why_incomplete, fg="yellow", err=True)
    if not has_any and not snapshot.is_running:
        raise CommandError("Without a daemon, it is not known whether any claim is stuck.")
    sys.exit(1 if has_any else 0)


async def _read(target: Target) -> Snapshot:
    async with target.connect() as client:
        return await statuses.read(client, target.namespace)


def _print(found: Selection) -> None:
    print_table(
        "CLAIMS ACTOR REASON CLASS PROVISIONER TENANTS",
        [
            (
                each["count"],
                *(
                    "(any)" if each[key] is None else each[key]
                    for key in ("actor", "reason", "class", "provisioner")
                ),
                listed(each["tenants"], 3),
            )
            for each in found.causes[:_MOST_SHOWN]
        ],
    )
    print_table(
        "TENANT CLAIM AGE CLASS REASON MESSAGE",
        [
            (
                each["tenant"],
                f"{each['namespace']}/{each['name']}",
                age(each["since"]),
                each["class"],
                each["reason"],
                each["message"],
            )
            for each in found.claims[:_MOST_SHOWN]
        ],
    )
    total = len(found.claims) + found.omitted
    click.echo(f"Stuck claims: {total:,}.")
    if found.omitted:
        click.echo(f"Counted, and not listed: {found.omitted:,}. A tenant's status names only its oldest 20.")
    if max(len(found.causes), len(found.claims)) > _MOST_SHOWN:
        click.echo(
            f"A table stops at {_MOST_SHOWN} rows. Name a tenant, class or provisioner, or use -o json."
        )
