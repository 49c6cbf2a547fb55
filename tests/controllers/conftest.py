"""The fixtures of tests/conftest.py and tests/faults/conftest.py, in memory and on virtual time."""

import asyncio
import contextlib
import functools
import itertools
import random

import pytest
import structlog

from tests.controllers.harness.clock import Clock
from tests.controllers.harness.cluster import MemoryCluster, MemoryProxy
from tests.controllers.harness.daemon import MemoryDaemon, run_command, share_the_process
from tests.controllers.harness.loop import Loop
from tests.support.daemon import common_flags


@pytest.fixture
def loop(monkeypatch):
    random.seed(0)
    with asyncio.Runner(loop_factory=Loop) as runner:
        share_the_process(runner.get_loop(), monkeypatch)
        yield runner.get_loop()
    structlog.reset_defaults()
    random.seed()


@pytest.fixture(autouse=True)
def clock(loop, monkeypatch):
    return Clock(loop, monkeypatch)


@pytest.fixture
def borrow(loop):
    """Returns the cluster of a name. `sup`, `tenant` and `other` come from here."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda name: stack.enter_context(contextlib.closing(MemoryCluster(loop, name))))


@pytest.fixture
def behind_proxy(loop):
    with contextlib.ExitStack() as stack:
        yield lambda cluster: stack.enter_context(MemoryProxy(loop, cluster))


@pytest.fixture
def start(loop, sup, behind_proxy, tmp_path):
    """Starts daemons: start(*flags, admission=False, kubeconfig=None, ready=True, skew=0, **settings).

    The test fails if one of them logs a traceback. The settings file is `daemon.folder / "settings.yaml"`.
    """
    daemons = []

    def start_daemon(*flags, kubeconfig=None, ready=True, **options):
        folder = tmp_path / f"daemon-{len(daemons)}"
        daemons.append(MemoryDaemon(loop, folder, kubeconfig or sup.config(), *flags, **options))
        return daemons[-1].ready() if ready else daemons[-1]

    yield start_daemon
    for daemon in daemons:
        print(daemon.text()[-6000:])
        daemon.kill()
    assert not [line[-3000:] for daemon in daemons for line in daemon.defects()], "the daemon logged a defect"


@pytest.fixture
def syncer(loop, sup, tmp_path):
    """Runs a command that ends by itself: syncer("plan", "-o", "json", kubeconfig=None, **settings)."""
    numbers = itertools.count()

    def run(*words, kubeconfig=None, **settings):
        folder = tmp_path / f"command-{next(numbers)}"
        return run_command(loop, [*words, *common_flags(folder, kubeconfig or sup.config(), settings)])

    return run
