"""The part of `syncer uninstall` that removes the webhook of `claims: enforce` from super."""

import click

from syncer.kube.client import Client
from syncer.kube.errors import KubeError
from syncer.rules import claims_webhook, enforcement
from syncer.rules.messages.text import plain
from syncer.settings import Settings
from syncer.web.enforcement.configuration import remove_all


async def remove_from_super(client: Client, namespace: str, settings: Settings) -> bool:
    """False if a configuration may be left. A credential that never needed the permission still works."""
    try:
        names = await remove_all(client, namespace)
    except KubeError as error:
        if error.status == 403 and not enforcement.is_wanted(settings):
            return True
        click.echo(
            f"super: the webhook configuration {claims_webhook.NAME}, and those of other shards, "
            f"may be left: {plain(str(error), 1000)}"
        )
        return False
    for name in names:
        click.echo(f"super: webhook configuration {name} removed")
    return True
