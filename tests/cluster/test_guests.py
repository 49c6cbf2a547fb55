"""Tenants with their own nodes. No kubelet or driver runs here: the tests write the CSINodes."""

import json
import sys

from tests.cluster import platforms
from tests.cluster.guests import GUEST, KUBEVIRT, SOURCES, own_class, register, run_drivers
from tests.cluster.helpers import annotate, apply, copy_of, guarding, has_classes, uid
from tests.cluster.stalls import bind
from tests.support.objects import CLAIMS, CLASSES, DEFAULT, claim, published
from tests.support.statuses import install_crd, is_ready, named, status_of
from tests.support.waiting import eventually

CSI_DRIVERS = "/apis/storage.k8s.io/v1/csidrivers"
# The daemon with a stand-in for cluster DNS, which knows one name.
WITH_DNS = """
import aiohttp, socket, sys

known = sys.argv.pop(1)

async def resolve(self, host, port=0, family=0):
    if host != known:
        raise socket.gaierror(socket.EAI_NONAME, "unknown name")
    return [dict(hostname=host, host="127.0.0.1", port=port, family=socket.AF_INET, proto=0, flags=0)]

aiohttp.DefaultResolver.resolve = resolve
from syncer.cli import main
main(sys.argv[1:])
"""


def test_a_class_passes_through_from_publishing_to_retirement(sup, tenant, start, syncer):
    settings = {"sources": SOURCES, "policies": [{"passThrough": "kubevirt"}]}
    in_super = {"parameters": {"pool": "ssd"}, "mountOptions": ["noatime"], "reclaimPolicy": "Retain"}
    sup.create(CLASSES, published("fast", annotations=DEFAULT, **in_super))
    sup.create(CLASSES, published("slow"))
    register(sup, tenant, KUBEVIRT)
    guarding(start(admission=True, **settings).wait_for("synced"))
    copy = tenant.get(CLASSES, "fast")
    assert (copy["provisioner"], copy["reclaimPolicy"], copy.get("mountOptions")) == (
        KUBEVIRT,
        "Delete",
        None,
    )
    assert copy["parameters"] == {"infraStorageClassName": "fast", "bus": "scsi"}
    assert tenant.defaults() == ["fast"]
    planned = syncer("plan", "-o", "json", **settings).stdout
    assert GUEST in planned
    assert '"action"' not in planned

    status, refusal = tenant.call("PATCH", f"{CLASSES}/fast", {"allowVolumeExpansion": True})
    assert status >= 400
    assert "cannot be changed here" in refusal["message"]
    sup.patch(CLASSES, "fast", {"allowVolumeExpansion": True})
    assert uid(copy_of(tenant, "fast", lambda found: found["allowVolumeExpansion"])) == uid(copy)

    sup.adopt(CLASSES, "standard")
    sup.patch(CLASSES, "slow", annotate({"class-syncer/aliases": "standard"}))
    assert copy_of(tenant, "standard")["parameters"]["infraStorageClassName"] == "standard"
    assert sup.get(CLASSES, "standard")["provisioner"] == "csi.example.com"

    bind(tenant, tenant.create(CLAIMS, claim("data", storageClassName="fast")))
    sup.patch(CLASSES, "fast", annotate({"class-syncer/retire-on": "2020-01-01"}))
    tenant.event("Retiring", "fast")
    assert uid(tenant.get(CLASSES, "fast")) == uid(copy)
    assert "is retiring" in apply(tenant, claim("more", storageClassName="fast"), "--dry-run=server").stderr
    tenant.purge(f"{CLAIMS}/data")
    has_classes(tenant, "slow", "standard")


def test_a_guests_own_class_works_and_a_copy_without_its_driver_is_explained(sup, tenant, start):
    install_crd(sup)
    for name in ("replicated", "fast"):
        sup.create(CLASSES, published(name))
    own = tenant.create(CLASSES, own_class("replicated"))
    tenant.create(CSI_DRIVERS, {"metadata": {"name": "csi.example.com"}, "spec": {}})  # it proves nothing
    register(sup, tenant, KUBEVIRT)
    start(sources=SOURCES)
    status_of(sup, GUEST, is_ready)

    tenant.create(CLAIMS, claim("data", storageClassName="fast"))
    message = tenant.event("DriverMissing", "data")["message"]
    assert "csi.example.com" in message
    assert "replicated" in message
    status = status_of(sup, GUEST, lambda found: found.get("stuck") == 1)
    assert (status["stuckClaims"][0]["reason"], status["stuckClaims"][0]["actor"]) == (
        "DriverMissing",
        "operator",
    )
    assert "set passThrough: kubevirt" in named(status["conditions"], "type")["DriversRunning"]["message"]
    assert tenant.get(CLASSES, "replicated") == own
    assert "delete yours" not in (json.dumps(tenant.events()) + tenant.summary()).lower()

    run_drivers(tenant, KUBEVIRT, "csi.example.com")
    status_of(sup, GUEST, lambda found: not found.get("stuck"))


def test_a_hypershift_guest_is_reached_in_the_namespace_of_its_secret(sup, tenant, start):
    sup.create(CLASSES, published("fast"))
    config = tenant.config(f"https://kube-apiserver:{tenant.plane.port}")
    config["clusters"][0]["cluster"]["tls-server-name"] = "localhost"  # the name in this server's certificate
    platforms.cluster_api(sup, "guest", config, secret_type="Opaque")
    start(sources=SOURCES, program=[sys.executable, "-c", WITH_DNS, f"kube-apiserver.{platforms.HOME}.svc"])
    eventually(lambda: tenant.get(CLASSES, "fast"))
