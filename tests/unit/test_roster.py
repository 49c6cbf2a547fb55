"""The roster follows from what super holds, and takes no decision from a list that it has not read."""

import asyncio
from unittest import mock

import pytest
from structlog.testing import capture_logs

from syncer.kube.errors import ApiError, NotServed
from syncer.moments import parse_moment
from syncer.rules import policy
from syncer.supercluster.platforms import base
from tests.unit.fake_super import HOME, FakeSuper, named, secret, settings_of
from tests.unit.virtual_time import virtual_time

DOWN, FORBIDDEN, ABSENT = ApiError(503, "down"), ApiError(403, "forbidden"), NotServed("absent")
PLANES, CLUSTERS = "kamaji control planes", "cluster-api clusters"
GOLD = {"name": "gold", "tenantSelector": {"matchLabels": {"tier": "gold"}}}
END = "2027-03-01"


def plane(status="Ready", version="v1.34.0"):
    versions = {"version": {"status": status, "version": version}}
    return named("team/red", {"tier": "gold"}, status={"kubernetesResources": versions})


def cluster_api(namespace="team"):
    kubeconfig = secret(f"{namespace}/red-kubeconfig", {"cluster.x-k8s.io/cluster-name": "red"}, "value")
    return {"cluster-api secrets": [kubeconfig], CLUSTERS: [named(f"{namespace}/red")]}


def vcluster(config=None):
    secrets = [secret("team/vc-red", {"vcluster-name": "red"}, "config")]
    if config:
        secrets.append(secret("team/vc-config-red", {"release": "red"}, "config.yaml", config))
    return secrets


def virtualcluster(name, labels=None, phase="Running"):
    return named(f"team-{name}/{name}", labels, status={"phase": phase})


def may(member):
    """What the daemon may do in the tenant."""
    return "nothing" if member.policy is None else "remove" if member.is_current else "copy"


@pytest.mark.parametrize(("error", "meanwhile"), [(DOWN, "nothing"), (FORBIDDEN, "copy"), (ABSENT, "remove")])
@virtual_time
async def test_a_later_source_waits_for_an_earlier_one_that_may_have_the_same_tenant(error, meanwhile):
    sup = FakeSuper({PLANES: error, **cluster_api()})
    with capture_logs() as lines:
        async with sup.roster(sources=["kamaji", "cluster-api"], policies=[GOLD]) as roster:
            await sup.answer(PLANES, error)
            assert may(roster.members["team/red"]) == meanwhile
            await sup.answer(PLANES, [plane()])
            assert (may(roster.members["team/red"]), roster.members["team/red"].policy.name) == (
                "remove",
                "gold",
            )
    awaited = [line["resource"] for line in lines if line["event"].startswith("waiting")]
    assert awaited == ["/apis/kamaji.clastix.io/v1alpha1/tenantcontrolplanes"] * (error is DOWN)


@pytest.mark.parametrize(
    ("sources", "unread", "namespace", "expected"),
    [
        (["secret", "cluster-api"], "tenant secrets", "team", "remove"),
        (["secret", "cluster-api"], "tenant secrets", HOME, "nothing"),
        (["cluster-api", "kamaji"], PLANES, "team", "remove"),
        (["vcluster", "cluster-api"], "statefulsets", "team", "remove"),
    ],
)
@virtual_time
async def test_only_a_list_that_could_take_its_id_holds_a_tenant_up(sources, unread, namespace, expected):
    async with FakeSuper({unread: DOWN, **cluster_api(namespace)}).roster(sources=sources) as roster:
        assert may(roster.members[f"{namespace}/red"]) == expected


@pytest.mark.parametrize(
    ("source", "unread", "if_forbidden"),
    [
        ("vcluster", "statefulsets", "remove"),
        ("vcluster", "deployments", "remove"),
        ("cluster-api", CLUSTERS, "copy"),
        ("kamaji", "kamaji secrets", "copy"),
    ],
)
@virtual_time
async def test_a_tenant_waits_for_every_list_of_its_own_source(source, unread, if_forbidden):
    sup = FakeSuper({"vcluster secrets": vcluster(), PLANES: [plane()], **cluster_api(), unread: DOWN})
    async with sup.roster(sources=[source]) as roster:
        assert may(roster.members["team/red"]) == "nothing"
        await sup.answer(unread, FORBIDDEN)
        assert may(roster.members["team/red"]) == if_forbidden


