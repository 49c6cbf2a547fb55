"""syncer uninstall"""

import asyncio
import functools
import sys
import time
from collections import defaultdict
from collections.abc import Set

import click

from syncer.cli.common import CommandError, Target, run_async, unless_forbidden, with_target
from syncer.cli.daemons import confirm_running, read_liveness
from syncer.cli.offboarding import offboard
from syncer.cli.snapshot import ALL_STATUSES, read_statuses
from syncer.cli.visits import (
    ChosenSettings,
    TenantReport,
    choose_settings,
    members_named,
    read_super,
    visit_all,
)
from syncer.enforcement.removal import remove_all
from syncer.kube.client import Client
from syncer.kube.errors import ApiError, KubeError
from syncer.rules import claims_webhook, enforcement, objects
from syncer.rules.status.model import object_name
from syncer.rules.text import plain
from syncer.runtime import timings
from syncer.status import store
from syncer.status.heartbeat import RunningDaemon, lease_name
from syncer.supercluster.platforms import PLATFORMS
from syncer.supercluster.reads import may
from syncer.supercluster.roster import Member
from syncer.tenant import webhook

_ALL_LEASES = "/apis/coordination.k8s.io/v1/leases"
_BY_HAND = f"kubectl delete validatingwebhookconfiguration {webhook.NAME}"


