"""Everything is fetched and built first. The test then leaves the machine's network, and the node boots."""

import pytest

from syncer.sandbox import binaries
from tests.deploy.chart import HELM_3
from tests.e2e import clusters, images, network
from tests.e2e.installation import Installation
from tests.e2e.node import Node
from tests.support.releases import PREVIOUS


@pytest.fixture
def earlier(tmp_path):
    """The source of the release before."""
    return images.check_out(PREVIOUS, tmp_path / "earlier")


@pytest.fixture
def on_a_node(earlier, tmp_path):
    """Super, a tenant, and the installation that is to be."""
    binaries.fetch(f"kubernetes-helm=={HELM_3}")
    node = Node(tmp_path / "node")
    node.install(images.build(tmp_path / "images", node.busybox, earlier, PREVIOUS))
    network.isolate(tmp_path / "hosts")
    with clusters.running(tmp_path / "clusters", node) as (sup, tenant):
        yield sup, tenant, Installation(sup, tmp_path / "hosts")
        (tmp_path / "events.txt").write_text(sup.kubectl("get", "pods,events", "--all-namespaces").stdout)
