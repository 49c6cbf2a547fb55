"""`claims: enforce`. The apiservers are real, and the tests stand in for the platforms' claim syncers."""

import signal
import ssl
import sys
import urllib.error
import urllib.request

import pytest

from syncer.rules.claims.claim import BETA_CLASS
from syncer.sandbox.process import free_port
from tests.cluster import platforms
from tests.cluster.enforcement import (
    copy_pod_up,
    copy_up,
    denied,
    enforcing,
    is_refused,
    make_ephemeral_claim,
    pod,
    run_pod,
    told,
    unsaved,
    verbs,
)
from tests.cluster.helpers import come_to_rest, guarding, has_classes, uid
from tests.cluster.platforms import HOME
from tests.cluster.stalls import SOURCES, marks
from tests.support.objects import (
    CLAIMS,
    CLASSES,
    DEFAULT,
    NAMESPACE,
    NAMESPACES,
    WEBHOOKS,
    claim,
    published,
    storage_class,
)
from tests.support.waiting import eventually

NAME = "class-syncer-claims"
BASIC = {"tier": "basic"}
ENFORCE = {"classSelector": {"matchLabels": BASIC}, "claims": "enforce"}
READS = (["*"], ["*"], ["get", "list", "watch"])


@pytest.fixture(autouse=True)
def classes(sup):
    sup.create(CLASSES, published("standard", BASIC))
    sup.create(CLASSES, published("premium"))
    sup.create(CLASSES, storage_class("internal", annotations=DEFAULT))


@pytest.mark.parametrize("source", SOURCES)
def test_a_tenant_without_its_webhook_gets_no_hidden_or_private_class(source, sup, tenant, start):
    getattr(platforms, source)(sup, "red", tenant.config())
    daemon = enforcing(guarding(start(admission=True, sources=[source], mode="allow", policies=[ENFORCE])))
    assert tenant.call("POST", CLAIMS, claim("guided", storageClassName="premium"))[0] == 403
    wanted = {
        "hidden": claim("hidden", storageClassName="premium"),
        "private": claim("private", storageClassName="internal"),
        "missing": claim("missing", storageClassName="nowhere"),
        "annotated": claim("annotated", {BETA_CLASS: "premium"}, storageClassName="standard"),
        "emptied": claim("emptied", {BETA_CLASS: ""}, storageClassName="premium"),
        "selecting": claim("selecting", storageClassName="premium", selector={"matchLabels": BASIC}),
        "bound": claim("bound", storageClassName="premium", volumeName="pv"),
        "defaulted": claim("defaulted"),
    }
    daemon.process.popen.send_signal(signal.SIGSTOP)  # or it would put the webhook back meanwhile
    tenant.delete(WEBHOOKS, "class-syncer")
    tenant.create(CLASSES, storage_class("internal"))
    originals = {name: tenant.create(CLAIMS, body) for name, body in wanted.items()}
    daemon.process.popen.send_signal(signal.SIGCONT)
    tenant.patch(CLAIMS, "bound/status", {"status": {"phase": "Bound"}})

    before = denied(daemon)
    assert is_refused(sup, source, "red")
    refusals = {name: copy_up(sup, source, "red", original) for name, original in originals.items()}
    assert all(refusals.values()), refusals
    assert len(set(refusals.values())) == 1
    assert denied(daemon) == before + len(wanted)
    reasons = dict.fromkeys(wanted, "ClassNotOffered") | {"defaulted": "NoDefaultClass"}
    if source == "virtualcluster":
        reasons["annotated"] = "ClassMismatch"
    events = {name: tenant.event(reason, name) for name, reason in reasons.items()}
    assert [event["involvedObject"]["uid"] for event in events.values()] == list(map(uid, originals.values()))
    come_to_rest(tenant)
    hidden, missing = (tenant.event("ClassNotOffered", name)["message"] for name in ("hidden", "missing"))
    assert hidden.replace("premium", "nowhere") == missing
    assert "internal" not in events["defaulted"]["message"] + refusals["defaulted"]

    assert not copy_up(sup, source, "red", unsaved("offered", "standard"))
    assert not copy_up(sup, source, "red", unsaved("classless", ""))
    sup.create(CLAIMS, claim("supers-own", storageClassName="internal"))


def test_only_an_empty_beta_annotation_can_be_changed_afterwards(sup):
    """The rule rests on this."""
    for name, value, status in (("named", "standard", 422), ("empty", "", 200)):
        sup.create(CLAIMS, claim(name, {BETA_CLASS: value}, storageClassName="premium"))
        removal = {"metadata": {"annotations": {BETA_CLASS: None}}}
        assert sup.call("PATCH", f"{CLAIMS}/{name}", removal)[0] == status


