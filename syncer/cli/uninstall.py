"""syncer uninstall"""

import re
import sys

import click

from syncer import survey
from syncer.cli.common import Failure, Target, progress, run_async, with_target
from syncer.kube import lease
from syncer.kube.client import Client, Json
from syncer.kube.listing import Collection, read_all
from syncer.rules.messages.text import plain
from syncer.rules.shards import LEASE
from syncer.source.roster import Member
from syncer.survey import Report
from syncer.tenant.controllers import webhook


@click.command()
@with_target
@click.option("--yes", is_flag=True, help="Do not ask first.")
def uninstall(target: Target, yes: bool) -> None:
    """Take the webhook out of every tenant. Classes and saved manifests stay."""
    if not yes and not click.confirm("Remove the class-syncer webhook from every tenant?", err=True):
        raise Failure("Nothing was changed.")
    reports = run_async(_uninstall(target))
    for report in reports:
        if report.error:
            click.echo(f"{report.id}: not reached ({report.state}): {plain(report.error, 1000)}")
        elif report.state == "paused":
            click.echo(f"{report.id}: paused, so not contacted")
        else:
            click.echo(f"{report.id}: {report.outcome}")
    sources = ", ".join(target.settings.sources)
    click.echo(f"Tenants found: {len(reports)} (sources: {sources}; namespace: {target.namespace}).")
    if not reports:
        click.echo("If you expected some, pass the daemon's --config and --namespace.")
    if missed := sum(bool(report.error) or report.state == "paused" for report in reports):
        by_hand = f"kubectl delete validatingwebhookconfiguration {webhook.NAME}"
        click.echo(
            f"Not reached: {missed}. Run this again once they are awake and not paused, or in each: {by_hand}"
        )
    click.echo("Classes and saved manifests were left as they are.")
    sys.exit(2 if missed else 0)


async def _uninstall(target: Target) -> list[Report]:
    async with target.connect() as client:
        leases: list[Json] = []
        await read_all(client, Collection("leases", ()), lease.leases(target.namespace), leases.append)
        for found in leases:
            name = found["metadata"]["name"]
            if re.fullmatch(rf"{LEASE}(-\d+)?", name) and (holder := lease.live_holder(found)):
                raise Failure(
                    f"{plain(holder)} holds the Lease {target.namespace}/{name}, "
                    "and would put the webhook back. Stop the daemon first."
                )
        async with survey.read_super(client, target.settings, target.namespace) as in_super:
            members = [member for _, member in sorted(in_super.roster.members.items())]
            with progress(len(members)) as advance:
                return await survey.visit_all(in_super, members, _remove, advance)


async def _remove(client: Client, _: Member, report: Report) -> None:
    report.outcome = "webhook removed" if await webhook.remove(client) else "had no webhook"
