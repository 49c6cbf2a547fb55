"""syncer claims"""

import sys

import click

from syncer.cli.common import CommandError, Target, run_async, with_target
from syncer.cli.output import Row, age, output_option, print_json, print_table
from syncer.cli.snapshot import Snapshot, read_snapshot
from syncer.kube.client import Json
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
    snapshot = run_async(_read(target)).only(tenant)
    filters = {"class": class_name, "provisioner": provisioner}
    wanted = {key: value for key, value in filters.items() if value is not None}
    found = select(snapshot.tenants, wanted)
    old = (each["tenant"] for each in snapshot.tenants if not snapshot.has_counts(each))
    uncounted = sorted({*found.uncounted, *old})
    has_any = bool(found.causes or found.claims)
    if output == "json":
        document = {"daemon": snapshot.daemon(), **found._asdict(), "uncounted": uncounted}
        print_json(document)
    else:
        if has_any:
            _print(found)
        elif snapshot.is_running:
            which = "No such claim" if wanted else "No claim"
            click.echo(f"{which} is {'known to be ' if uncounted else ''}stuck.")
        if uncounted:
            click.echo(f"Counts are old or missing for {len(uncounted)} of the tenants: {listed(uncounted)}.")
    snapshot.warn_if_unreliable()
    if not has_any and not snapshot.is_running:
        raise CommandError("Without a daemon, it is not known whether any claim is stuck.")
    sys.exit(1 if has_any else 0)


async def _read(target: Target) -> Snapshot:
    async with target.connect() as client:
        return await read_snapshot(client, target.namespace)


def _print(found: Selection) -> None:
    print_table("CLAIMS ACTOR REASON CLASS PROVISIONER TENANTS", map(_cause_row, found.causes[:_MOST_SHOWN]))
    print_table("TENANT CLAIM AGE CLASS REASON MESSAGE", map(_claim_row, found.claims[:_MOST_SHOWN]))
    total = len(found.claims) + found.omitted
    click.echo(f"Stuck claims: {total:,}.")
    if found.omitted:
        click.echo(f"Counted, and not listed: {found.omitted:,}. A tenant's status names only its oldest 20.")
    if max(len(found.causes), len(found.claims)) > _MOST_SHOWN:
        click.echo(
            f"A table stops at {_MOST_SHOWN} rows. Name a tenant, class or provisioner, or use -o json."
        )


def _cause_row(cause: Json) -> Row:
    about = (cause[key] for key in ("actor", "reason", "class", "provisioner"))
    return cause["count"], *("(any)" if each is None else each for each in about), listed(cause["tenants"], 3)


def _claim_row(claim: Json) -> Row:
    name = f"{claim['namespace']}/{claim['name']}"
    return claim["tenant"], name, age(claim["since"]), claim["class"], claim["reason"], claim["message"]
