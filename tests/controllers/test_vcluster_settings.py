"""A vcluster whose settings become unreadable."""

import time

import pytest

from tests.cluster import platforms
from tests.cluster.helpers import copy_of, has_classes
from tests.support.objects import CLASSES, DEFAULT, published

BETA_DEFAULT = {"storageclass.beta.kubernetes.io/is-default-class": "true"}
VIRT_DEFAULT = {"storageclass.kubevirt.io/is-default-virt-class": "true"}
PRIVATE_NODES = {"privateNodes": {"enabled": True}}
TO_HOST = {"sync": {"toHost": {"storageClasses": {"enabled": True}}}}


@pytest.mark.parametrize(
    ("values", "marks"), [({}, DEFAULT), (PRIVATE_NODES, DEFAULT), (TO_HOST, DEFAULT | BETA_DEFAULT)]
)
def test_its_copies_stay_as_they_are_through_a_restart_and_new_ones_arrive(values, marks, sup, tenant, start):
    sup.create(CLASSES, published("standard", annotations=marks))
    platforms.vcluster_config(sup, "red", values)
    platforms.vcluster(sup, "red", tenant.config())
    daemon = start(sources=["vcluster"]).wait_for("synced")
    before = copy_of(tenant, "standard")

    platforms.vcluster_config(sup, "red", "sync: [")
    time.sleep(10)
    daemon.stop()
    start(sources=["vcluster"])
    sup.create(CLASSES, published("fast", annotations=VIRT_DEFAULT))
    has_classes(tenant, "fast", "standard")
    time.sleep(10)
    assert copy_of(tenant, "standard") == before
    assert not VIRT_DEFAULT.keys() & copy_of(tenant, "fast")["metadata"]["annotations"].keys()
