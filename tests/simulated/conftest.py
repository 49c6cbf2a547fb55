import itertools

import pytest

from tests.simulated.simulator import Simulator

_numbers = itertools.count()


@pytest.fixture(scope="package")
def simulator(tmp_path_factory):
    with Simulator(tmp_path_factory.mktemp("simulated") / "simulator") as simulator:
        yield simulator


@pytest.fixture(params=["real", "simulated"])
def cluster(request):
    if request.param == "real":
        return request.getfixturevalue("tenant")
    return request.getfixturevalue("simulator").tenant(f"contract-{next(_numbers)}")