@click.command()
@with_target
@click.option("--tenant", metavar="ID", help="Only this tenant. Beside a running daemon, pause it first.")
@click.option("--purge", is_flag=True, help="Also delete the record, and take our marks off the copies.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def uninstall(target: Target, tenant: str | None, purge: bool, yes: bool) -> None:
    """Take the webhook out of every tenant, or one. Classes and saved manifests stay."""
    what = "webhook, record and marks" if purge else "webhook"
    where = "every tenant" if tenant is None else plain(tenant)
    if not yes and not click.confirm(f"Remove the class-syncer {what} from {where}?", err=True):
        raise CommandError("Nothing was changed.")
    chosen, reports, doubts = run_async(_uninstall(target, tenant, purge))
    for report in reports:
        if report.error:
            done = f"{report.outcome}; the rest " if report.outcome else ""
            click.echo(f"{report.id}: {done}not reached ({report.state}): {plain(report.error, 1000)}")
        elif report.state == "paused":
            click.echo(f"{report.id}: paused, so not contacted")
        else:
            click.echo(f"{report.id}: {report.outcome}")
    click.echo(f"Settings: {plain(chosen.origin, 1000)}.")
    sources = ", ".join(chosen.settings.sources)
    click.echo(f"Tenants found: {len(reports)} (sources: {sources}; namespace: {target.namespace}).")
    for doubt in doubts:
        click.echo(doubt)
    if missed := sum(bool(report.error) or report.state == "paused" for report in reports):
        click.echo(
            f"Not reached: {missed}. Run this again once they are awake, with --tenant for one that a policy "
            f"pauses. Or, in each: {_BY_HAND}"
        )
    click.echo(
        "No class or saved manifest was deleted."
        if purge
        else "Classes and saved manifests were left as they are."
    )
    sys.exit(2 if missed or doubts else 0)


async def _uninstall(
    target: Target, only: str | None, purge: bool
) -> tuple[ChosenSettings, list[TenantReport], list[str]]:
    """Also returns a sentence for each place where something may be left."""
    namespace = target.namespace
    async with target.connect() as client:
        if only is None and (daemon := await _running_daemon(client, namespace)):
            raise _beside(daemon, namespace, "Stop the daemon first.")
        chosen = await choose_settings(client, namespace, target.settings_file)
        if chosen.is_guess:  # they may have been pruned with the release, so any source may have been on
            everywhere = chosen.settings.model_copy(update={"sources": tuple(PLATFORMS)})
            chosen = chosen._replace(settings=everywhere)
        doubts = await _remove_from_super(client, namespace, chosen) if only is None else []
        async with read_super(client, chosen.settings, namespace) as in_super:
            members = members_named(in_super.roster, only)
            found = {each.registration.id for each in members}
            elsewhere = await _served_by_other_releases(client, namespace, found, chosen.is_guess)
            if only in elsewhere:
                raise CommandError(
                    f"The daemon in namespace {elsewhere[only]} serves {only}, and would undo this."
                )
            if only is not None:
                await _refuse_unless_paused(client, namespace, members[0], chosen.origin)
            ours = [each for each in members if each.registration.id not in elsewhere]
            visit = functools.partial(offboard, purge=purge, kinds=chosen.settings.kinds)
            reports = await visit_all(in_super, ours, visit, even_if_paused=only is not None)
        if only is None:
            for id_, other in sorted(elsewhere.items()):
                click.echo(f"{id_}: left alone, since the daemon in namespace {other} serves it")
            # A guess at the sources also finds clusters that were never served, and have no record.
            strangers = {each.id for each in reports if chosen.is_guess and each.has_record is False}
            doubts += await _not_found(client, namespace, found, len(found - strangers))
            doubts += await _not_searchable(client, namespace, chosen, bool(ours))
        return chosen, reports, doubts


async def _served_by_other_releases(
    client: Client, namespace: str, found: Set[str], is_guess: bool
) -> dict[str, str]:
    """By tenant, the namespace of a running daemon that has its status. Empty without the permission.

    A tenant that such a daemon pauses is this release's, if this release's settings or statuses have it.
    """
    if not (await may(client, "list", ALL_STATUSES) and await may(client, "list", _ALL_LEASES)):
        return {}
    statuses = [
        (obj["metadata"]["namespace"], obj["status"]) for obj in await read_statuses(client, None) or ()
    ]
    ours = {status["tenant"] for where, status in statuses if where == namespace} if is_guess else found
    tenants = defaultdict[str, list[str]](list)
    for other, status in statuses:
        id_ = status["tenant"]
        if other != namespace and id_ in found and not (status["state"] == "paused" and id_ in ours):
            tenants[other].append(id_)
    running = [other for other in tenants if await confirm_running(client, other)]
    return {id_: other for other in running for id_ in tenants[other]}


async def _not_found(client: Client, namespace: str, found: Set[str], accounted_for: int) -> list[str]:
    """The signs of tenants that the daemon served, and whose registrations are gone or were not read."""
    if (statuses := await unless_forbidden(read_statuses(client, namespace))) is not None:
        return [
            f"{plain(id_)}: not reached. It has a status, and none of these sources registers it. "
            f"Register it again, or run there: {_BY_HAND}. Once that is done, or if the cluster is gone: "
            f"kubectl -n {namespace} delete tenantstatus {plain(object_name(id_))}"
            for id_ in sorted({obj["status"]["tenant"] for obj in statuses} - found)
        ]
    shards = await read_liveness(client, namespace)
    if (served := sum(each.tenants or 0 for each in shards)) <= accounted_for:
        return []
    return [
        f"Tenants that the daemon last served: {served}. No status names those that were not found. Register "
        f"them again, or run in each: {_BY_HAND}. Once that is done, or if they are gone: "
        f"kubectl -n {namespace} delete lease {' '.join(lease_name(each.shard) for each in shards)}"
    ]


async def _not_searchable(
    client: Client, namespace: str, chosen: ChosenSettings, has_tenants: bool
) -> list[str]:
    """Statuses and Leases go with the namespace, and then nothing shows which tenants there were."""
    if "secret" in chosen.settings.sources and await unless_forbidden(_lacks_namespace(client, namespace)):
        return [
            f"The namespace {namespace} does not exist, or is being deleted, so tenants that its Secrets "
            f"registered may be missing. Register them again, or run in each: {_BY_HAND}. If there were "
            "none, pass a --config whose sources leave out secret."
        ]
    if chosen.is_guess and not has_tenants:
        return ["Found neither settings nor tenants. Pass the daemon's --config and --namespace."]
    return []


async def _lacks_namespace(client: Client, namespace: str) -> bool:
    found = await client.get("/api/v1/namespaces", namespace)
    return found is None or objects.is_deleting(found)


async def _refuse_unless_paused(client: Client, namespace: str, member: Member, origin: str) -> None:
    """Both the settings and the TenantStatus must say so: the daemon may not have reloaded them yet."""
    id_ = member.registration.id
    if not (daemon := await _running_daemon(client, namespace)):
        return
    if not member.is_paused:
        advice = f"First give {id_} a policy with `paused: true`; it has none in {origin}."
        raise _beside(daemon, namespace, advice)
    if not await _becomes_paused(client, namespace, id_):
        advice = f"The daemon has not paused {id_}, although {origin} does. See `syncer status {id_}`."
        raise _beside(daemon, namespace, advice)


async def _becomes_paused(client: Client, namespace: str, tenant: str) -> bool:
    """Wait for its TenantStatus to say so. Without a daemon that keeps one, there is nothing to wait for."""
    [path] = store.collection(namespace).paths
    deadline = time.monotonic() + timings.PAUSE_PATIENCE
    shards = await read_liveness(client, namespace)
    while any(each.is_running and each.shard.serves(tenant) for each in shards):
        found = await client.get(path, object_name(tenant))
        if objects.dig(found, "status.state") == "paused":
            break
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(timings.SETTINGS_POLL)
    return True


async def _running_daemon(client: Client, namespace: str) -> RunningDaemon | None:
    try:
        return await confirm_running(client, namespace)
    except ApiError as error:
        if error.status != 403:
            raise
        raise CommandError(
            f"Cannot tell whether a daemon is running, so nothing was changed. That takes permission "
            f"to list Leases in {namespace}: {plain(str(error), 1000)}"
        ) from None


def _beside(daemon: RunningDaemon, namespace: str, advice: str) -> CommandError:
    sign = f"{'holds' if daemon.is_holder else 'renews'} the Lease {namespace}/{daemon.lease}"
    return CommandError(f"A daemon is running, and would undo this: {plain(daemon.name)} {sign}. {advice}")


async def _remove_from_super(client: Client, namespace: str, chosen: ChosenSettings) -> list[str]:
    """Remove the webhook of `claims: enforce`, or say that it may remain. A 403 is fine if it is unused."""
    try:
        names = await remove_all(client, namespace)
    except KubeError as error:
        if error.status == 403 and not (chosen.is_guess or enforcement.is_wanted(chosen.settings)):
            return []
        return [
            f"super: the webhook configuration {claims_webhook.NAME}, and those of other shards, "
            f"may be left: {plain(str(error), 1000)}"
        ]
    for name in names:
        click.echo(f"super: webhook configuration {name} removed")
    return []
