import contextlib

import pytest

from tests.simulated.simulator import Simulator
from tests.support.proxy import Proxy


@pytest.fixture
def simulator(tmp_path):
    with Simulator(tmp_path / "simulator") as simulator:
        yield simulator


@pytest.fixture
def behind_proxy():
    """Puts a proxy in front of a cluster, until the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda cluster: stack.enter_context(Proxy(cluster))
