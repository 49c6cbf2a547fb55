"""A shared CRD's upgrade is held only where an object could lose data, or where objects cannot be read."""

import pytest
import yaml

from syncer.kube.auth import kubeconfig
from syncer.kube.client import Client
from syncer.kube.errors import ApiError
from syncer.tenant.copies import custom_resources
from syncer.tenant.copies.custom_resources import prepare, why_hold
from tests.cluster.helpers import come_to_rest, copy_of
from tests.support.objects import CRDS, PUBLIC
from tests.support.schemas import PRUNING, fields, version, widgets
from tests.support.waiting import eventually

NAME = "widgets.example.com"
V1 = widgets(version("v1", "a", "b", storage=True))
V1_NARROWER = widgets(version("v1", "a", storage=True))
V2 = widgets(version("v2", "a", "b", storage=True))


@pytest.fixture(params=["tenant", "oldest"])
def cluster(request):
    return request.getfixturevalue(request.param)


def connect(config):
    return Client(kubeconfig.parse(yaml.safe_dump(config).encode()), "tenant")


@pytest.fixture
async def client(cluster):
    async with connect(cluster.config()) as client:
        yield client


def path(version="v1"):
    return f"/apis/example.com/{version}/namespaces/default/widgets"


def add_widget(cluster, name, version="v1", **content):
    widget = {"apiVersion": f"example.com/{version}", "kind": "Widget", "metadata": {"name": name}, **content}
    eventually(lambda: cluster.must("POST", path(version), widget))


def upgrading(cluster, to):
    """The installed CRD, and the body that would upgrade it."""
    installed = cluster.get(CRDS, NAME)
    return installed, {**to, "metadata": installed["metadata"]}


def wait_until_served(cluster, version):
    eventually(lambda: cluster.must("GET", path(version)))


def test_the_apiserver_prunes_what_the_rules_expect(cluster):
    before, after, values, lost = (
        {f"f{row}": cell for row, cell in enumerate(column)} for column in zip(*PRUNING, strict=True)
    )
    cluster.install(widgets(version("v1", storage=True, schema=fields(**before))))
    add_widget(cluster, "w", **values)
    assert cluster.get(path(), "w").items() >= values.items()
    cluster.patch(CRDS, NAME, {"spec": {"versions": [version("v1", storage=True, schema=fields(**after))]}})

    def pruned():
        found = cluster.must("GET", f"{path()}/w")
        return {name for name, value in values.items() if found[name] != value}

    assert eventually(pruned) == {name for name, field in lost.items() if field}


async def test_every_page_is_read_until_an_object_has_a_dropped_field(cluster, client, monkeypatch):
    cluster.install(V1)
    for number in range(6):
        add_widget(cluster, f"m{number}", spec={"a": "1"})
    pair = upgrading(cluster, V1_NARROWER)
    assert await why_hold(client, *pair) is None
    assert not await prepare(client, *pair)

    add_widget(cluster, "z", spec={"b": "1"})
    assert await why_hold(client, *pair) == "it drops .spec.b from version v1"
    add_widget(cluster, "a", spec={"b": "1"})
    assert await why_hold(client, *pair) == "it drops .spec.b from version v1"
    eventually(lambda: len(cluster.requests()) == 2 + 2 + 1)

    monkeypatch.setattr(custom_resources, "MAX_OBJECTS", 5)
    for name in "az":
        cluster.delete(path(), name)
    assert "more objects than the limit of 5" in await why_hold(client, *pair)
    assert not cluster.writes()


async def test_objects_that_cannot_be_read_hold_the_upgrade(cluster, client):
    cluster.install(V1)
    pair = upgrading(cluster, V1_NARROWER)
    async with connect(cluster.grant("no-widgets", [([""], ["events"], ["get"])])) as limited:
        reason = await why_hold(limited, *pair)
    assert reason == f"it drops .spec.b from version v1, class-syncer has no permission to list {NAME}"

    cluster.patch(CRDS, NAME, {"spec": {"versions": [version("v1", "a", "b", storage=True, served=False)]}})
    eventually(lambda: cluster.call("GET", path())[0] == 404)
    assert "could not be listed (404" in await why_hold(client, *pair)
    assert "no version is served" in await why_hold(client, *upgrading(cluster, V2))
    cluster.patch(CRDS, NAME, {"spec": V1["spec"]})


