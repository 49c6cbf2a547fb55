"""What an operator retires a class by: `syncer usage`, and the verdict of `--users`."""

import json
import time

import pytest

from syncer.rules.status import users
from tests.cluster import platforms
from tests.cluster.stalls import STATEFUL_SETS, bind, marks, of_size, reflect, stateful_set
from tests.faults.injections import status
from tests.support.objects import CLAIMS, CLASSES, DEFAULT, claim, published, storage_class
from tests.support.statuses import ALL_DELAYS, install_crd

GIB = 2**30
BETA = "volume.beta.kubernetes.io/storage-class"
RED = "class-syncer/red"


def rows(result):
    return [line.split() for line in result.stdout.splitlines()]


def vcluster(sup, tenant):
    platforms.vcluster(sup, "red", tenant.config())
    platforms.vcluster_config(sup, "red", {})


def counterpart(sup, original, **spec):
    return reflect(sup, original | {"spec": original["spec"] | spec}, *marks("vcluster", "red", original))


def all_but(cluster, resource):
    others = {"namespaces", "storageclasses", "persistentvolumeclaims", "statefulsets", "secrets", "leases"}
    others |= {"configmaps", "tenantstatuses", "virtualclusters"}
    return cluster.grant("reader", [(["*"], sorted(others - {resource}), ["get", "list"])])


@pytest.fixture(autouse=True)
def classes(sup):
    install_crd(sup)
    sup.create(CLASSES, published("standard", annotations={"class-syncer/aliases": "gp2"}))
    sup.create(CLASSES, published("fast"))


@pytest.fixture
def ask(syncer):
    def run(name="standard", **options):
        result = syncer("usage", name, "--users", "-o", "json", **options)
        document = json.loads(result.stdout)
        assert document["verdict"] == ["safe", "in use", "not known"][result.returncode]
        return document

    return run


def found(document, *keys):
    return {each["name"]: tuple(each[key] for key in keys) for each in document["users"]}


def test_bound_is_apart_from_waiting(sup, tenant, start, syncer):
    vcluster(sup, tenant)
    made = tenant.create(CLAIMS, claim("data", storageClassName="fast", **of_size("7Gi")))
    bind(sup, counterpart(sup, made))
    bind(tenant, made)
    tenant.create(CLAIMS, claim("refused", storageClassName="fast", **of_size("100Gi")))
    start(sources=["vcluster"]).wait_for("synced")
    time.sleep(2 * ALL_DELAYS)

    assert ["fast", "1", "2", "7Gi", "100Gi"] in [row[:5] for row in rows(syncer("usage"))]
    [row] = json.loads(syncer("usage", "fast", "-o", "json").stdout)["tenants"]
    assert [row[key] / GIB for key in ("bytes", "boundBytes", "waitingBytes")] == [107, 7, 100]


@pytest.mark.parametrize("count", [21, 150])
def test_claims_on_many_missing_classes_are_counted_or_said_not_to_be(sup, tenant, start, syncer, count):
    for number in range(count):
        tenant.create(CLAIMS, claim(f"c{number}", storageClassName=f"lacking-{number:03}"))
    sup.register(tenant)
    start().wait_for("synced")
    time.sleep(60)
    first, last = (
        json.loads(syncer("usage", f"lacking-{number:03}", "-o", "json").stdout) for number in (0, count - 1)
    )
    assert (len(first["tenants"]), first["uncounted"]) == (1, [])
    assert (len(last["tenants"]), last["uncounted"]) == ((1, []) if count == 21 else (0, [RED]))


def test_each_user_is_named_with_its_owner(sup, tenant, other, syncer, ask):
    sup.register(tenant), sup.register(other)
    assert ask()["verdict"] == "safe"

    database = stateful_set("db", claim("data", storageClassName="gp2"), replicas=0)
    owner = {
        "apiVersion": "example.com/v1",
        "kind": "Postgres",
        "name": "main",
        "uid": "1",
        "controller": True,
    }
    database["metadata"]["ownerReferences"] = [owner]
    tenant.create(STATEFUL_SETS, database)
    tenant.create(STATEFUL_SETS, stateful_set("plain", claim("data")))
    tenant.create(STATEFUL_SETS, stateful_set("static", claim("data", storageClassName="")))
    tenant.create(STATEFUL_SETS, stateful_set("moved", claim("data", storageClassName="fast")))
    bind(tenant, tenant.create(CLAIMS, claim("data-moved-0", storageClassName="standard")))
    tenant.create(CLAIMS, claim("old", {BETA: "standard", "meta.helm.sh/release-name": "wiki"}))
    tenant.create(CLAIMS, claim("elsewhere", storageClassName="fast"))
    tenant.create(CLASSES, storage_class("standard", annotations=DEFAULT))
    other.create(CLASSES, storage_class("fast", annotations=DEFAULT))
    other.create(STATEFUL_SETS, stateful_set("unconcerned", claim("data")))

    document = ask()
    assert (document["verdict"], document["aliases"], document["unchecked"]) == ("in use", ["gp2"], [])
    assert found(document, "class", "via", "state", "owner") == {
        "db": ("gp2", "storageClassName", "0 replicas", "Postgres/main"),
        "plain": ("standard", "default", "1 replica", ""),
        "data-moved-0": ("standard", "storageClassName", "Bound", "StatefulSet/moved"),
        "old": ("standard", "beta annotation", "Pending", "Helm/wiki"),
    }
    table = syncer("usage", "standard", "--users")
    assert table.stdout.endswith("in use. Claims: 2. StatefulSets: 2.\n")
    assert tenant.writes() == sup.writes() == []


