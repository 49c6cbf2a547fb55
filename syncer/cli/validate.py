"""syncer validate"""

import time
from pathlib import Path

import click

from syncer.cli.common import load_settings
from syncer.rules.slips.in_settings import of_file
from syncer.rules.text import plain


@click.command()
@click.option(
    "--config", type=click.Path(path_type=Path), required=True, metavar="FILE", help="The settings file."
)
def validate(config: Path) -> None:
    """Check a settings file, with no cluster. Exits 0 if it is valid, even with warnings, and 2 if not."""
    found = load_settings(config).settings
    for slip in of_file(found, time.time()):
        click.echo(f"Warning: {slip.message}", err=True)
    click.echo(
        f"{plain(str(config), 2000)} is valid. Mode: {found.mode}. Withdrawal: {found.withdrawal}. "
        f"Policies: {len(found.policies)}. Exceptions: {len(found.exceptions)}."
    )
