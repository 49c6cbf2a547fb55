"""syncer sandbox"""

import contextlib
import signal
import tempfile
from pathlib import Path

import click

from syncer.cli.common import CommandError
from syncer.sandbox.binaries import SandboxError
from syncer.sandbox.planes import ControlPlanes
from syncer.sandbox.tour import Tour


@click.command()
@click.option(
    "--tenants", type=click.IntRange(1, 16), default=2, show_default=True, help="About 300 MiB each."
)
@click.option(
    "--dir", "folder", type=click.Path(file_okay=False, path_type=Path), help="For kubeconfigs and logs."
)
@click.option("--once", is_flag=True, help="Exit after the tour.")
@click.option("--no-tour", is_flag=True, help="Start no daemon, so that you can install your own.")
def sandbox(tenants: int, folder: Path | None, once: bool, no_tour: bool) -> None:
    """Play a short tour on real control planes on loopback, then stay up until Ctrl-C."""
    if once and no_tour:
        raise click.UsageError("--once exits after the tour, so it cannot go with --no-tour.")
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.default_int_handler)
    try:
        with contextlib.ExitStack() as cleanup:
            if folder:
                folder.mkdir(parents=True, exist_ok=True)
            else:
                folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="class-syncer-")))
            # Each run has its own state, and its kubeconfigs replace the last run's.
            state = Path(tempfile.mkdtemp(prefix="run-", dir=folder.resolve()))
            tour = Tour(cleanup.enter_context(ControlPlanes(state)), tenants, folder.resolve(), cleanup)
            if no_tour:
                tour.skip()
            else:
                tour.play()
                if not once:
                    tour.suggest()
                    tour.stay()
    except KeyboardInterrupt:
        click.echo("\nThe sandbox has stopped.")
    except SandboxError as error:
        raise CommandError(str(error)) from None
    except OSError as error:
        raise CommandError(f"{error.filename or 'The sandbox'}: {error.strerror}") from None
