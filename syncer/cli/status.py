"""syncer status"""

import json
import sys
from collections import Counter
from collections.abc import Sequence

import click

from syncer.cli.common import CommandError, Target, run_async, with_target
from syncer.cli.output import age, output_option, print_table
from syncer.cli.survey import snapshot as statuses
from syncer.cli.survey.snapshot import Snapshot
from syncer.rules import quantities
from syncer.rules.slips.model import Warnings, no_tenants
from syncer.rules.status import operator_messages
from syncer.rules.status.conditions import READY, Type
from syncer.rules.status.model import (
    StatusCondition,
    TenantStatus,
    condition,
    is_counted,
    is_true,
    object_name,
)
from syncer.rules.text import listed, plain, quoted
from syncer.spelling import closest
from syncer.status import heartbeat
from syncer.supercluster.platforms import PLATFORMS

_HEALTH = ("not ready", "out of date", "ready", "paused")  # in the order of the table
_LONGEST_WHY = 200  # in the fleet's table; `syncer status TENANT` shows the whole message


@click.command()
@click.argument("tenant", required=False)
@with_target
@output_option
def status(target: Target, tenant: str | None, output: str) -> None:
    """Show the fleet, or one TENANT in full. It reads only super.

    Exits 0 if all are ready or paused, 1 if not or if no daemon is running, 2 for an error.
    """
    snapshot, warnings = run_async(_read(target))
    if tenant is not None:
        snapshot = only_tenant(snapshot, tenant)
    if output == "json":
        tenants = [{**each, "stale": snapshot.is_stale(each)} for each in snapshot.tenants]
        slips = [each._asdict() for each in warnings.slips]
        document = {"daemon": snapshot.daemon(), "tenants": tenants, "warnings": slips}
        click.echo(json.dumps(document | {"omittedWarnings": warnings.omitted}, indent=2))
    else:
        if tenant is None:
            _print_fleet(snapshot, warnings.sources)
        else:
            _print_tenant(snapshot, snapshot.tenants[0])
        _print_slips(warnings)
    snapshot.warn_if_stopped()
    if why_incomplete := snapshot.why_incomplete() if tenant is None else None:
        click.secho(why_incomplete, fg="yellow", err=True)
    is_well = all(_health(snapshot, each) in ("ready", "paused") for each in snapshot.tenants)
    sys.exit(0 if is_well and snapshot.is_running and not why_incomplete else 1)


async def _read(target: Target) -> tuple[Snapshot, Warnings]:
    async with target.connect() as client:
        snapshot = await statuses.read(client, target.namespace)
        return snapshot, await heartbeat.read_warnings(client, target.namespace)


def only_tenant(snapshot: Snapshot, wanted: str) -> Snapshot:
    found = _find(snapshot, wanted)
    shards = [each for each in snapshot.shards if each.shard.serves(found["tenant"])]
    return snapshot._replace(tenants=[found], shards=shards)


def _find(snapshot: Snapshot, wanted: str) -> TenantStatus:
    """By its id, by its object's name, or by its name alone if no other tenant has that."""
    by_id = {each["tenant"]: each for each in snapshot.tenants}
    matches = [id_ for id_ in by_id if wanted in (id_, object_name(id_))] or [
        id_ for id_ in by_id if id_.partition("/")[2] == wanted
    ]
    if len(matches) == 1:
        return by_id[matches[0]]
    if matches:
        raise CommandError(f"{quoted(wanted)} is the name of several tenants: {listed(matches)}.")
    snapshot.warn_if_stopped()
    near = closest(wanted[:320], by_id)
    hint = f"Did you mean {plain(near)}?" if near else "An id is NAMESPACE/NAME."
    raise CommandError(
        f"Tenant {quoted(wanted)} has no TenantStatus in namespace {snapshot.namespace}. {hint}"
    )


def _health(snapshot: Snapshot, tenant: TenantStatus) -> str:
    if snapshot.is_stale(tenant):
        return "out of date"
    if tenant["state"] == "paused":
        return "paused"
    return "ready" if is_true(tenant, READY) else "not ready"


def _why(tenant: TenantStatus) -> str:
    """Why it is not ready, or else what other problems it has."""
    ready = condition(tenant, READY)
    if ready and ready["status"] != "True" and tenant["state"] != "paused":
        return f"{ready['reason']}: {ready['message']}"
    false = [each for each in tenant.get("conditions", []) if each["status"] == "False"]
    return "; ".join(
        _retiring(tenant, each) or f"{each['reason']}: {each['message'].partition('. ')[0]}" for each in false
    )


