"""An etcd restore moves resource versions back, and a watch from a newer one then says nothing."""

import contextlib
import shutil

from syncer.sandbox.planes import ControlPlanes
from tests.faults.settling import mirrors, stopped
from tests.support.cluster import Cluster
from tests.support.daemon import Daemon
from tests.support.objects import CLASSES, NAMESPACE, published
from tests.support.waiting import eventually


def restore(planes, backup):
    for process in (*(plane.process for plane in planes.planes), planes.etcd):
        process.stop()
    shutil.rmtree(planes.etcd_data)
    backup.rename(planes.etcd_data)
    planes.launch_etcd()
    for plane in planes.planes:
        plane.launch()
    for plane in planes.planes:
        plane.process.wait_until(plane.is_ready)


def version(item):
    return int(item["metadata"]["resourceVersion"])


def test_the_daemon_follows_clusters_that_went_back_in_time(tmp_path):
    with ControlPlanes(tmp_path) as planes, contextlib.ExitStack() as stack:
        sup, tenant = (
            stack.enter_context(contextlib.closing(Cluster(plane))) for plane in planes.start("super", "red")
        )
        sup.namespace(NAMESPACE)
        sup.register(tenant)
        sup.create(CLASSES, published("kept"))
        daemon = Daemon(tmp_path / "daemon", sup.config())
        stack.callback(daemon.kill)
        eventually(lambda: mirrors(tenant, sup))
        with stopped(planes.etcd):
            shutil.copytree(planes.etcd_data, tmp_path / "backup")
        # More versions than the restarted apiservers will use up.
        for number in range(200):
            sup.namespace("busy", {"round": str(number)})
        newest = version(sup.create(CLASSES, published("lost")))
        eventually(lambda: mirrors(tenant, sup))

        # Asleep, it never sees a refused connection: its watches just end, and the servers are there.
        with stopped(daemon.process):
            restore(planes, tmp_path / "backup")
            assert list(sup.classes()) == list(tenant.classes()) == ["kept"]
            assert version(sup.create(CLASSES, published("after"))) < newest
            tenant.delete(CLASSES, "kept")
        eventually(lambda: mirrors(tenant, sup))
        sup.patch(CLASSES, "after", {"allowVolumeExpansion": True})
        eventually(lambda: mirrors(tenant, sup))
        assert "Traceback" not in daemon.text()