def test_nothing_on_a_claim_gets_it_past_or_touches_another_tenant(sup, tenant, other, start):
    platforms.k3k(sup, "red", tenant.config())
    platforms.vcluster(sup, "blue", other.config())
    policies = [{"tenantSelector": {"matchLabels": {"app": "vcluster"}}}, ENFORCE]
    enforcing(start(admission=True, sources=SOURCES, policies=policies).wait_for("synced", 2))

    blues = other.create(CLAIMS, claim("data", storageClassName="premium"))
    as_blue = marks("vcluster", "blue", blues)[2:]
    reds = tenant.create(CLAIMS, claim("data", *as_blue, storageClassName="premium", volumeName="pv"))
    assert copy_up(sup, "k3k", "red", reds)
    assert '"premium"' in tenant.event("ClassNotOffered", "data")["message"]
    assert not copy_up(sup, "vcluster", "blue", blues)

    innocent = tenant.create(CLAIMS, claim("logs", storageClassName="standard"))
    as_red = marks("k3k", "red", innocent)[2:]
    forger = other.create(CLAIMS, claim("forger", *as_red, storageClassName="premium"))
    assert "standard" not in copy_up(sup, "vcluster", "blue", forger)
    assert "labels or annotations" in told(other, "forger")["message"]
    assert not copy_up(sup, "k3k", "red", innocent)
    come_to_rest(tenant, other)
    assert not tenant.events(name="logs") + other.events(name="data")

    assert copy_up(sup, "k3k", "red", unsaved("renamed", "premium", {}, {"k3k.io/clusterName": "blue"}))
    assert copy_up(sup, "k3k", "red", unsaved("many", "premium", {f"k{n}": "" for n in range(20_000)}))
    large = unsaved("large", "premium")
    large["spec"]["dataSource"] = {"kind": "PersistentVolumeClaim", "name": "<" * 750_000}
    assert "too large" in copy_up(sup, "k3k", "red", large)
    deep, fields = unsaved("deep", "premium"), {}
    for _ in range(1100):
        fields = {"f:a": fields}
    entry = {"manager": "m", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    deep["metadata"]["managedFields"] = [{**entry, "fieldsV1": fields}]
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(10_000)  # for Python 3.11's json
    try:
        assert "deeply nested" in copy_up(sup, "k3k", "red", deep)
    finally:
        sys.setrecursionlimit(limit)


def test_it_holds_for_a_tenant_that_is_cut_off_and_follows_the_tenants_policy(sup, tenant, start):
    platforms.vcluster(sup, "revoked", tenant.plane.config_for("not-a-token"))
    platforms.vcluster(sup, "broken", {})
    platforms.vcluster(sup, "paused", {})
    platforms.vcluster_config(sup, "broken", {"sync": {"toHost": {"storageClasses": {"enabled": True}}}})
    platforms.vcluster_config(sup, "spread", {"sync": {"toHost": {"namespaces": {"enabled": True}}}})
    platforms.vcluster(sup, "spread", {})
    sup.register("not a kubeconfig", "plain")
    paused = {**ENFORCE, "tenantSelector": {"matchLabels": {"vcluster-name": "paused"}}, "paused": True}
    daemon = start(admission=True, sources=["vcluster", "secret"], policies=[paused, ENFORCE])
    enforcing(daemon).wait_for("unauthorized")

    assert copy_up(sup, "vcluster", "revoked", unsaved("data", "premium"))
    assert is_refused(sup, "vcluster", "broken")
    assert not is_refused(sup, "vcluster", "paused")
    assert not is_refused(sup, "vcluster", "unregistered")
    assert not is_refused(sup, "vcluster", "broken", f"vcluster-nfs-x-{HOME}-x-broken")
    assert is_refused(sup, "vcluster", "revoked", f"vcluster-nfs-x-{HOME}-x-broken")
    assert "does not copy" in sup.event("ClaimsNotEnforced", "plain")["message"]
    assert "sync.toHost.namespaces" in sup.event("ClaimsNotEnforced", "vc-spread")["message"]
    assert "sync.toHost.storageClasses" in sup.event("ClaimsNotEnforced", "vc-broken")["message"]
    assert len(sup.events("ClaimsNotEnforced")) == 3

    guess = f"https://127.0.0.1:{daemon.webhook_port}/claims-{'0' * 40}"
    unverified = urllib.request.HTTPSHandler(context=ssl._create_unverified_context())
    with pytest.raises(urllib.error.HTTPError, match="404") as caught:
        urllib.request.build_opener(urllib.request.ProxyHandler({}), unverified).open(guess, b"{}")
    caught.value.close()

    daemon.process.popen.send_signal(signal.SIGSTOP)
    assert not is_refused(sup, "vcluster", "broken")


def test_the_configuration_is_repaired_and_goes_with_the_policy_or_by_uninstall(sup, start, syncer):
    daemon = enforcing(start(admission=True, policies=[ENFORCE]))
    [hook] = sup.get(WEBHOOKS, NAME)["webhooks"]
    assert (hook["failurePolicy"], hook["timeoutSeconds"]) == ("Ignore", 2)
    assert [(rule["resources"], rule["operations"]) for rule in hook["rules"]] == [
        (["persistentvolumeclaims"], ["CREATE", "UPDATE"]),
        (["pods"], ["CREATE"]),
    ]
    sup.delete(WEBHOOKS, NAME)
    eventually(lambda: (sup.get(WEBHOOKS, NAME) or {}).get("webhooks") == [hook])
    sup.patch(WEBHOOKS, NAME, {"webhooks": [{**hook, "objectSelector": {"matchLabels": BASIC}}]})
    eventually(lambda: sup.get(WEBHOOKS, NAME)["webhooks"] == [hook])
    come_to_rest(sup)
    assert verbs(sup) == ["patch", "update", "patch", "update", "update"]
    assert daemon.process.stop(signal.SIGINT) == 0
    assert "until it stops calling" not in daemon.text()

    sup.create(WEBHOOKS, {"metadata": {"name": f"{NAME}-1"}, "webhooks": [hook]})  # of a former shard
    daemon = start(admission=True, policies=[{"claims": "deny"}])
    eventually(lambda: not sup.items(WEBHOOKS))
    daemon.stop()

    for name, namespace in ((NAME, NAMESPACE), (f"{NAME}-7", NAMESPACE), (f"{NAME}-1", "elsewhere")):
        metadata = {"name": name, "annotations": {"class-syncer/namespace": namespace}}
        sup.create(WEBHOOKS, {"metadata": metadata})
    done = syncer("uninstall", "--yes", kubeconfig=sup.grant("reader", [READS]), policies=[ENFORCE])
    assert (done.returncode, "may be left" in done.stdout) == (2, True)
    assert syncer("uninstall", "--yes").returncode == 0
    assert [each["metadata"]["name"] for each in sup.items(WEBHOOKS)] == [f"{NAME}-1"]


def test_a_standby_refuses_and_explains_through_a_service_and_takes_over(sup, tenant, start):
    # The daemon may write no webhook in the tenant, whose apiserver would look the Service up in DNS.
    platforms.k3k(sup, "red", tenant.grant("daemon", [READS, (["", "storage.k8s.io"], ["*"], ["*"])]))
    service = {"metadata": {"name": "hook"}, "spec": {"type": "ExternalName", "externalName": "localhost"}}
    sup.create(f"{NAMESPACES}/{NAMESPACE}/services", service)
    port = free_port()
    flags = ("--leader-elect", f"--webhook-url=https://hook.{NAMESPACE}.svc:{port}")
    settings = {"sources": ["k3k"], "policies": [ENFORCE]}
    leader = start(*flags, **settings)
    assert "without a call" in sup.event("ClaimsNotEnforced", "red")["message"]
    standby = start(*flags, f"--webhook-bind-address=127.0.0.1:{port}", **settings)
    eventually(lambda: is_refused(sup, "k3k", "red"))

    has_classes(tenant, "standard")
    original = tenant.create(CLAIMS, claim("data", storageClassName="premium"))
    tenant.patch(CLAIMS, "data/status", {"status": {"phase": "Bound"}})
    # As k3k does, it tries again: the standby may not have connected to the tenant yet.
    eventually(lambda: copy_up(sup, "k3k", "red", original) and standby.logs(reason="ClassNotOffered"))
    tenant.event("ClassNotOffered", "data")
    assert not standby.leads()

    before = sup.get(WEBHOOKS, NAME)
    leader.process.popen.terminate()
    assert is_refused(sup, "k3k", "red")
    enforcing(standby)
    assert sup.get(WEBHOOKS, NAME) == before


def test_the_oldest_super_is_sent_no_pod_and_refuses_the_claim_of_an_ephemeral_volume(oldest, tenant, start):
    oldest.create(CLASSES, published("premium"))
    platforms.virtualcluster(oldest, "red", tenant.config())
    enforcing(start(admission=True, kubeconfig=oldest.config(), policies=[ENFORCE])).wait_for("synced")
    eventually(lambda: is_refused(oldest, "virtualcluster", "red"))
    [hook] = oldest.get(WEBHOOKS, NAME)["webhooks"]
    assert [(rule["resources"], rule["operations"]) for rule in hook["rules"]] == [
        (["persistentvolumeclaims"], ["CREATE"])
    ]

    original = run_pod(tenant, pod("web", scratch={"storageClassName": "premium"}))
    assert "not offered" in make_ephemeral_claim(
        oldest, copy_pod_up(oldest, "virtualcluster", "red", original)
    )
    assert '"scratch" names StorageClass "premium"' in told(tenant, "web")["message"]
    supers_own = run_pod(oldest, pod("backup", scratch={"storageClassName": "premium"}), "root-red-default")
    assert uid(make_ephemeral_claim(oldest, supers_own))
    come_to_rest(oldest)
    assert verbs(oldest) == ["patch", "update"]