async def test_a_stored_version_is_retired_only_while_there_are_no_objects(cluster, client):
    held = "it stops serving version v1, in which objects may be stored"
    cluster.install(V1)
    status, refusal = cluster.write_back(CRDS, NAME, lambda found: {**V2, "metadata": found["metadata"]})
    assert status == 422
    assert "storedVersions" in refusal["message"]
    stale = upgrading(cluster, V2)
    assert await why_hold(client, *stale) is None

    add_widget(cluster, "just-too-late")
    assert await prepare(client, *stale)
    wait_until_served(cluster, "v2")
    assert await why_hold(client, *upgrading(cluster, V2)) == held
    assert cluster.get(path("v2"), "just-too-late")
    with pytest.raises(ApiError, match=r"^409"):
        await prepare(client, *stale)

    cluster.delete(path(), "just-too-late")
    stale = upgrading(cluster, V2)
    assert await why_hold(client, *stale) is None
    assert await prepare(client, *stale)
    with pytest.raises(ApiError, match=r"^409"):
        await prepare(client, *stale)
    installed, upgrade = upgrading(cluster, V2)
    assert not await prepare(client, installed, upgrade)
    assert (await client.update(CRDS, upgrade))["status"]["storedVersions"] == ["v2"]


async def test_retiring_a_version_does_not_begin_without_permission_to_finish(cluster):
    cluster.install(V1)
    installed, upgrade = upgrading(cluster, V2)
    rules = [(["apiextensions.k8s.io"], ["customresourcedefinitions"], ["update"])]
    async with connect(cluster.grant("no-status", rules)) as limited:
        with pytest.raises(ApiError, match="customresourcedefinitions/status"):
            await prepare(limited, installed, upgrade)
    assert cluster.get(CRDS, NAME) == installed


def test_the_daemon_upgrades_each_tenant_whose_objects_allow_it(sup, tenant, oldest, other, start):
    def upgrade_super(*versions):
        sup.patch(CRDS, f"{NAME}/status", {"status": {"storedVersions": ["v2"]}})
        sup.patch(CRDS, NAME, {"spec": {"versions": versions}})

    def has_v2_only(found):
        return [each["name"] for each in found["spec"]["versions"]] == ["v2"]

    sup.install(widgets(*V1["spec"]["versions"], labels=PUBLIC))
    for each in (tenant, oldest, other):
        each.adopt(CRDS, NAME)
        sup.register(each)
    start(kinds=["CustomResourceDefinition"]).wait_for("synced", 3)
    add_widget(other, "w", spec={"a": "1"})

    upgrade_super(version("v2", "a", "b", storage=True))
    assert "version v1, in which objects may be stored" in other.event("UpgradeHeld", NAME)["message"]
    for each in (tenant, oldest):
        assert copy_of(each, NAME, has_v2_only, CRDS)["status"]["storedVersions"] == ["v2"]
        add_widget(each, "w", "v2", spec={"a": "1"})

    narrower = version("v2", "a", storage=True)
    upgrade_super(narrower)
    for each in (tenant, oldest):
        copy_of(each, NAME, lambda found: found["spec"]["versions"] == [narrower], CRDS)
    come_to_rest(tenant, oldest, other)
    for each in (tenant, oldest):
        assert each.get(path("v2"), "w")["spec"] == {"a": "1"}
        assert not each.events("UpgradeHeld") + each.events("Contested")
    assert other.get(path(), "w")["spec"] == {"a": "1"}
    assert [verb for verb, *_ in other.writes("customresourcedefinitions")] == ["create"]
