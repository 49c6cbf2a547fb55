"""A tenant learns in its own terminal that a class cannot work."""

import signal

import pytest

from tests.cluster.helpers import annotate, apply, come_to_rest, copy_of, guarding, has_classes, label, uid
from tests.support.objects import CLAIMS, CLASSES, DEFAULT, claim, local_storage, published, storage_class
from tests.support.waiting import eventually

PODS = "/api/v1/namespaces/default/pods"


@pytest.mark.parametrize("cluster", ["tenant", "oldest"])
def test_kubectl_shows_the_refusal_and_it_leaves_a_trace(cluster, request, sup, start):
    tenant = request.getfixturevalue(cluster)
    sup.create(CLASSES, published("standard"))
    sup.create(CLASSES, local_storage("secret"))
    sup.register(tenant)
    daemon = guarding(start(admission=True))

    dry = apply(tenant, local_storage("dry"), "--dry-run=server")
    results = {name: apply(tenant, local_storage(name)) for name in ("local-storage", "secret")} | {
        "dry": dry
    }
    [text] = {result.stderr.replace(f'"{name}"', "NAME") for name, result in results.items()}
    for part in (
        "Forbidden",
        "provisioned by the super cluster",
        "super.public=true",
        "use: standard.",
        "storage@",
    ):
        assert part in text
    assert tenant.call("POST", CLASSES, local_storage())[0] == 403

    eventually(lambda: [event["count"] for event in tenant.events("Rejected", "local-storage")] == [2])
    assert '"admin"' in tenant.event("Rejected", "secret")["message"]
    eventually(lambda: [line["name"] for line in tenant.log() if line["reason"] == "Rejected"][2:])
    assert "dry" not in [line["name"] for line in tenant.log()]
    assert not tenant.events(name="dry")
    assert daemon.metric("syncer_admission_requests_total", kind="StorageClass", decision="denied") == 3

    for _ in range(2):  # unlike a platform's class sync, kubectl names a field manager
        apply(tenant, local_storage("secret"))
    eventually(lambda: tenant.event("Rejected", "secret")["count"] == 3)
    assert not sup.events("Contested")


def test_it_refuses_changes_to_what_is_kept_and_admits_the_rest(sup, tenant, start):
    sup.create(CLASSES, published("standard", {"tier": "a"}, DEFAULT))
    sup.create(CLASSES, published("fast"))
    held = local_storage("held")
    held["metadata"]["finalizers"] = ["example.com/hold"]
    tenant.create(CLASSES, held)
    sup.register(tenant)
    guarding(start(admission=True, gracePeriod="1h"))
    before = uid(tenant.get(CLASSES, "standard"))

    refused = [
        ("standard", {"allowVolumeExpansion": True}, "allowVolumeExpansion"),
        ("standard", label(tier="b"), "label tier"),
        ("standard", label(**{"class-syncer/managed": None}), "class-syncer/managed"),
        ("standard", annotate({"class-syncer/fingerprint": None}), "class-syncer/fingerprint"),
        ("standard", annotate(dict.fromkeys(DEFAULT, "false")), "tenantChoosesDefault"),
        ("fast", annotate(DEFAULT), "tenantChoosesDefault"),
    ]
    for name, change, why in refused:
        status, answer = tenant.call("PATCH", f"{CLASSES}/{name}", change)
        assert (status, why in answer["message"]) == (403, True), answer
    assert apply(tenant, storage_class("standard", {"mine": "yes"})).returncode == 0
    assert apply(tenant, storage_class("fast", annotations={"mine": "yes"}), "--server-side").returncode == 0
    tenant.delete(CLASSES, "held")
    tenant.patch(CLASSES, "held", {"metadata": {"finalizers": None}})
    assert uid(tenant.get(CLASSES, "standard")) == before

    assert "will come back" in tenant.kubectl("delete", "sc", "fast", "--wait=false").stderr
    tenant.event("Restored", "fast")
    tenant.must("DELETE", CLASSES)
    has_classes(tenant, "standard", "fast")


def test_its_own_writes_pass_while_super_changes_quickly(sup, tenant, start):
    sup.register(tenant)
    guarding(start(admission=True))
    sup.create(CLASSES, published("busy"))
    for number in range(60):
        sup.patch(CLASSES, "busy", {"mountOptions": [f"option-{number}"]})
    copy_of(tenant, "busy", lambda found: found.get("mountOptions") == ["option-59"])
    come_to_rest(tenant)
    assert [write for write in tenant.writes("storageclasses") if write[3] == 403] == []
    assert not tenant.events("Contested")


def test_tenants_carry_on_while_the_daemon_is_hung_or_down(sup, tenant, start):
    sup.register(tenant)
    daemon = guarding(start(admission=True, policies=[{"claims": "deny"}]))
    assert tenant.call("POST", CLAIMS, claim("refused", storageClassName="gone"))[0] == 403
    tenant.create("/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "default"}})
    for name, how in (("hung", signal.SIGSTOP), ("down", signal.SIGKILL)):
        daemon.process.popen.send_signal(how)
        tenant.create(CLAIMS, claim(name, storageClassName="gone"))
        spec = {"automountServiceAccountToken": False, "containers": [{"name": "app", "image": "app"}]}
        tenant.create(PODS, {"metadata": {"name": name}, "spec": spec})
    tenant.create(CLASSES, local_storage())
    start(admission=True)
    tenant.event("Removed", "local-storage")  # collection is the guarantee
