"""A stuck or surprised claim says why, on the claim itself. No controller runs here, so tests bind claims."""

from tests.cluster.helpers import apply, come_to_rest, guarding, restart_writes_nothing
from tests.support.objects import (
    CLAIMS,
    CLASSES,
    DEFAULT,
    claim,
    published,
)
from tests.support.waiting import eventually

BETA = "volume.beta.kubernetes.io/storage-class"
SELECTOR = {"matchLabels": {"disk": "mine"}}


def bind(tenant, name):
    bound = {"metadata": {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}}}
    tenant.patch(CLAIMS, name, {**bound, "spec": {"volumeName": f"pv-{name}"}})
    tenant.patch(CLAIMS, f"{name}/status", {"status": {"phase": "Bound"}})


def said(tenant):
    about_claims = [
        each for each in tenant.events() if each["involvedObject"]["kind"] == "PersistentVolumeClaim"
    ]
    return sorted((event["involvedObject"]["name"], event["reason"]) for event in about_claims)


def test_each_waiting_claim_is_explained_once_and_the_others_hear_nothing(sup, tenant, start):
    sup.create(CLASSES, published("standard"))
    sup.create(CLASSES, published("lazy", volumeBindingMode="WaitForFirstConsumer"))
    sup.register(tenant)
    daemon = start().wait_for("synced")
    for each in (
        claim("beta-only", {BETA: "standard"}),
        claim("first-consumer", storageClassName="lazy"),
        claim("named-volume", storageClassName="", volumeName="pv"),
        claim("selected-volume", storageClassName="manual", selector=SELECTOR),
        claim("typo", storageClassName="standrad"),
        claim("hostile", {BETA: "\x1b[2J\u202e" + "x" * 100_000}),
        claim("classless"),
        claim("empty", storageClassName=""),
        claim("beta-empty", {BETA: ""}),
        claim("mismatch", {BETA: "standard"}, storageClassName="lazy"),
    ):
        tenant.create(CLAIMS, each)
    expected = [
        ("beta-empty", "EmptyClassName"),
        ("classless", "NoDefaultClass"),
        ("empty", "EmptyClassName"),
        ("hostile", "ClassNotOffered"),
        ("mismatch", "ClassMismatch"),
        ("typo", "ClassNotOffered"),
    ]
    eventually(lambda: said(tenant) == expected)
    assert 'Did you mean "standard"?' in tenant.kubectl("describe", "pvc", "typo").stdout
    hostile = tenant.event("ClassNotOffered", "hostile")["message"]
    assert hostile.isprintable()
    assert len(hostile) < 1024
    sup.create(CLASSES, published("another"))
    for name in ("beta-empty", "classless", "empty", "hostile", "typo"):
        eventually(lambda name=name: "you can use: another," in tenant.events(name=name)[0]["message"])
    restart_writes_nothing(daemon, start, tenant)
    assert said(tenant) == expected
    assert {event["count"] for event in tenant.events()} == {1}
    assert not tenant.writes("persistentvolumeclaims")
    assert {line["kind"] for line in tenant.log()} == {"StorageClass"}
    bind(tenant, "classless")
    assert tenant.event("Resolved", "classless")["type"] == "Normal"
    assert "NoDefaultClass  " not in tenant.kubectl("describe", "pvc", "classless").stdout


def test_a_new_claim_that_got_the_default_names_its_creator_and_old_ones_are_silent(sup, tenant, start):
    sup.create(CLASSES, published("standard", annotations=DEFAULT))
    sup.create(CLASSES, published("faster"))
    sup.register(tenant)
    start().wait_for("synced").stop()
    eventually(
        lambda: tenant.must("POST", f"{CLAIMS}?dryRun=All", claim("x"))["spec"].get("storageClassName")
    )
    tenant.create(CLAIMS, claim("old"))
    tenant.create(CLAIMS, claim("old-orphan", storageClassName="long-gone"))
    for name in ("old", "old-orphan"):
        bind(tenant, name)
    start().wait_for("synced")
    tenant.create(CLAIMS, claim("asked", storageClassName="standard"))
    tenant.create(f"{CLAIMS}?fieldManager=postgres-operator", claim("dropped"))
    message = tenant.event("DefaultClassApplied", "dropped")["message"]
    assert '"postgres-operator"' in message
    assert "faster" in message
    come_to_rest(tenant)
    assert said(tenant) == [("dropped", "DefaultClassApplied")]


def test_admission_warns_of_a_claim_and_refuses_only_under_deny(sup, tenant, other, start):
    sup.create(CLASSES, published("standard"))
    sup.register(tenant)
    sup.register(other, labels={"strict": "yes"})
    other.create(CLAIMS, claim("existing", storageClassName="gone"))
    strict = {"tenantSelector": {"matchLabels": {"strict": "yes"}}, "claims": "deny"}
    guarding(start(admission=True, policies=[strict]), 2)

    warned = apply(tenant, claim("typo", storageClassName="standrad"))
    tenant.adopt(CLAIMS, "typo")
    assert warned.stderr == f"Warning: {tenant.event('ClassNotOffered', 'typo')['message']}\n"

    for name in ("standrad", "a/b", ".."):
        status, answer = other.call("POST", CLAIMS, claim("refused", {BETA: name}))
        assert (status, "use: standard." in answer["message"]) == (403, True)
    assert other.event("Rejected", "refused")["metadata"]["namespace"] == "default"
    for fine in (
        claim("beta", {BETA: "standard"}),
        claim("named", storageClassName="gone", volumeName="pv"),
        claim("selected", storageClassName="", selector=SELECTOR),
    ):
        result = apply(other, fine, "--dry-run=server")
        assert (result.returncode, "Classes you can use" in result.stderr) == (0, False)
    assert "has no default" in apply(other, claim("classless"), "--dry-run=server").stderr
    other.patch(CLAIMS, "existing", {"metadata": {"labels": {"still": "editable"}}})


def test_the_summary_is_a_catalogue(sup, tenant, start):
    described = {"kubernetes.io/description": "General\n purpose.\x1b[2J", "class-syncer/aliases": "gp3"}
    sup.create(CLASSES, published("standard", annotations=DEFAULT | described, allowVolumeExpansion=True))
    for name, successor in (("old", "standard"), ("older", "private")):
        marks = {"class-syncer/retire-on": "2999-03-01", "class-syncer/successor": successor}
        sup.create(CLASSES, published(name, annotations=marks))
    sup.register(tenant)
    start()
    expected = [
        "Offered classes: gp3, old, older, standard",
        "  gp3: alias of standard; expandable. General purpose.\\x1b[2J",
        "  old: deprecated, retires on 2999-03-01; use standard instead; fixed size.",
        "  older: deprecated, retires on 2999-03-01; fixed size.",
        "  standard: default; expandable. General purpose.\\x1b[2J",
    ]
    eventually(lambda: [line for line in tenant.summary().splitlines() if line in expected] == expected)
