"""The wiring: the whole task tree."""

import asyncio
import contextlib
from dataclasses import dataclass
from pathlib import Path

import structlog
from prometheus_client import REGISTRY

from syncer import __version__, memory, telemetry
from syncer.fleet import Fleet
from syncer.kube.client import Client
from syncer.kube.lease import Elector
from syncer.kube.signals import Leadership, scoped_tasks
from syncer.rules.shards import Shard
from syncer.settings import Settings
from syncer.source.aliases import AliasKeeper
from syncer.source.counterparts import Counterparts
from syncer.source.reporter import Reporter
from syncer.source.supercluster import Super
from syncer.source.unpublishable import report_unpublishable
from syncer.tenant.context import Shared, WebhookAddress
from syncer.web.admission import AdmissionEndpoint
from syncer.web.certificate import Certificate
from syncer.web.probes import Probes, measure_loop_lag
from syncer.web.server import Address, serving

_DRAIN_FOR = 1.0
log = structlog.get_logger()


@dataclass(frozen=True)
class Options:
    metrics_bind_address: Address
    webhook_url: str | None
    webhook_bind_address: Address
    webhook_cert_dir: Path | None
    leader_elect: bool
    shard: Shard


async def run(
    client: Client, settings: Settings, namespace: str, options: Options, stop: asyncio.Event
) -> None:
    elector = Elector(client, namespace, options.shard.lease)
    async with scoped_tasks() as tasks, contextlib.AsyncExitStack() as servers:
        in_super, leadership = Super(client, settings, namespace, tasks), Leadership()
        webhook = WebhookAddress(options.webhook_url) if options.webhook_url else None
        counterparts = Counterparts(client, in_super.roster)
        shared = Shared(settings, in_super, Reporter(client), counterparts, leadership, webhook)
        fleet = Fleet(shared, options.shard)
        _export(shared, fleet, options.shard)

        probes = Probes(lambda: in_super.has_been_read)
        await servers.enter_async_context(
            serving(probes.handle, options.metrics_bind_address, "--metrics-bind-address")
        )
        if webhook:
            certificate, folder = Certificate(webhook), options.webhook_cert_dir
            handle, address = AdmissionEndpoint(fleet.by_token).handle, options.webhook_bind_address
            await servers.enter_async_context(
                serving(handle, address, "--webhook-bind-address", certificate.tls)
            )
            tasks.create_task(
                certificate.follow_folder(folder) if folder else certificate.keep_secret(client, namespace)
            )
        log.info("started", version=__version__, shard=str(options.shard), super=client.endpoint.server)

        tasks.create_task(measure_loop_lag())
        tasks.create_task(memory.keep_small())
        tasks.create_task(shared.reporter.outbox.run())
        tasks.create_task(fleet.run())
        tasks.create_task(leadership.during(lambda: _lead(shared, options.shard)))
        leading = tasks.create_task(
            elector.run(leadership.hold) if options.leader_elect else leadership.hold()
        )

        await stop.wait()
        log.info("stopping")
        leading.cancel()
        await asyncio.wait([leading])
        await asyncio.gather(elector.release(), fleet.drain(_DRAIN_FOR))


async def _lead(shared: Shared, shard: Shard) -> None:
    """The leader's work in super. What concerns no one tenant is left to the first shard."""
    in_super = shared.super
    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(shared.counterparts.run())
            if shard.number == 0:
                for catalog in in_super.catalogs:
                    tasks.create_task(report_unpublishable(catalog, shared.reporter))
                if in_super.classes:
                    tasks.create_task(AliasKeeper(in_super.client, in_super.classes, shared.reporter).run())
    finally:
        shared.reporter.outbox.drop_lasting()


def _export(shared: Shared, fleet: Fleet, shard: Shard) -> None:
    informers = [catalog.informer for catalog in shared.super.catalogs]
    telemetry.BUILD.labels(__version__, str(shard)).set(1)
    telemetry.LEADER.set_function(lambda: bool(shared.leadership))
    telemetry.SUPER_CONTACT.set_function(lambda: min(each.last_contact for each in informers))
    REGISTRY.register(fleet)