@pytest.mark.parametrize(
    ("source", "collection", "before", "after"),
    [
        ("cluster-api", CLUSTERS, [named("team/red")], []),
        ("kamaji", PLANES, [plane()], [plane("NotReady")]),
        ("kamaji", PLANES, [plane()], [plane("Provisioning", None)]),
        ("virtualcluster", "virtualclusters", [virtualcluster("a")], [virtualcluster("a", phase="Creating")]),
        ("vcluster", "vcluster secrets", vcluster("privateNodes: {enabled: true}"), vcluster("sync: [")),
    ],
)
@virtual_time
async def test_a_restart_finds_the_same_members(source, collection, before, after):
    sup = FakeSuper({**cluster_api(), collection: before})
    async with sup.roster(sources=[source]) as running:
        assert running.members
        await sup.answer(collection, after)
    async with sup.roster(sources=[source]) as restarted:
        assert restarted.members == running.members


@virtual_time
async def test_nothing_is_assumed_of_a_vcluster_whose_settings_cannot_be_read():
    async with FakeSuper({"vcluster secrets": vcluster("sync: [")}).roster(sources=["vcluster"]) as roster:
        member = roster.members["team/red"]
    assert (may(member), member.policy.mode) == ("copy", "allow")
    assert member.policy.copy_labels("StorageClass") == {}
    assert member.registration.claim_namespaces is None


@virtual_time
async def test_a_policy_follows_its_namespace_and_the_settings():
    by_namespace = {"name": "gold", "namespaceSelector": GOLD["tenantSelector"]}
    sup = FakeSuper({**cluster_api(), "namespaces": [named("team", {"tier": "gold"})]})
    async with sup.roster(sources=["cluster-api"]) as roster:
        roster.update_settings(settings_of(sources=["cluster-api"], policies=[by_namespace]))
        await asyncio.sleep(1)
        assert roster.members["team/red"].policy.name == "gold"
        await sup.answer("namespaces", [named("team")])
        assert roster.members["team/red"].policy.name == ""


@virtual_time
async def test_an_exception_follows_the_clock_both_ways_and_rebuilds_nothing_at_rest():
    sup = FakeSuper(cluster_api())
    sup.clock = parse_moment(END) + 3 * 86400
    exception = {"name": "trial", "tenants": ["team/*"], "offer": ["gold"], "until": END}
    async with sup.roster(sources=["cluster-api"], exceptions=[exception]) as roster:
        await asyncio.sleep(1)
        members = roster.members
        await asyncio.sleep(600)
        assert roster.members is members
        assert members["team/red"].policy.exceptions == ()
        sup.clock += parse_moment(END) - 100 - sup.client.now()
        for seconds, expected in ((16, ("trial",)), (83, ("trial",)), (2, ())):
            await asyncio.sleep(seconds)
            assert roster.members["team/red"].policy.exceptions == expected


@pytest.mark.parametrize("pattern", ["team-{0}/{0}", "team-{0}/*"])
@virtual_time
async def test_a_relabelling_builds_one_member_and_tries_one_exception(pattern):
    names = [f"t{number}" for number in range(1000)]
    clusters = [virtualcluster(name) for name in names]
    exceptions = [{"tenants": [pattern.format(name)], "offer": ["gold"]} for name in names]
    sup = FakeSuper({"virtualclusters": clusters})
    async with sup.roster(sources=["virtualcluster"], policies=[GOLD], exceptions=exceptions) as roster:
        before = roster.members
        with (
            mock.patch.object(policy, "matches", wraps=policy.matches) as matched,
            mock.patch.object(policy, "choose", wraps=policy.choose) as chosen,
            mock.patch.object(base.Registration, "of", wraps=base.Registration.of) as built,
        ):
            await sup.answer("virtualclusters", [virtualcluster("t0", {"tier": "gold"}), *clusters[1:]])
    assert (matched.call_count, chosen.call_count, built.call_count) == (1, 1, 1)
    [changed] = [member for id_, member in roster.members.items() if member is not before[id_]]
    assert (changed.policy.name, changed.policy.exceptions) == ("gold", ("exceptions[0]",))


@virtual_time
async def test_tenants_with_equal_policies_share_one():
    sup = FakeSuper({"virtualclusters": [virtualcluster(name) for name in ("a1", "a2", "b1", "b2")]})
    exceptions = [{"tenants": ["*/a?"], "offer": ["gold"]}]
    async with sup.roster(sources=["virtualcluster"], exceptions=exceptions) as roster:
        assert len({id(member.policy) for member in roster.members.values()}) == 2
