"""The `syncer` command and its subcommands."""

import click

from syncer import __version__
from syncer.cli.claims import claims
from syncer.cli.plan import plan, validate
from syncer.cli.run import run
from syncer.cli.sandbox import sandbox
from syncer.cli.status import status
from syncer.cli.uninstall import uninstall
from syncer.cli.usage import usage


@click.group(
    commands=[run, status, claims, usage, plan, validate, uninstall, sandbox],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="class-syncer %(version)s")
def main() -> None:
    """Publishes a super cluster's StorageClasses to its virtual clusters, and always says why."""
