"""syncer status"""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence

import click

from syncer.cli.common import Target, run_async, with_target
from syncer.cli.daemons import read_warnings
from syncer.cli.output import Row, age, output_option, print_json, print_table
from syncer.cli.snapshot import Snapshot, read_snapshot
from syncer.rules import quantities
from syncer.rules.slips.model import Warnings, no_tenants
from syncer.rules.status import operator_messages
from syncer.rules.status.conditions import READY, Type
from syncer.rules.status.model import (
    StatusCondition,
    TenantStatus,
    condition,
    is_true,
)
from syncer.rules.text import plain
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
    snapshot = snapshot.only(tenant)
    if output == "json":
        tenants = [{**each, "stale": snapshot.is_stale(each)} for each in snapshot.tenants]
        slips = [each._asdict() for each in warnings.slips]
        document = {"daemon": snapshot.daemon(), "tenants": tenants, "warnings": slips}
        print_json(document | {"omittedWarnings": warnings.omitted})
    else:
        if tenant is None:
            _print_fleet(snapshot, warnings.sources)
        else:
            _print_tenant(snapshot, snapshot.tenants[0])
        _print_slips(warnings)
    snapshot.warn_if_unreliable()
    is_well = all(_health(snapshot, each) in ("ready", "paused") for each in snapshot.tenants)
    sys.exit(0 if is_well and snapshot.is_running and not snapshot.why_incomplete() else 1)


async def _read(target: Target) -> tuple[Snapshot, Warnings]:
    async with target.connect() as client:
        snapshot = await read_snapshot(client, target.namespace)
        return snapshot, await read_warnings(client, target.namespace)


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
    return tenant.get("stuck") if snapshot.has_counts(tenant) else None


def _print_slips(warnings: Warnings) -> None:
    for slip in warnings.slips:
        click.echo(f"Warning: {plain(slip.message, 2000)}")
    if warnings.omitted:
        click.echo(f"There are {warnings.omitted:,} more warnings. `syncer plan` lists them all.")


def _row(snapshot: Snapshot, tenant: TenantStatus) -> Row:
    ready, stuck = condition(tenant, READY), _stuck(snapshot, tenant)
    return (
        tenant["tenant"],
        "Unknown" if snapshot.is_stale(tenant) else ready and ready["status"],
        tenant["state"],
        age(ready["lastTransitionTime"]) if ready else None,
        "?" if stuck is None else stuck,
        tenant.get("policy"),
        plain(_why(tenant), _LONGEST_WHY),
    )


def _print_fleet(snapshot: Snapshot, sources: Sequence[str]) -> None:
    if not snapshot.tenants and any(each.is_running and each.tenants for each in snapshot.shards):
        return  # `warn_if_unreliable` says that their statuses are yet to come
    worst_first = sorted(snapshot.tenants, key=lambda each: _HEALTH.index(_health(snapshot, each)))
    print_table("TENANT READY STATE SINCE STUCK POLICY WHY", [_row(snapshot, each) for each in worst_first])
    if total := sum(_stuck(snapshot, each) or 0 for each in snapshot.tenants):
        click.echo(f"Stuck claims: {total:,}. `syncer claims` says why.")
    counts = Counter(_health(snapshot, each) for each in snapshot.tenants)
    click.echo(f"Tenants: {', '.join(f'{counts[v]} {v}' for v in _HEALTH if counts[v]) or 'none'}.")
    if sources and not snapshot.tenants:
        click.echo(no_tenants(sources, PLATFORMS))


def _print_tenant(snapshot: Snapshot, tenant: TenantStatus) -> None:
    by, stuck = tenant.get("registeredBy"), _stuck(snapshot, tenant)
    hint = " (see `syncer claims`)" if stuck else ""
    for label, value in (
        ("Tenant", tenant["tenant"]),
        ("Registered by", by and f"{by['kind']} {by['namespace']}/{by['name']}"),
        ("State", f"{tenant['state']}, {_health(snapshot, tenant)}".removesuffix(", paused")),
        ("Policy", tenant.get("policy")),
        ("Mode", tenant.get("mode")),
        ("Default class", tenant.get("defaultClass")),
        ("Stuck claims", "not known" if stuck is None else f"{stuck:,}{hint}"),
    ):
        click.echo(f"{label + ':':15}{plain(value or '-', 400)}")
    click.echo()
    print_table("CONDITION STATUS SINCE REASON MESSAGE", _condition_rows(tenant))
    print_table("CLASS STATUS CLAIMS SIZE BOUND STUCK", _class_rows(tenant))
    print_table("REQUESTED REFUSALS CLAIMS LAST", _request_rows(tenant))
    print_table("TIME DECISION OBJECT MESSAGE", _decision_rows(tenant))


def _condition_rows(tenant: TenantStatus) -> Iterator[Row]:
    for each in tenant.get("conditions", []):
        message = _retiring(tenant, each) or each["message"]
        yield each["type"], each["status"], age(each["lastTransitionTime"]), each["reason"], message


def _class_rows(tenant: TenantStatus) -> Iterator[Row]:
    for each in (*tenant.get("classes", []), *tenant.get("missingClasses", [])):
        size = quantities.render(each["bytes"]) if "bytes" in each else None
        yield (
            each["name"],
            each["status"],
            each.get("claims"),
            size,
            each.get("boundClaims"),
            each.get("stuck"),
        )
    if omitted := tenant.get("omittedClasses"):
        yield f"({omitted:,} more)", None, tenant.get("omittedClaims"), None, None, None


def _request_rows(tenant: TenantStatus) -> Iterator[Row]:
    for each in tenant.get("requests", []):
        yield each["name"], each.get("refusals", 0), each.get("claims", 0), f"{age(each['last'])} ago"


def _decision_rows(tenant: TenantStatus) -> Iterator[Row]:
    for each in tenant.get("recent", []):
        reason = each["reason"] + (f" (x{each['count']})" if "count" in each else "")
        yield f"{each['time'][:19]}Z", reason, f"{each['kind']} {each['name']}", each["message"]
