"""syncer plan"""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import click

from syncer.cli.common import Target, members_named, run_async, with_target
from syncer.cli.output import output_option, print_table
from syncer.cli.survey import installation, slips
from syncer.cli.survey.preview import Preview
from syncer.cli.survey.visits import TenantReport, read_super, visit_all
from syncer.rules.kinds import KINDS
from syncer.rules.slips.model import EXCEPTION, Reason, Slip, no_tenants
from syncer.rules.text import listed, plain
from syncer.supercluster.platforms import PLATFORMS

_FIELDS = ("id", "state", "policy", "mode", "error", "changes", "notes", "ready", "exceptions")
_READY = {True: "yes", False: "no", None: None}


class _Plan(NamedTuple):
    settings: str  # where they came from
    daemon_is_running: bool | None
    in_super: TenantReport
    tenants: list[TenantReport]
    sources: Sequence[str]
    warnings: list[Slip]


@click.command()
@with_target
@output_option
@click.option("--tenant", metavar="ID", help="Only this tenant, as NAMESPACE/NAME.")
def plan(target: Target, output: str, tenant: str | None) -> None:
    """Show what `run` would change. Exits 0 for nothing, 1 for changes, 2 for an error.

    Without --config it uses the settings that the chart installed, or else the defaults.
    """
    found = run_async(_survey(target, tenant))
    in_super, tenants = found.in_super, found.tenants
    if output == "json":
        document = {
            "settings": found.settings,
            "daemonRunning": found.daemon_is_running,
            "super": {"changes": in_super.changes, "notes": _as_notes(found.warnings)},
            "tenants": [{key: getattr(report, key) for key in _FIELDS} for report in tenants],
            "warnings": [slip._asdict() for slip in found.warnings],
        }
        click.echo(json.dumps(document, indent=2))
    else:
        _print(in_super, tenants)
        if not tenants:
            click.echo(no_tenants(found.sources, PLATFORMS))
        click.echo(f"Settings: {plain(found.settings, 1000)}.")
        if not found.daemon_is_running:
            click.echo(_about_daemon(found.daemon_is_running, target.namespace))
        for slip in found.warnings:
            click.echo(f"Warning: {plain(slip.message, 2000)}")
    changes = any(report.changes for report in (in_super, *tenants))
    sys.exit(2 if any(report.error for report in tenants) else int(changes))


async def _survey(target: Target, only: str | None) -> _Plan:
    async with target.connect() as client:
        settings, origin, _ = await installation.choose_settings(
            client, target.namespace, target.settings_file
        )
        async with read_super(client, settings, target.namespace) as in_super:
            members, preview = members_named(in_super.roster, only), Preview(in_super, settings)
            is_running = await installation.is_running(client, target.namespace)
            tenants = await visit_all(in_super, members, preview.visit)
            warnings = await slips.find(in_super, target.namespace, preview.classes)
            return _Plan(origin, is_running, preview.in_super, tenants, settings.sources, warnings)


def _as_notes(warnings: list[Slip]) -> list[dict[str, str]]:
    """`super.notes` repeats the warnings about objects and exceptions, each under the reason of its Event."""
    return [
        {
            "kind": slip.kind,
            "name": slip.name,
            "reason": Reason.EXCEPTION_UNUSED if slip.kind == EXCEPTION else slip.event_reason,
            "why": slip.message,
        }
        for slip in warnings
        if slip.kind in KINDS or slip.kind == EXCEPTION
    ]


def _print(in_super: TenantReport, tenants: list[TenantReport]) -> None:
    rows = [
        (each.id, each.state, each.policy, each.mode, len(each.changes), _READY[each.ready], each.error)
        for each in tenants
    ]
    steps = [
        (report.id, line.get("action", "note"), line["kind"], line["name"], line.get("claims"), line["why"])
        for report in (in_super, *tenants)
        for line in (*report.changes, *report.notes)
    ]
    print_table("TENANT STATE POLICY MODE CHANGES READY ERROR", rows)
    print_table("TENANT ACTION KIND NAME CLAIMS WHY", steps)
    states = ", ".join(f"{count} {state}" for state, count in Counter(each.state for each in tenants).items())
    changes = sum(len(report.changes) for report in (in_super, *tenants))
    click.echo(f"Tenants: {states or 'none registered'}. Changes: {changes}. Nothing was written.")
    if not_ready := [each.id for each in tenants if each.ready is False]:
        click.echo(f"Not ready: {listed(not_ready)}.")


def _about_daemon(is_running: bool | None, namespace: str) -> str:
    if is_running is None:
        return f"Whether a daemon is running is unknown: no permission to read its Lease in {namespace}."
    return f"No daemon is running, or none for one shard: nothing holds its Leases in {namespace}."