def test_supers_claims_count_once_and_those_of_no_tenant_count_too(sup, tenant, ask):
    sup.patch(CLASSES, "standard", {"metadata": {"annotations": DEFAULT}})
    vcluster(sup, tenant)
    counterpart(sup, tenant.create(CLAIMS, claim("named", storageClassName="standard")))
    counterpart(sup, tenant.create(CLAIMS, claim("plain")), storageClassName="standard")
    counterpart(sup, tenant.create(CLAIMS, claim("left", storageClassName="gp2")))
    tenant.purge(f"{CLAIMS}/left")
    tenant.create(STATEFUL_SETS, stateful_set("db", claim("data")))
    sup.create(CLAIMS, claim("own", storageClassName="standard"))
    assert found(ask(sources=["vcluster"]), "tenant", "via") == {
        "named": ("platform/red", "storageClassName"),
        "plain": ("platform/red", "its claim in super"),
        "db": ("platform/red", "default in super"),
        "left-x-default-x-red": ("super", "storageClassName"),
        "own": ("super", "storageClassName"),
    }


def test_a_guests_own_class_counts_only_if_it_passes_through(sup, tenant, ask):
    platforms.cluster_api(sup, "red", tenant.config())
    tenant.create(CLASSES, storage_class("standard"))
    tenant.create(CLAIMS, claim("local", storageClassName="standard"))
    assert ask(sources=["cluster-api"])["verdict"] == "safe"
    tenant.create(CLASSES, storage_class("host", parameters={"infraStorageClassName": "standard"}))
    made = tenant.create(CLAIMS, claim("passed", storageClassName="host"))
    sup.create(CLAIMS, claim(f"pvc-{made['metadata']['uid']}", storageClassName="standard"))
    assert found(ask(sources=["cluster-api"]), "class") == {"passed": ("host",)}


def doubt(document):
    assert document["verdict"] == "not known"
    [only] = document["unchecked"]
    return f"{only['tenant']}: {only['why']}"


def test_a_tenant_that_was_not_seen_leaves_it_unknown(sup, tenant, other, ask):
    sup.register(tenant), sup.register(other, labels={"rest": "true"})
    pausing = [{"tenantSelector": {"matchLabels": {"rest": "true"}}, "paused": True}]
    assert "blue: it is paused" in doubt(ask(policies=pausing))
    tenant.go_down()
    assert "red: it is unreachable" in doubt(ask())
    other.create(CLAIMS, claim("data", storageClassName="standard"))
    assert ask()["verdict"] == "in use"


@pytest.mark.parametrize("resource", ["storageclasses", "statefulsets", "persistentvolumeclaims"])
def test_so_does_a_list_that_a_tenant_refuses(sup, tenant, ask, resource):
    sup.register(all_but(tenant, resource), "red")
    assert f'cannot list resource "{resource}"' in doubt(ask())


@pytest.mark.parametrize("resource", ["storageclasses", "secrets", "persistentvolumeclaims"])
def test_or_that_super_refuses(sup, tenant, ask, resource):
    sup.register(tenant)
    assert f'cannot list resource "{resource}"' in doubt(ask(kubeconfig=all_but(sup, resource)))


def test_or_a_gateway_in_the_place_of_the_list(sup, tenant, behind_proxy, ask):
    proxy = behind_proxy(tenant)
    sup.register(proxy.config(), "red")
    proxy.inject(status(404), lambda request: "statefulsets" in request.path, times=9)
    assert "StatefulSets cannot be listed" in doubt(ask())


def test_or_other_settings_than_the_daemons(sup, tenant, other, start, ask):
    assert "no tenant and no daemon" in doubt(ask())
    vcluster(sup, tenant), sup.register(other)
    start(sources=["vcluster", "secret"]).wait_for("synced", 2)
    time.sleep(ALL_DELAYS)
    assert "platform/red: it has a TenantStatus" in doubt(ask(sources=["secret"]))


def test_a_mistyped_class_is_named(sup, tenant, syncer, ask):
    sup.register(tenant)
    assert 'no class "standart". Did you mean "standard"?' in doubt(ask("standart"))
    result = syncer("usage", "--users")
    assert (result.returncode, "needs a CLASS" in result.stderr) == (2, True)


def test_users_past_the_limit_are_still_counted(sup, tenant, syncer, ask, monkeypatch):
    monkeypatch.setattr(users, "MOST_LISTED", 10)
    sup.register(tenant)
    tenant.preload(CLAIMS, claim("", storageClassName="standard"), [f"c{n}" for n in range(600)])
    document = ask()
    assert (len(document["users"]), document["omitted"]) == (10, 590)
    assert "Claims: 600." in syncer("usage", "standard", "--users").stdout


def test_a_claim_counts_under_the_class_that_super_gave_it(sup, tenant, start, syncer):
    sup.create(CLASSES, storage_class("hidden"))
    vcluster(sup, tenant)
    made = tenant.create(CLAIMS, claim("plain"))
    bind(sup, counterpart(sup, made, storageClassName="hidden"))
    bind(tenant, made)
    start(sources=["vcluster"]).wait_for("synced")
    time.sleep(2 * ALL_DELAYS)
    assert "Claims: 1. Bound: 1Gi." in syncer("usage", "hidden").stdout


def test_only_a_class_that_is_still_offered_may_gain_users(sup, tenant, syncer):
    sup.register(tenant)
    sup.create(CLASSES, published("old", annotations={"class-syncer/retire-on": "2020-01-01"}))
    results = [syncer("usage", name, "--users") for name in ("fast", "old")]
    assert [(each.returncode, "still published" in each.stdout) for each in results] == [
        (0, True),
        (0, False),
    ]
