"""Builds the daemon's parts, runs them as one tree of tasks, and stops them in order."""

import asyncio
import contextlib
from dataclasses import dataclass
from pathlib import Path

import structlog
from prometheus_client import REGISTRY

from syncer import __version__, memory, telemetry
from syncer.enforcement.audit import Audit
from syncer.enforcement.service import Enforcement
from syncer.fleet import Fleet
from syncer.kube.client import Client
from syncer.kube.lease import Elector
from syncer.rules.shards import Shard
from syncer.runtime import scheduler, timings
from syncer.runtime.leadership import Leadership
from syncer.runtime.tasks import scoped_tasks
from syncer.settings import Settings, SettingsFile
from syncer.settings_follower import follow_settings
from syncer.status.metrics import TenantMetrics
from syncer.supercluster.aliases import AliasController
from syncer.supercluster.cluster import Super
from syncer.supercluster.counterparts import Counterparts
from syncer.supercluster.quotas import Quotas
from syncer.supercluster.reporter import Reporter
from syncer.supercluster.warnings import WarningController
from syncer.supercluster.withdrawals import Withdrawals
from syncer.tenant.duplicates import DuplicateTenants
from syncer.tenant.session import Dependencies
from syncer.tenant.webhook import WebhookAddress
from syncer.web.admission import AdmissionEndpoint
from syncer.web.certificate import Certificate
from syncer.web.server import Address, Probes, measure_loop_lag, serving

log = structlog.get_logger()


@dataclass(frozen=True)
class Options:
    metrics_bind_address: Address
    webhook_url: str | None
    webhook_bind_address: Address
    webhook_cert_dir: Path | None
    leader_elect: bool
    shard: Shard
    settings_file: SettingsFile | None


async def run(
    client: Client,
    settings: Settings,
    namespace: str,
    options: Options,
    stop: asyncio.Event,
    hurry: asyncio.Event,
) -> None:
    """After `stop`, the webhook in super goes on answering for a while, unless `hurry` is set."""
    async with scoped_tasks() as tasks, contextlib.AsyncExitStack() as stack:
        in_super = Super(client, settings, namespace, tasks)
        leadership, reporter = Leadership(), Reporter(client)
        counterparts = Counterparts(client, in_super.roster)
        quotas = Quotas(client, in_super.roster)
        webhook = WebhookAddress(options.webhook_url) if options.webhook_url else None
        shared = Dependencies(
            catalogs=in_super.catalogs,
            identity=in_super.identity,
            counterparts=counterparts,
            quotas=quotas,
            reporter=reporter,
            warnings=WarningController(in_super, namespace, quotas, reporter),
            withdrawals=Withdrawals(in_super.classes, reporter),
            leadership=leadership,
            scheduler=scheduler.for_fleet(),
            duplicates=DuplicateTenants(),
            webhook=webhook,
            resync_interval=lambda: timings.resync_interval(len(fleet.workers)),
        )
        fleet: Fleet = Fleet(in_super, shared, options.shard, namespace)
        enforcement = Enforcement(in_super, namespace, options.shard, webhook, fleet.workers)
        _export_metrics(in_super, leadership, fleet, options.shard)
        # On connections of its own, so that no other request's timeout can cost us the Lease.
        lease_client = await stack.enter_async_context(Client(client.endpoint, "super"))
        elector = Elector(lease_client, namespace, options.shard.lease)

        probes = Probes(lambda: in_super.has_been_read and enforcement.can_judge() and not stop.is_set())
        await stack.enter_async_context(
            serving(probes.handle, options.metrics_bind_address, "--metrics-bind-address")
        )
        if webhook:
            certificate, folder = Certificate(webhook), options.webhook_cert_dir
            handle, address = AdmissionEndpoint(fleet.by_token).handle, options.webhook_bind_address
            await stack.enter_async_context(
                serving(enforcement.ahead_of(handle), address, "--webhook-bind-address", certificate.tls)
            )
            tasks.create_task(
                certificate.follow_folder(folder) if folder else certificate.keep_secret(client, namespace)
            )
        log.info("started", version=__version__, shard=str(options.shard), super=client.endpoint.server)

        tasks.create_task(memory.keep_small())
        tasks.create_task(measure_loop_lag())
        tasks.create_task(follow_settings(options.settings_file, in_super.update_settings))
        tasks.create_task(reporter.controller.run())
        tasks.create_task(fleet.run())
        tasks.create_task(enforcement.run(leadership))
        if in_super.classes:
            tasks.create_task(quotas.run())
            audit = Audit(in_super, options.shard, counterparts, fleet.workers, fleet.stored_status)
            tasks.create_task(leadership.during(audit.run))
        tasks.create_task(leadership.during(lambda: _lead(in_super, shared, options.shard)))
        leading = tasks.create_task(
            elector.run(leadership.hold) if options.leader_elect else leadership.hold()
        )

        await stop.wait()
        log.info("stopping")
        await shared.scheduler.finish_urgent_work(timings.DRAIN_TIMEOUT)
        leading.cancel()
        await asyncio.wait([leading])
        releasing = tasks.create_task(elector.release())
        await enforcement.until_no_longer_called(hurry)
        await asyncio.gather(releasing, fleet.drain())


async def _lead(in_super: Super, shared: Dependencies, shard: Shard) -> None:
    """The leader's work in super. Only the first shard does what is not about a particular tenant."""
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(shared.counterparts.run())
        tasks.create_task(shared.withdrawals.run())
        if shard.number == 0:
            tasks.create_task(shared.warnings.run())
            if in_super.classes:
                aliases = AliasController(in_super.client, in_super.classes, shared.reporter, shared.warnings)
                tasks.create_task(aliases.run())


def _export_metrics(in_super: Super, leadership: Leadership, fleet: Fleet, shard: Shard) -> None:
    informers = [catalog.informer for catalog in in_super.catalogs]
    telemetry.BUILD.labels(__version__, str(shard)).set(1)
    telemetry.LEADER.set_function(lambda: leadership.is_leader)
    telemetry.SUPER_CONTACT.set_function(lambda: min(each.last_contact for each in informers))
    REGISTRY.register(TenantMetrics(fleet.workers, in_super.classes, leadership))
