"""Stuck claims as the operator sees them: in TenantStatus, the commands and the metrics."""

import json
import math
import time

import pytest

from tests.cluster import platforms
from tests.cluster.stalls import bind, marks, of_size, reflect, resize
from tests.support.objects import CLAIMS, CLASSES, claim, local_storage, published, storage_class
from tests.support.statuses import ALL_DELAYS, STATUSES, install_crd, is_ready, named, ready, status_of
from tests.support.waiting import consistently, eventually

GIB = 2**30
RED = f"{platforms.HOME}/red"
SETTINGS = {"sources": ["vcluster", "secret"], "stallAfter": "20s"}


@pytest.fixture
def pass_on(sup, tenant):
    """Makes a claim in the vcluster `red`, and its counterpart in super."""

    def make(name, in_super=None, **spec):
        original = tenant.create(CLAIMS, claim(name, **spec))
        passed = {**original, "spec": original["spec"] | (in_super or {})}
        return original, reflect(sup, passed, *marks("vcluster", "red", original))

    install_crd(sup)
    sup.create(CLASSES, published("standard", allowVolumeExpansion=True))
    platforms.vcluster(sup, "red", tenant.config())
    return make


def listing(syncer, *words):
    result = syncer("claims", *words, "-o", "json")
    return result.returncode, json.loads(result.stdout)


def series(daemon):
    found = daemon.samples("syncer_stuck_claims")
    return {(each.labels["class"], each.labels["reason"], each.labels["actor"]): each.value for each in found}


def test_a_driver_that_is_down_is_counted_and_listed_until_it_is_back(sup, tenant, start, syncer, pass_on):
    sup.create(CLASSES, published("lazy", volumeBindingMode="WaitForFirstConsumer"))
    daemon = start(**SETTINGS).wait_for("synced")
    pass_on("no-pod", storageClassName="lazy")
    status_of(sup, RED, lambda status: status["stuck"] == 0)
    assert (syncer("claims").returncode, syncer("claims").stdout) == (0, "No claim is stuck.\n")

    waiting = [pass_on(f"data-{number}", storageClassName="standard") for number in range(22)]
    time.sleep(5)
    tenant.create(CLAIMS, claim("typo", storageClassName="standart"))
    status = status_of(sup, RED, lambda status: status["stuck"] == 23)
    assert is_ready(status) and syncer("status").returncode == 0
    oldest = status["stuckClaims"][0]
    assert oldest["message"] == tenant.event("ProvisioningStalled", oldest["name"])["message"]
    assert series(daemon) == {
        ("standard", "ProvisioningStalled", "operator"): 22,
        ("", "ClassNotOffered", "tenant"): 1,
    }
    for words, expected in {
        (): (1, 20, 3),
        ("red", "--provisioner", "csi.example.com"): (1, 20, 2),
        ("--class", "standart"): (1, 0, 1),
        ("--class", "lazy"): (0, 0, 0),
    }.items():
        code, found = listing(syncer, *words)
        assert (code, len(found["claims"]), found["omitted"], found["uncounted"]) == (*expected, [])
    assert syncer("claims", "rad").returncode == 2

    tenant.delete(CLAIMS, "typo")
    for original, counterpart in waiting:
        bind(sup, counterpart)
        bind(tenant, original)
    status = status_of(sup, RED, lambda status: status["stuck"] == 0)
    assert (status["stuckClaims"], status["stuckByCause"], series(daemon)) == ([], [], {})


def test_a_restart_neither_blanks_nor_dates_anew_what_is_stuck(sup, tenant, start, pass_on):
    daemon = start(**SETTINGS).wait_for("synced")
    pass_on("waits", storageClassName="standard")
    original, counterpart = pass_on("grows", storageClassName="standard")
    bind(sup, counterpart)
    resize(tenant, bind(tenant, original), "2Gi")
    original, counterpart = pass_on("lost", storageClassName="standard")
    bind(sup, counterpart)
    bind(tenant, original)
    tenant.patch(CLAIMS, "lost/status", {"status": {"phase": "Lost"}})  # no object records when
    sup.create(CLASSES, storage_class("gp2"))
    original, counterpart = pass_on("unnamed", {"storageClassName": "gp2"})
    bind(sup, counterpart)
    bind(tenant, original)
    status_of(sup, RED, lambda status: status["stuck"] == 3)
    time.sleep(ALL_DELAYS)
    written = sup.writes("tenantstatuses")
    daemon.kill()
    time.sleep(30)
    start(**SETTINGS)
    consistently(lambda: sup.writes("tenantstatuses") == written, 60)


def test_claims_count_under_their_class_in_super_and_bound_apart_from_waiting(sup, tenant, start, pass_on):
    sup.create(CLASSES, storage_class("gp2"))
    start(**SETTINGS).wait_for("synced")
    for original, counterpart in (
        pass_on("bound", storageClassName="standard", **of_size("7Gi")),
        pass_on("unnamed", {"storageClassName": "gp2"}),
    ):
        bind(sup, counterpart)
        bind(tenant, original)
    tenant.create(CLAIMS, claim("refused", storageClassName="standard", **of_size("100Gi")))
    for number in range(21):
        tenant.create(CLAIMS, claim(f"c{number}", storageClassName=f"lacking-{number}"))
    status = status_of(sup, RED, lambda status: status["stuck"] == 22)
    counts = {"claims": 2, "bytes": 107 * GIB, "boundClaims": 1, "boundBytes": 7 * GIB, "stuck": 1}
    assert status["classes"] == [{"name": "standard", "status": "offered", **counts}]
    missing = named(status["missingClasses"])
    assert (len(missing), missing["gp2"]["boundClaims"], status["omittedClaims"]) == (22, 1, 0)
    assert "gp2" not in named(status["requests"]), "no claim asks for it"