def _retiring(tenant: TenantStatus, about: StatusCondition) -> str:
    """What keeps the retiring classes. The condition's own message is the one that the tenant reads."""
    if (about["type"], about["reason"]) != (Type.NOT_DEPRECATED, "Retiring"):
        return ""
    return "; ".join(
        operator_messages.retiring(each["name"], each.get("claims"))
        for each in tenant.get("classes", [])
        if each["status"] == "retiring"
    )


def _stuck(snapshot: Snapshot, tenant: TenantStatus) -> int | None:
    return tenant.get("stuck") if is_counted(tenant) and not snapshot.is_stale(tenant) else None


def _print_slips(warnings: Warnings) -> None:
    for slip in warnings.slips:
        click.echo(f"Warning: {plain(slip.message, 2000)}")
    if warnings.omitted:
        click.echo(f"There are {warnings.omitted:,} more warnings. `syncer plan` lists them all.")


def _print_fleet(snapshot: Snapshot, sources: Sequence[str]) -> None:
    rows = []
    for each in sorted(snapshot.tenants, key=lambda each: _HEALTH.index(_health(snapshot, each))):
        ready, stuck = condition(each, READY), _stuck(snapshot, each)
        rows.append(
            (
                each["tenant"],
                "Unknown" if snapshot.is_stale(each) else ready and ready["status"],
                each["state"],
                age(ready["lastTransitionTime"]) if ready else None,
                "?" if stuck is None else stuck,
                each.get("policy"),
                plain(_why(each), _LONGEST_WHY),
            )
        )
    print_table("TENANT READY STATE SINCE STUCK POLICY WHY", rows)
    if total := sum(_stuck(snapshot, each) or 0 for each in snapshot.tenants):
        click.echo(f"Stuck claims: {total:,}. `syncer claims` says why.")
    counts = Counter(_health(snapshot, each) for each in snapshot.tenants)
    click.echo(f"Tenants: {', '.join(f'{counts[v]} {v}' for v in _HEALTH if counts[v]) or 'none'}.")
    if sources and not snapshot.tenants:
        click.echo(no_tenants(sources, PLATFORMS))


def _print_tenant(snapshot: Snapshot, tenant: TenantStatus) -> None:
    by, stuck = tenant.get("registeredBy"), _stuck(snapshot, tenant)
    for label, value in (
        ("Tenant", tenant["tenant"]),
        ("Registered by", by and f"{by['kind']} {by['namespace']}/{by['name']}"),
        ("State", f"{tenant['state']}, {_health(snapshot, tenant)}".removesuffix(", paused")),
        ("Policy", tenant.get("policy")),
        ("Mode", tenant.get("mode")),
        ("Default class", tenant.get("defaultClass")),
        (
            "Stuck claims",
            "not known" if stuck is None else f"{stuck:,}" + " (see `syncer claims`)" * bool(stuck),
        ),
    ):
        click.echo(f"{label + ':':15}{plain(value or '-', 400)}")
    click.echo()
    print_table(
        "CONDITION STATUS SINCE REASON MESSAGE",
        [
            (
                each["type"],
                each["status"],
                age(each["lastTransitionTime"]),
                each["reason"],
                _retiring(tenant, each) or each["message"],
            )
            for each in tenant.get("conditions", [])
        ],
    )
    classes: list[tuple[object, ...]] = []
    for entry in (*tenant.get("classes", []), *tenant.get("missingClasses", [])):
        size = quantities.render(entry["bytes"]) if "bytes" in entry else None
        classes.append(
            (
                entry["name"],
                entry["status"],
                entry.get("claims"),
                size,
                entry.get("boundClaims"),
                entry.get("stuck"),
            )
        )
    if omitted := tenant.get("omittedClasses"):
        classes.append((f"({omitted:,} more)", None, tenant.get("omittedClaims"), None, None, None))
    print_table("CLASS STATUS CLAIMS SIZE BOUND STUCK", classes)
    print_table(
        "REQUESTED REFUSALS CLAIMS LAST",
        [
            (each["name"], each.get("refusals", 0), each.get("claims", 0), f"{age(each['last'])} ago")
            for each in tenant.get("requests", [])
        ],
    )
    print_table(
        "TIME DECISION OBJECT MESSAGE",
        [
            (
                f"{each['time'][:19]}Z",
                each["reason"] + (f" (x{each['count']})" if "count" in each else ""),
                f"{each['kind']} {each['name']}",
                each["message"],
            )
            for each in tenant.get("recent", [])
        ],
    )
