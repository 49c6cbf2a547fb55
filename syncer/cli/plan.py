"""syncer validate and syncer plan, which show what settings would do before they are used."""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import click
import structlog

from syncer.cli.common import Target, load_settings, run_async, with_target
from syncer.cli.daemons import daemon_is_running
from syncer.cli.output import output_option, print_json, print_table
from syncer.cli.preview import Preview
from syncer.cli.visits import TenantReport, choose_settings, members_named, read_super, visit_all
from syncer.kube.client import Client, Json
from syncer.kube.errors import KubeError
from syncer.kube.listing import Collection, read_all
from syncer.rules.claims import quotas
from syncer.rules.kinds import KINDS
from syncer.rules.offer import Observed
from syncer.rules.slips import in_settings
from syncer.rules.slips.census import Census
from syncer.rules.slips.check import Check, in_order
from syncer.rules.slips.in_super import of_quotas
from syncer.rules.slips.model import EXCEPTION, Reason, Slip, no_tenants
from syncer.rules.text import listed, plain
from syncer.supercluster.cluster import Super
from syncer.supercluster.overlooked import Overlooked
from syncer.supercluster.platforms import PLATFORMS
from syncer.supercluster.warnings import count_member

_FIELDS = ("id", "state", "policy", "mode", "error", "changes", "notes", "ready", "exceptions")
_READY = {True: "yes", False: "no", None: None}
_INCOMPLETE = "cannot read super, so some warnings may be missing"
log = structlog.get_logger()


class _Plan(NamedTuple):
    settings: str  # where they came from
    daemon_is_running: bool | None
    of_super: TenantReport
    tenants: list[TenantReport]
    sources: Sequence[str]
    warnings: list[Slip]


@click.command()
@click.option(
    "--config", type=click.Path(path_type=Path), required=True, metavar="FILE", help="The settings file."
)
def validate(config: Path) -> None:
    """Check a settings file, with no cluster. Exits 0 if it is valid, even with warnings, and 2 if not."""
    found = load_settings(config).settings
    for slip in in_settings.of_file(found, time.time()):
        click.echo(f"Warning: {slip.message}", err=True)
    click.echo(
        f"{plain(str(config), 2000)} is valid. Mode: {found.mode}. Withdrawal: {found.withdrawal}. "
        f"Policies: {len(found.policies)}. Exceptions: {len(found.exceptions)}."
    )


@click.command()
@with_target
@output_option
@click.option("--tenant", metavar="ID", help="Only this tenant, as NAMESPACE/NAME.")
def plan(target: Target, output: str, tenant: str | None) -> None:
    """Show what `run` would change. Exits 0 for nothing, 1 for changes, 2 for an error.

    Without --config it uses the settings that the chart installed, or else the defaults.
    """
    found = run_async(_survey(target, tenant))
    of_super, tenants = found.of_super, found.tenants
    if output == "json":
        document = {
            "settings": found.settings,
            "daemonRunning": found.daemon_is_running,
            "super": {"changes": of_super.changes, "notes": _as_notes(found.warnings)},
            "tenants": [{key: getattr(report, key) for key in _FIELDS} for report in tenants],
            "warnings": [slip._asdict() for slip in found.warnings],
        }
        print_json(document)
    else:
        _print(of_super, tenants)
        if not tenants:
            click.echo(no_tenants(found.sources, PLATFORMS))
        click.echo(f"Settings: {plain(found.settings, 1000)}.")
        if not found.daemon_is_running:
            click.echo(_about_daemon(found.daemon_is_running, target.namespace))
        for slip in found.warnings:
            click.echo(f"Warning: {plain(slip.message, 2000)}")
    changes = any(report.changes for report in (of_super, *tenants))
    sys.exit(2 if any(report.error for report in tenants) else int(changes))


async def _survey(target: Target, only: str | None) -> _Plan:
    async with target.connect() as client:
        settings, origin, _ = await choose_settings(client, target.namespace, target.settings_file)
        async with read_super(client, settings, target.namespace) as in_super:
            members, preview = members_named(in_super.roster, only), Preview(in_super, settings)
            is_running = await daemon_is_running(client, target.namespace)
            tenants = await visit_all(in_super, members, preview.visit)
            warnings = await _find_slips(in_super, target.namespace, preview.classes)
            return _Plan(origin, is_running, preview.of_super, tenants, settings.sources, warnings)


async def _find_slips(
    in_super: Super, namespace: str, classes: Mapping[str, Mapping[str, Observed]]
) -> list[Slip]:
    """`classes` has those of each tenant that was visited. A failed read does not fail the command."""
    roster, overlooked = in_super.roster, Overlooked(in_super, namespace)
    for kind, informer in overlooked.informers.items():
        await informer.list_once()
        if informer.error and not informer.is_absent:
            log.warning(_INCOMPLETE, resource=kind, error=str(informer.error))
    left_off: list[Slip] = []
    try:
        if in_settings.wants_other_platforms(roster.settings, bool(roster.members)):
            await overlooked.look_for_platforms()
        # Only here: the daemon has no permission for the kinds that are off.
        left_off += in_settings.of_kinds(roster.settings, await overlooked.look_for_kinds(roster.settings))
    except KubeError as error:
        log.warning(_INCOMPLETE, resource="sources and kinds that are off", error=str(error))
    census = Census(roster.settings)
    for id_, member in roster.members.items() if roster.knows_every_tenant else ():
        count_member(census, roster, member)
        if id_ in classes:
            census.count_classes(id_, classes[id_])
    check = Check(overlooked.view(roster.settings))
    limited = await _classes_in_quotas(in_super.client) if check.view.twins.wanted else {}
    return in_order([*check.slips(census, overlooked.platforms), *of_quotas(check.view, limited), *left_off])


async def _classes_in_quotas(client: Client) -> Mapping[str, set[str]]:
    """By namespace. Empty without the permission, which is optional."""
    found = defaultdict[str, set[str]](set)

    def take(quota: Json) -> None:
        found[quota["metadata"]["namespace"]] |= {limit.class_name for limit in quotas.limits_of(quota)}

    try:
        await read_all(client, Collection("resourcequotas", ()), "/api/v1/resourcequotas", take)
    except KubeError as error:
        if error.status != 403:
            log.warning(_INCOMPLETE, resource="resourcequotas", error=str(error))
        return {}
    return found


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


def _print(of_super: TenantReport, tenants: list[TenantReport]) -> None:
    rows = [
        (each.id, each.state, each.policy, each.mode, len(each.changes), _READY[each.ready], each.error)
        for each in tenants
    ]
    steps = [
        (report.id, line.get("action", "note"), line["kind"], line["name"], line.get("claims"), line["why"])
        for report in (of_super, *tenants)
        for line in (*report.changes, *report.notes)
    ]
    print_table("TENANT STATE POLICY MODE CHANGES READY ERROR", rows)
    print_table("TENANT ACTION KIND NAME CLAIMS WHY", steps)
    states = ", ".join(f"{count} {state}" for state, count in Counter(each.state for each in tenants).items())
    changes = sum(len(report.changes) for report in (of_super, *tenants))
    click.echo(f"Tenants: {states or 'none registered'}. Changes: {changes}. Nothing was written.")
    if not_ready := [each.id for each in tenants if each.ready is False]:
        click.echo(f"Not ready: {listed(not_ready)}.")


def _about_daemon(is_running: bool | None, namespace: str) -> str:
    if is_running is None:
        return f"Whether a daemon is running is unknown: no permission to read its Lease in {namespace}."
    return f"No daemon is running, or none for one shard: nothing holds its Leases in {namespace}."
