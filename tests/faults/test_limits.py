"""Past each documented limit: a refusal that names it, from a daemon with capped memory that serves on."""

import base64
import contextlib
import http.client
import json
import math
import resource
import ssl
import time
from urllib.parse import urlsplit

import pytest
from aiohttp import web

from tests.faults import injections
from tests.faults.settling import mirrors
from tests.simulated.admission import review
from tests.simulated.simulator import bound_claim
from tests.support.objects import (
    CLAIMS,
    CLASSES,
    CONFIG_MAPS,
    WEBHOOKS,
    claim,
    forged_copy,
    local_storage,
    published,
    storage_class,
)
from tests.support.waiting import consistently, eventually

MIB = 2**20
MEMORY_CAP = 400 * MIB


def numbered(count):
    return (f"item-{number}" for number in range(count))


@pytest.fixture
def capped(sup, start, simulator):
    """Starts a daemon under the cap. When the test ends, it must still serve a bystander."""
    bystander = simulator.tenant("bystander")
    sup.create(CLASSES, published("fast"))
    sup.register(bystander)

    def start_capped(**settings):
        daemon = start(ready=False, **settings)
        resource.prlimit(daemon.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        return daemon.ready()

    yield start_capped
    sup.create(CLASSES, published("afterwards"))
    eventually(lambda: mirrors(bystander, sup))


def says(daemon, tenant_id, limit):
    return eventually(lambda: any(limit in json.dumps(line) for line in daemon.logs(tenant=tenant_id)))


def test_the_version_of_kubernetes(sup, tenant, capped, behind_proxy, syncer):
    proxy = behind_proxy(tenant)
    too_old = injections.answer({"major": "1", "minor": "20+", "gitVersion": "v1.20.15-eks-1"})
    proxy.inject(too_old, lambda exchange: exchange.path == "/version", math.inf)
    tenant_id = sup.register(proxy.config(), "old")
    daemon = capped().wait_for("invalid")
    assert "1.20, and the oldest supported is 1.21" in sup.event("TenantUnhealthy", "old")["message"]
    planned = syncer("plan", "-o", "json", "--tenant", tenant_id)
    assert (planned.returncode, "the oldest supported is 1.21" in planned.stdout) == (2, True)
    assert not any(exchange.is_write for exchange in proxy.exchanges)
    proxy.heal()
    daemon.wait_for("synced", 2)
    assert mirrors(tenant, sup)


def test_classes_in_a_tenant(sup, capped, simulator):
    full, over, growing = simulator.tenants(3)
    for tenant, count in ((full, 4999), (over, 5001), (growing, 1)):
        tenant.preload(CLASSES, local_storage(), numbered(count))
    ids = [sup.register(tenant) for tenant in (full, over, growing)]
    daemon = capped(mode="allow").wait_for("synced", 3)
    eventually(lambda: len(full.classes()) == 5000 and growing.watches("storageclasses"))
    growing.preload(CLASSES, local_storage(), numbered(5001))
    daemon.wait_for("invalid", 2)
    assert all(says(daemon, tenant_id, "5,000") for tenant_id in ids[1:])
    assert daemon.metric("syncer_tenant_synced", tenant=ids[0]) == 1
    assert over.writes("storageclasses") == []


def test_claims_in_a_tenant(sup, capped, simulator):
    full, over = simulator.tenants(2)
    for tenant, count in ((full, 49_999), (over, 50_000)):
        tenant.preload(CLAIMS, bound_claim("fast"), numbered(count))
        tenant.create(CLAIMS, claim("lost", storageClassName="missing"))
    full_id, over_id = sup.register(full), sup.register(over)
    daemon = capped()
    full.event("ClassNotOffered", "lost")
    says(daemon, over_id, "50,000")
    eventually(lambda: mirrors(over, sup))
    assert over.events("ClassNotOffered") == []
    eventually(lambda: full.watches("persistentvolumeclaims"))
    full.create(CLAIMS, claim("one-too-many"))
    says(daemon, full_id, "50,000")


def test_one_object_and_one_watch_line(sup, capped, simulator, behind_proxy):
    under, over, endless = simulator.tenants(3)
    for tenant, size in ((under, 4 * MIB - 2000), (over, 4 * MIB)):
        tenant.preload(CLASSES, storage_class("", annotations={"padding": "x" * size}), numbered(2))
    proxy = behind_proxy(endless)
    proxy.inject(injections.oversized_line, injections.class_watch)
    sup.register(under)
    refused = sup.register(over), sup.register(proxy.config(), endless.name)
    daemon = capped(mode="allow")
    assert all(says(daemon, tenant_id, "4 MiB") for tenant_id in refused)
    eventually(lambda: under.get(CLASSES, "fast"))
    daemon.wait_for("invalid")


def test_a_large_object_that_arrives_by_the_watch(sup, capped, simulator):
    tenant = simulator.tenant("large")
    tenant_id = sup.register(tenant)
    daemon = capped(mode="warn")
    eventually(lambda: tenant.watches("storageclasses"))
    tenant.preload(CLASSES, storage_class("", annotations={"padding": "x" * (4 * MIB - 2000)}), ["under"])
    tenant.event("NotSupported", "under")
    assert "4 MiB" not in daemon.text()
    tenant.preload(CLASSES, storage_class("", annotations={"padding": "x" * 4 * MIB}), ["over"])
    says(daemon, tenant_id, "4 MiB")


@pytest.mark.parametrize(
    ("field", "item", "limit"), [("allowedTopologies", {}, 200_000), ("mountOptions", "", 800_000)]
)
def test_containers_and_values_in_one_object(sup, capped, simulator, field, item, limit):
    def crowded(count):
        return storage_class("crowded", **{field: [item] * count})

    under, over, growing = simulator.tenants(3)
    under.preload(CLASSES, crowded(limit - 1000), ["crowded"])
    over.preload(CLASSES, crowded(limit + 1), ["crowded"])
    ids = [sup.register(tenant) for tenant in (under, over, growing)]
    daemon = capped(mode="allow")
    eventually(lambda: under.get(CLASSES, "fast") and growing.watches("storageclasses"))
    growing.preload(CLASSES, crowded(limit + 1), ["crowded"])
    daemon.wait_for("invalid", 2)
    assert all(says(daemon, tenant_id, f"{limit:,}") for tenant_id in ids[1:])
    eventually(lambda: daemon.metric("syncer_tenant_synced", tenant=ids[0]) == 1)


def test_labels_and_annotations_on_a_copy(sup, tenant, capped):
    sup.create(CLASSES, published("under"))
    sup.create(CLASSES, published("over"))
    sup.register(tenant)
    capped().wait_for("synced", 2)
    for name, count in (("under", 9_900), ("over", 10_001)):
        tenant.patch(CLASSES, name, {"metadata": {"labels": dict.fromkeys(numbered(count), "")}})
        sup.patch(CLASSES, name, {"allowVolumeExpansion": True})
    eventually(lambda: tenant.get(CLASSES, "under").get("allowVolumeExpansion"))
    assert "10,000" in tenant.event("SyncFailed", "over")["message"]
    assert not tenant.get(CLASSES, "over").get("allowVolumeExpansion")
    tenant.patch(CLASSES, "over", {"metadata": {"labels": dict.fromkeys(numbered(10_001))}})
    eventually(lambda: mirrors(tenant, sup))


def test_memory_does_not_depend_on_the_size_of_forged_copies(sup, capped, simulator):
    tenant, names = simulator.tenant("forger"), set(numbered(36))
    for name in names:
        tenant.preload(CLASSES, forged_copy(name, mountOptions=["ab"] * 300_000), [name])
    sup.register(tenant)
    daemon = capped()

    def blocked():
        return {event["involvedObject"]["name"] for event in tenant.events("RemovalBlocked")}

    eventually(lambda: blocked() == names or daemon.defects() or daemon.process.popen.poll(), 120)
    assert daemon.process.popen.poll() is None, "it died under the cap"
    assert blocked() == names


def test_saved_manifests_in_a_tenant(sup, capped, simulator):
    tenant = simulator.tenant("hoarder")
    saved = {"metadata": {"labels": {"class-syncer/removed": "true"}}, "data": {"manifest.yaml": ""}}
    tenant.preload(CONFIG_MAPS, saved, numbered(999))
    tenant.preload(CLASSES, local_storage(), ["one", "two"])
    sup.register(tenant)
    capped(gracePeriod="100ms")
    blocked = tenant.event("RemovalBlocked")
    assert "1,000" in blocked["message"]
    left = {"fast", blocked["involvedObject"]["name"]}
    eventually(lambda: tenant.classes().keys() == left)
    consistently(lambda: tenant.classes().keys() == left, 0.5)
    assert len(tenant.saved()) == 1000


def test_an_admission_request(sup, capped, simulator):
    tenant = simulator.tenant("asker")
    sup.register(tenant)
    capped(admission=True)
    target = eventually(lambda: tenant.get(WEBHOOKS, "class-syncer"))["webhooks"][0]["clientConfig"]
    url = urlsplit(target["url"])
    trust = ssl.create_default_context(cadata=base64.b64decode(target["caBundle"]).decode())

    def ask(size, chunked=False, containers=0, values=0):
        asked = local_storage(allowedTopologies=[{}] * containers, mountOptions=["a"] * values)
        question = json.dumps(review("CREATE", "storageclasses", asked, None, dry_run=True))
        body = iter([question.ljust(size).encode()]) if chunked else question.ljust(size)
        with contextlib.closing(
            http.client.HTTPSConnection(url.netloc, context=trust, timeout=45)
        ) as webhook:
            webhook.request("POST", url.path, body, {"Content-Type": "application/json"})
            response = webhook.getresponse()
            return response.status, response.read().decode()

    def answers(expected, part, *question):
        status, text = 0, ""
        with contextlib.suppress(ConnectionError, ssl.SSLEOFError):  # refused and closed during the upload
            status, text = ask(*question)
        if status in (0, 429):
            time.sleep(2)  # asking on would use the allowance up again
        return status == expected and part in text

    eventually(lambda: answers(413, "8 MiB", 8 * MIB + 1))
    eventually(lambda: answers(413, "8 MiB", 8 * MIB + 1, "chunked"))
    eventually(lambda: answers(200, '"allowed":false', 8 * MIB))
    eventually(lambda: answers(413, "100,000", 0, False, 100_001))
    eventually(lambda: answers(200, '"allowed":false', 0, False, 99_000))
    eventually(lambda: answers(413, "400,000", 0, False, 0, 400_001))
    eventually(lambda: answers(200, '"allowed":false', 0, False, 0, 399_000))


def test_a_small_kubeconfig_that_expands_without_end(sup, capped):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 12)]
    ids = sup.register("\n".join(["a0: &a0 x", *levels]), "aliases"), sup.register("[" * 500_000, "nesting")
    daemon = capped().wait_for("invalid", 2)
    assert all(says(daemon, tenant_id, "the kubeconfig cannot be read") for tenant_id in ids)