@pytest.mark.parametrize("trouble", ["unreachable", "paused", "forbidden", "no daemon"])
def test_a_tenant_whose_claims_are_not_known_is_uncounted(sup, tenant, start, syncer, trouble):
    def column():
        heading, row, *_ = map(str.split, syncer("status").stdout.splitlines())
        return row[heading.index("STUCK")]

    install_crd(sup)
    red = sup.register(tenant)
    daemon = start(policies=[{"tenantSelector": {"matchLabels": {"a": "b"}}, "paused": True}])
    status_of(sup, red, lambda status: "stuck" in status)
    assert column() == "0"
    if trouble == "unreachable":
        tenant.go_down()
    elif trouble == "paused":
        sup.register(tenant, labels={"a": "b"})
    elif trouble == "forbidden":
        resources = ["storageclasses", "namespaces", "configmaps", "events"]
        sup.register(tenant.grant("narrow", [(["*"], resources, ["*"])]), "red")
        time.sleep(5)
        tenant.go_down()  # a watch that is open needs no permission
        tenant.come_up()
    else:
        daemon.stop()
    time.sleep(60)
    assert listing(syncer)[1]["uncounted"] == [red]
    assert is_ready(status_of(sup, red)) == (trouble in ("forbidden", "no daemon"))
    result = syncer("claims")
    assert (column(), result.returncode) == ("?", 2 if trouble == "no daemon" else 0)
    assert "No claim is stuck" not in result.stdout


def test_an_older_crd_that_prunes_the_new_fields_gets_no_more_writes(
    sup, tenant, start, syncer, behind_proxy
):
    async def prune(exchange):
        body = json.loads(exchange.body)
        body["status"] = {key: value for key, value in body["status"].items() if not key.startswith("stuck")}
        exchange.body = json.dumps(body).encode()
        return await exchange.forward()

    install_crd(sup)
    proxy, red = behind_proxy(sup), sup.register(tenant)
    writes = proxy.inject(prune, lambda each: each.is_write and "tenantstatuses" in each.path, math.inf)
    tenant.create(CLAIMS, claim("typo", storageClassName="missing"))
    daemon = start(kubeconfig=proxy.config())
    time.sleep(2 * ALL_DELAYS)
    before = writes.hits
    for number in range(3):  # each wakes the writer, and changes no status
        sup.register(tenant, labels={"round": str(number)})
        tenant.create(CLAIMS, claim(f"static-{number}", storageClassName=""))
        tenant.delete(CLAIMS, f"static-{number}")
        time.sleep(ALL_DELAYS)
    assert writes.hits == before
    assert daemon.text().count("is older than this daemon") == 1
    assert listing(syncer)[1]["uncounted"] == [red]


def test_a_name_conflict_shows_in_the_ready_metric_of_the_leader_alone(sup, tenant, start):
    def gauge(daemon):
        return [each.value for each in daemon.samples("syncer_tenant_ready")]

    install_crd(sup)
    sup.create(CLASSES, published("fast"))
    tenant.create(CLASSES, local_storage("fast"))
    red = sup.register(tenant)
    leader = start("--leader-elect", mode="warn").wait_for("synced")
    standby = start("--leader-elect", mode="warn")
    status_of(sup, red, lambda status: ready(status) == ("False", "NameConflict"))
    assert (gauge(leader), gauge(standby)) == ([0], [])
    tenant.delete(CLASSES, "fast")
    eventually(lambda: gauge(leader) == [1])


def test_status_says_what_keeps_a_retiring_class(sup, tenant, start, syncer):
    install_crd(sup)
    for name in ("slow", "fast"):
        sup.create(CLASSES, published(name))
    for name in "ab":
        bind(tenant, tenant.create(CLAIMS, claim(name, storageClassName="slow")))
    sup.register(tenant)
    start(withdrawDelay="0s").wait_for("synced")
    sup.delete(CLASSES, "slow")
    time.sleep(2 * ALL_DELAYS)
    assert '"slow" is retiring: 2 claims still use it' in syncer("status").stdout


def test_status_names_the_sources_of_an_empty_fleet_and_ends_with_the_slips(sup, start, syncer):
    install_crd(sup)
    sup.create(CLASSES, published("fast", annotations={"class-syncer/aliasses": "gp2"}))
    start(sources=["secret"])
    time.sleep(2 * ALL_DELAYS)
    result = syncer("status")
    none, sources, *_, slip = result.stdout.splitlines()
    assert (result.returncode, none, "are on: secret." in sources) == (0, "Tenants: none.", True)
    [warning] = json.loads(syncer("status", "-o", "json").stdout)["warnings"]
    assert (warning["name"], slip) == ("fast", f"Warning: {warning['message']}")

    sup.patch(CLASSES, "fast", {"metadata": {"annotations": None}})
    time.sleep(2 * ALL_DELAYS)
    assert "Warning" not in syncer("status").stdout


def test_a_fleet_whose_first_status_is_not_yet_written_is_not_called_empty(sup, tenant, start, syncer):
    install_crd(sup)
    red = sup.register(tenant, "red")
    start()
    status_of(sup, red)
    time.sleep(2 * ALL_DELAYS)
    sup.delete(STATUSES, red.replace("/", "."))
    result = syncer("status")
    assert (result.returncode, result.stdout, "no status yet: 1" in result.stderr) == (1, "", True)
