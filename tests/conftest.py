"""Control planes start once for the whole run, and are emptied after each test that used them."""

import itertools

import pytest
from hypothesis import settings

from syncer.sandbox.planes import ControlPlanes
from tests.support.cluster import start_clusters
from tests.support.daemon import Daemon, common_flags, run_command
from tests.support.objects import NAMESPACE

OLDEST = "1.21.2"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=300)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def planes(tmp_path_factory):
    with ControlPlanes(tmp_path_factory.mktemp("planes")) as planes:
        yield planes


@pytest.fixture(scope="session")
def running(planes):
    """Returns the cluster of a name, started on first use."""
    clusters = {}

    def cluster(name, **options):
        if name not in clusters:
            [clusters[name]] = start_clusters(planes, name, **options)
            clusters[name].namespace(NAMESPACE)
        return clusters[name]

    yield cluster
    for started in clusters.values():
        started.close()


@pytest.fixture
def borrow(running):
    """Like `running`, and resets the cluster after the test."""
    borrowed = set()

    def cluster(name, **options):
        borrowed.add(running(name, **options))
        return running(name)

    yield cluster
    for used in borrowed:
        used.reset()


@pytest.fixture
def sup(borrow):
    """The super cluster."""
    return borrow("super")


@pytest.fixture
def tenant(borrow):
    return borrow("red")


@pytest.fixture
def other(borrow):
    """A second tenant."""
    return borrow("blue")


@pytest.fixture
def oldest(borrow):
    """A cluster of the oldest supported Kubernetes."""
    return borrow("oldest", version=OLDEST)


@pytest.fixture
def start(sup, tmp_path):
    """Starts daemons: start(*flags, admission=False, kubeconfig=None, ready=True, patch=None, **settings).

    The test fails if one of them logs a traceback, other than that of a defect that its `patch` injects.
    """
    daemons = []

    def start_daemon(*flags, kubeconfig=None, ready=True, **options):
        folder = tmp_path / f"daemon-{len(daemons)}"
        daemons.append(Daemon(folder, kubeconfig or sup.config(), *flags, **options))
        return daemons[-1].ready() if ready else daemons[-1]

    yield start_daemon
    for daemon in daemons:
        daemon.kill()
    for daemon in daemons:
        print(daemon.text()[-6000:])
    unexpected = [line[-3000:] for daemon in daemons for line in daemon.unexpected_defects()]
    assert not unexpected, "the daemon logged a defect"


@pytest.fixture
def syncer(sup, tmp_path):
    """Runs a command that ends by itself: syncer("plan", "-o", "json", kubeconfig=None, **settings)."""
    numbers = itertools.count()

    def run(*words, kubeconfig=None, **settings):
        folder = tmp_path / f"command-{next(numbers)}"
        return run_command(folder, *words, *common_flags(folder, kubeconfig or sup.config(), settings))

    return run