@pytest.mark.parametrize("size", [MIB + 1, 10 * MEMORY_CAP])
@pytest.mark.parametrize("flag", ["--kubeconfig", "--config"])
def test_a_file_of_the_operators(start, tmp_path, flag, size):
    sparse = tmp_path / "large.yaml"
    with sparse.open("wb") as file:
        file.truncate(size)
    daemon = start(f"{flag}={sparse}", ready=False)
    resource.prlimit(daemon.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    assert daemon.process.popen.wait(45) == 2
    assert "1 MiB" in daemon.text()
    assert len(daemon.text()) < 1000


def test_answers_that_are_garbage_are_not_kept(sup, capped, simulator, behind_proxy):
    proxy = behind_proxy(simulator.tenant("babbler"))
    for name in numbered(60):
        sup.create(CLASSES, published(name))

    async def babble(exchange):
        return web.Response(body=b"x" * (4 * MIB - 1))

    babbled = proxy.inject(babble, lambda exchange: exchange.is_write and exchange.path == CLASSES, 61)
    sup.register(proxy.config(), "babbler")
    daemon = capped()
    eventually(lambda: babbled.hits == 61)
    daemon.wait_for("synced", 2)


def test_the_open_file_limit_is_raised_at_start_and_what_it_lacks_is_said(sup, start, simulator):
    for tenant in simulator.tenants(10):
        sup.register(tenant)
    daemon = start(ready=False)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (32, 300))
    daemon.ready().wait_for("synced", 10)
    assert resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE) == (300, 300)
    assert "the open-file limit (ulimit -n) is 300, and must be at least 306" in daemon.text()


def test_running_out_of_open_files(sup, capped, simulator):
    daemon = capped().wait_for("synced")
    most = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)[1]
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (len(daemon.descriptors()) + 5, most))
    for tenant in simulator.tenants(10):
        sup.register(tenant)
    eventually(lambda: "and must be at least" in daemon.text() and "Too many open files" in daemon.text())
    consistently(lambda: daemon.process.popen.poll() is None, 2)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (most, most))
    daemon.wait_for("synced", 11, seconds=90)
