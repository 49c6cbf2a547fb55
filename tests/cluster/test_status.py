"""TenantStatus, syncer status and syncer usage."""

import base64
import json
import shlex

import yaml

from syncer.sandbox.process import free_port
from tests.cluster.helpers import has_classes
from tests.support.objects import (
    CLAIMS,
    CLASSES,
    DEFAULT,
    NAMESPACE,
    claim,
    crd,
    local_storage,
    published,
)
from tests.support.statuses import (
    ALL_DELAYS,
    GROUP,
    STATUSES,
    install_crd,
    is_ready,
    named,
    ready,
    status_of,
)
from tests.support.waiting import consistently, eventually

GIB = 2**30
ALL_BUT_STATUSES = (["", "storage.k8s.io", "coordination.k8s.io", "tenancy.x-k8s.io"], ["*"], ["*"])


def rows(result):
    return [line.split() for line in result.stdout.splitlines()]


def test_super_alone_says_why_what_happened_and_who_uses_a_class(sup, tenant, other, start, syncer):
    install_crd(sup)
    sup.create(CLASSES, published("standard", annotations=DEFAULT))
    sup.create(CLASSES, published("fast"))
    other.create(CLASSES, local_storage("fast"))
    other.create(CLASSES, local_storage("mine"))
    steering = "\x1b[2J[bold]\u202e"
    for name, class_name in (("a", "standard"), ("b", "standard"), ("c", "gp2")):
        tenant.create(CLAIMS, claim(name, storageClassName=class_name))
    tenant.create(CLAIMS, claim("d", {"volume.beta.kubernetes.io/storage-class": steering}))
    other.create(CLAIMS, claim("a", storageClassName="standard"))
    red, blue = sup.register(tenant), sup.register(other, labels={"mode": "warn"})
    broken = sup.register("not a kubeconfig", "broken")
    policies = [{"name": "[red]lax", "tenantSelector": {"matchLabels": {"mode": "warn"}}, "mode": "warn"}]
    daemon = start(policies=policies)
    reader = sup.grant("reader", [(["*"], ["tenantstatuses", "leases", "storageclasses"], ["list"])])

    found = status_of(sup, red, lambda s: [r["reason"] for r in s["recent"]].count("ClassNotOffered") == 2)
    assert (found["state"], ready(found), found["defaultClass"]) == ("synced", ("True", "Synced"), "standard")
    assert [(c["name"], c["status"], c["claims"], c["bytes"]) for c in found["classes"]] == [
        ("fast", "offered", 0, 0),
        ("standard", "offered", 2, 2 * GIB),
    ]
    found = status_of(sup, blue, lambda s: len(s["recent"]) == 3 and s["classes"][-1].get("claims"))
    assert (found["state"], ready(found)) == ("synced", ("False", "NameConflict"))
    assert [each["status"] for each in found["classes"]] == ["blocked", "tenant-made", "offered"]
    assert daemon.metric("syncer_class_claims", **{"class": "standard"}) == 3
    assert {s.labels["class"]: s.value for s in daemon.samples("syncer_class_bytes")} == {
        "fast": 0,
        "standard": 3 * GIB,
    }
    table = sup.kubectl("-n", NAMESPACE, "get", "tenantstatuses")
    assert rows(table)[1][:4] == ["class-syncer.blue", "False", "synced", "NameConflict"]

    fleet, one, usage, users = (
        syncer(*words, kubeconfig=reader)
        for words in (["status"], ["status", "red"], ["usage"], ["usage", "standard"])
    )
    print(fleet.stdout, one.stdout, usage.stdout, users.stdout, table.stdout, sep="\n")
    assert [(each.returncode, each.stderr) for each in (fleet, one, usage, users)] == [
        (1, ""),
        *[(0, "")] * 3,
    ]
    assert [row[:3] for row in rows(fleet)[1:4]] == [
        [blue, "False", "synced"],
        [broken, "False", "invalid"],
        [red, "True", "synced"],
    ]
    assert "[red]lax" in fleet.stdout
    assert ["Published", "StorageClass", "standard"] in [row[1:4] for row in rows(one)]
    assert rows(users)[1:3] == [
        [red, "offered", "2", "0", "2Gi", "0"],
        [blue, "offered", "1", "0", "1Gi", "0"],
    ]
    assert ["standard", "2", "3", "0", "3Gi", "0", "-"] in rows(usage)
    for shown in (one.stdout, usage.stdout):
        assert r"\x1b[2J[bold]\u202e" in shown
        assert shown.replace("\n", "").isprintable()
    unknown = syncer("status", "class-syncer/rad")
    assert (unknown.returncode, f"Did you mean {red}?" in unknown.stderr) == (2, True)

    # Nothing is written at rest, nor by the next daemon.
    document = json.loads(syncer("usage", "-o", "json").stdout)
    assert document["uncounted"] == [broken]
    written = sup.writes("tenantstatuses")
    assert daemon.stop() == 0
    stopped = syncer("status", red, "-o", "json")
    assert (stopped.returncode, "No daemon is running" in stopped.stderr) == (1, True)
    assert json.loads(stopped.stdout)["tenants"][0]["stale"]
    start(policies=policies).wait_for("synced", 2)
    consistently(lambda: sup.writes("tenantstatuses") == written, ALL_DELAYS)

    # The suggestion works as printed.
    command = shlex.split(named(document["demand"])["gp2"]["suggestion"])
    assert sup.kubectl(*command[1:]).returncode == 0
    found = status_of(sup, red, lambda s: "gp2" not in named(s["requests"]))
    assert named(found["classes"])["gp2"]["claims"] == 1
    assert "managedFields" not in sup.get(STATUSES, red.replace("/", "."))["metadata"]


