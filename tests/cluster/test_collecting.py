"""A tenant-made class is saved, announced and removed, and nothing is lost."""

import re
import subprocess
import time
from datetime import datetime

import pytest

from tests.cluster.helpers import has_classes
from tests.support.objects import CLASSES, local_storage, published
from tests.support.waiting import eventually


@pytest.mark.parametrize("cluster", ["tenant", "oldest"])
def test_a_tenant_made_class_gets_a_notice_then_goes_and_kubectl_gets_it_back(cluster, request, sup, start):
    tenant = request.getfixturevalue(cluster)
    sup.create(CLASSES, published("standard"))
    sup.register(tenant)
    daemon = start(gracePeriod="2s").wait_for("synced")
    tricky = {
        "a": "y",
        "b": "1e3",
        "c": "no",
        "d": "0o17",
        "e": "two\nlines \u202e\u00e9",
        "f": "null",
        "g": "=",
    }
    made = tenant.create(CLASSES, local_storage(parameters=tricky))
    notice = tenant.event("RemovalScheduled", "local-storage")
    promised = datetime.fromisoformat(re.search(r"at (\S+Z)", notice["message"])[1]).timestamp()
    has_classes(tenant, "standard")
    assert time.time() >= promised
    message = tenant.event("Removed", "local-storage")["message"]
    for part in (
        "provisioned by the super cluster",
        "super.public=true",
        "use: standard.",
        "storage@example.com",
    ):
        assert part in message
    eventually(lambda: message in [line["message"] for line in tenant.log()])
    assert daemon.stop() == 0

    command = re.search("`(kubectl .*)`", message)[1]
    environment = {"PATH": str(tenant.plane.programs), "KUBECONFIG": str(tenant.plane.kubeconfig)}
    environment["HOME"] = str(tenant.plane.folder)
    manifest = subprocess.run(
        command, shell=True, env=environment, capture_output=True, text=True, check=True
    )
    assert tenant.kubectl("apply", "-f", "-", stdin=manifest.stdout).returncode == 0
    assert {**tenant.get(CLASSES, "local-storage"), "metadata": {}} == {**made, "metadata": {}}


def test_a_finalizer_is_reported_and_never_taken_off(sup, tenant, start):
    sup.register(tenant)
    held = local_storage()
    held["metadata"]["finalizers"] = ["example.com/hold"]
    tenant.create(CLASSES, held)
    start()
    assert "example.com/hold" in tenant.event("RemovalBlocked")["message"]
    assert not tenant.events("Removed")
    tenant.patch(CLASSES, "local-storage", {"metadata": {"finalizers": None}})
    tenant.event("Removed")
