"""From a stuck claim to what the operator sees of it."""

import json

from tests.cluster import platforms
from tests.cluster.stalls import bind, fail, marks, reflect
from tests.support.objects import CLAIMS, CLASSES, NAMESPACE, claim, published
from tests.support.statuses import install_crd, status_of

RED = f"{platforms.HOME}/red"
STEERING = "\x1b[2J[bold]\u202e語"


def column(result, name):
    heading, row, *_ = map(str.split, result.stdout.splitlines())
    return row[heading.index(name)]


def test_a_stuck_claim_shows_in_kubectl_the_commands_and_the_metric(sup, tenant, start, syncer):
    install_crd(sup)
    sup.create(CLASSES, published("standard"))
    platforms.vcluster(sup, "red", tenant.config())
    original = tenant.create(CLAIMS, claim("data", storageClassName="standard"))
    counterpart = reflect(sup, original, *marks("vcluster", "red", original))
    fail(sup, counterpart, "the disk service is down")
    tenant.create(CLAIMS, claim("odd", {"volume.beta.kubernetes.io/storage-class": STEERING}))
    daemon = start(sources=["vcluster"])
    reader = sup.grant("reader", [(["*"], ["tenantstatuses", "leases"], ["list"])])

    status_of(sup, RED, lambda status: status.get("stuck") == 2)
    assert column(sup.kubectl("-n", NAMESPACE, "get", "tenantstatuses"), "STUCK") == "2"
    fleet, table = syncer("status", kubeconfig=reader), syncer("claims", kubeconfig=reader)
    print(fleet.stdout, table.stdout, sep="\n")
    assert (fleet.returncode, column(fleet, "STUCK"), table.returncode, table.stderr) == (0, "2", 1, "")
    cause = ["1", "operator", "ProvisioningStalled", "standard", "csi.example.com", RED]
    assert table.stdout.splitlines()[1].split() == cause
    assert r"\x1b[2J[bold]\u202e語" in table.stdout
    assert table.stdout.replace("\n", "").isprintable()
    assert json.loads(syncer("claims", "--class", "standard", "-o", "json").stdout)["claims"] == [
        {
            "tenant": RED,
            "namespace": "default",
            "name": "data",
            "class": "standard",
            "provisioner": "csi.example.com",
            "reason": "ProvisioningStalled",
            "actor": "operator",
            "since": original["metadata"]["creationTimestamp"],
            "message": tenant.event("ProvisioningStalled", "data")["message"],
        }
    ]
    assert daemon.metric("syncer_stuck_claims", actor="operator", **{"class": "standard"}) == 1

    bind(sup, counterpart)
    bind(tenant, original)
    status_of(sup, RED, lambda status: status["stuck"] == 1)
    assert syncer("claims", "--class", "standard").returncode == 0
    assert "older than this daemon" not in daemon.text(), "its own CRD keeps every field"