def test_a_standbys_refusals_are_one_line_counted_up_and_outlast_the_leader(sup, tenant, start, syncer):
    install_crd(sup)
    sup.create(CLASSES, published("standard"))
    red = sup.register(tenant)
    port = free_port()
    # As behind a Service, both have one address. Only the standby listens there.
    flags = ("--leader-elect", f"--webhook-url=https://127.0.0.1:{port}")
    leader = start(*flags)
    eventually(leader.leads)
    standby = start(*flags, f"--webhook-bind-address=127.0.0.1:{port}")
    eventually(lambda: tenant.call("POST", f"{CLASSES}?dryRun=All", local_storage("nfs"))[0] == 403)
    status_of(sup, red, is_ready)

    for _ in range(105):
        assert tenant.call("POST", CLASSES, local_storage("nfs"))[0] == 403
    found = status_of(sup, red, lambda s: [(r["name"], r["count"]) for r in s["requests"]] == [("nfs", 105)])
    assert not standby.leads()
    assert [each["reason"] for each in found["recent"]] == ["Published", "Rejected"]
    assert found["recent"][1]["count"] > 1
    eventually(lambda: [line.get("count", 0) > 1 for line in tenant.log()] == [False, True])
    assert [line["reason"] for line in tenant.log()] == ["Published", "Rejected"]

    assert leader.stop() == 0
    eventually(standby.leads)
    assert tenant.call("POST", CLASSES, local_storage("nfs"))[0] == 403
    after = status_of(sup, red, lambda s: s["requests"][0]["count"] == 106)
    assert named(after["conditions"], "type")["Ready"] == named(found["conditions"], "type")["Ready"]
    assert syncer("status").returncode == 0

    # What has not been written yet goes out at a clean stop.
    assert tenant.call("POST", CLASSES, local_storage("nfs"))[0] == 403
    assert standby.stop() == 0
    assert status_of(sup, red)["requests"][0]["count"] == 107


def test_without_its_crd_or_permission_only_the_status_is_off_until_they_arrive(sup, tenant, start, syncer):
    def times_said():
        return daemon.text().count("TenantStatus is off")

    sup.create(CLASSES, published("standard"))
    red = sup.register(tenant)
    daemon = start(kubeconfig=sup.grant("syncer", [ALL_BUT_STATUSES]))
    has_classes(tenant, "standard")
    result = syncer("status")
    assert (result.returncode, "lacks the CRD" in result.stderr) == (2, True)
    eventually(lambda: daemon.metric("syncer_api_requests_total", target="super", code="403") >= 2)
    assert times_said() == 1

    install_crd(sup)
    sup.grant("syncer", [ALL_BUT_STATUSES, ([GROUP], ["*"], ["list", "watch"])])
    eventually(lambda: times_said() == 2)
    sup.grant("syncer", [(["*"], ["*"], ["*"])])
    status_of(sup, red, is_ready)
    sup.delete(STATUSES, red.replace("/", "."))
    status_of(sup, red, is_ready)
    assert (times_said(), syncer("status").returncode) == (2, 0)


def test_describe_shows_an_outage_and_its_end_also_across_a_restart(sup, tenant, start):
    def kubeconfig(text):
        encoded = base64.b64encode(text.encode()).decode()
        return {"annotations": {"tenancy.x-k8s.io/admin-kubeconfig": encoded}}

    def break_it():
        sup.patch(clusters, "red", {"metadata": kubeconfig("not a kubeconfig")})
        status_of(sup, "default/red", lambda s: ready(s) == ("False", "Invalid"))

    def mend_it():
        sup.patch(clusters, "red", {"metadata": kubeconfig(yaml.safe_dump(tenant.config()))})

    install_crd(sup)
    sup.install(crd("tenancy.x-k8s.io", "VirtualCluster", "virtualclusters", "v1alpha1"))
    clusters = "/apis/tenancy.x-k8s.io/v1alpha1/namespaces/default/virtualclusters"
    kind = {"apiVersion": "tenancy.x-k8s.io/v1alpha1", "kind": "VirtualCluster"}
    sup.create(clusters, {**kind, "metadata": {"name": "red"}, "status": {"phase": "Running"}})
    daemon = start()
    break_it()
    assert not sup.events("TenantRecovered")
    mend_it()
    assert sup.event("TenantRecovered", "red")["type"] == "Normal"
    described = sup.kubectl("-n", "default", "describe", "virtualcluster", "red").stdout
    assert {"TenantUnhealthy", "TenantRecovered"} <= set(described.split())
    status_of(sup, "default/red", is_ready)

    break_it()
    assert (daemon.stop(), sup.event("TenantRecovered")["count"]) == (0, 1)
    mend_it()
    start()
    eventually(lambda: sup.event("TenantRecovered")["count"] == 2)
    reasons = [each["reason"] for each in status_of(sup, "default/red", is_ready)["recent"]]
    assert reasons[-4:] == ["TenantUnhealthy", "TenantRecovered"] * 2
