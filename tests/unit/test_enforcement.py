"""Which counterparts super refuses, and the configuration that makes it ask."""

from types import SimpleNamespace

import pytest

from syncer.enforcement.check import ClaimCheck
from syncer.rules import claims_webhook, enforcement
from syncer.rules import enforcement as say
from syncer.rules.claims.findings import BETA_CLASS, Claim
from syncer.rules.shards import Shard
from syncer.rules.status.conditions import Condition
from syncer.supercluster.platforms import vcluster, vcluster_config
from syncer.supercluster.platforms.base import Registration
from syncer.supercluster.platforms.vcluster_config import Config
from syncer.supercluster.roster import Member
from syncer.tenant.status import Status
from tests.support.objects import DEFAULT, claim, published, storage_class
from tests.unit.builders import offer_of

CLASSES = [
    published("standard", {"tier": "basic"}),
    published("premium"),
    storage_class("private", annotations=DEFAULT),
]
OFFER = offer_of(*CLASSES[:2], classSelector={"matchLabels": {"tier": "basic"}}, claims="enforce")
TOKEN = "ab" * claims_webhook.TOKEN_BYTES


@pytest.mark.parametrize(
    ("annotation", "spec", "refused"),
    [
        (None, {"storageClassName": "standard"}, None),
        (None, {"storageClassName": "premium"}, "premium"),
        (None, {"storageClassName": "private"}, "private"),
        (None, {"storageClassName": "missing"}, "missing"),
        (None, {"storageClassName": "own"}, None),
        (None, {"storageClassName": ""}, None),
        (None, {}, None),
        ("premium", {}, "premium"),
        ("premium", {"storageClassName": "standard"}, "premium"),
        ("standard", {"storageClassName": "premium"}, None),
        ("Standard ", {}, "Standard "),
        ("", {"storageClassName": "premium"}, "premium"),
        ("", {"storageClassName": "standard"}, None),
        ("", {"storageClassName": ""}, None),
        ("", {}, "private"),
        (None, {"storageClassName": "premium", "volumeName": "pv"}, "premium"),
        (None, {"storageClassName": "premium", "selector": {}}, "premium"),
        (None, {"storageClassName": "", "volumeName": "pv"}, None),
    ],
)
def test_what_is_refused(annotation, spec, refused):
    counterpart = claim("data", {} if annotation is None else {BETA_CLASS: annotation}, **spec)
    names = enforcement.requested(counterpart, CLASSES)
    assert enforcement.refused(names, OFFER, "own".__eq__) == refused


@pytest.mark.parametrize(
    ("rules", "applies"),
    [
        ({"claims": "enforce"}, True),
        ({"claims": "deny"}, False),
        ({"claims": "enforce", "paused": True}, False),
    ],
)
def test_which_policies_are_enforced(rules, applies):
    assert enforcement.applies(offer_of(**rules).policy) == applies
    assert not enforcement.applies(None)


@pytest.mark.parametrize(
    ("works", "changes", "reason"),
    [
        (True, {}, "Webhook"),
        (True, {"has_counterparts": False}, "NoCounterparts"),
        (True, {"why_unrecognised": "they are elsewhere"}, "NoCounterparts"),
        (True, {"policy_is_current": False}, "PolicyUnknown"),
        (False, {"policy_is_current": False}, "Webhook"),
    ],
)
def test_the_condition(works, changes, reason):
    usual = {"has_counterparts": True, "why_unrecognised": None, "policy_is_current": True}
    found = enforcement.condition(Condition("Webhook", status=works), **usual | changes)
    assert (found.reason, found.status) == (reason, works and not changes)


def test_a_tenant_is_told_only_the_class_name_that_it_wrote():
    def told(name, **spec):
        return say.refusal_notice(OFFER, Claim.of(claim("data", **spec)), name).message

    assert "private" not in told("private")
    assert '"private"' in told("private", storageClassName="private")


LONG = "a-namespace-with-a-long-name-of-its-own"
TO_HOST = Config(to_host=frozenset({"StorageClass"}))


@pytest.mark.parametrize(
    ("namespace", "config", "name", "is_own"),
    [
        ("team", TO_HOST, "vcluster-nfs-x-team-x-red", True),
        ("team", Config(), "vcluster-nfs-x-team-x-red", True),
        ("team", TO_HOST, "vcluster-nfs-x-team-x-blue", False),
        ("team", TO_HOST, "premium", False),
        (LONG, Config(), vcluster.class_in_super(LONG, "red", "replicated"), True),
        (LONG, Config(), vcluster.class_in_super(LONG, "blue", "replicated"), False),
        ("team", TO_HOST, vcluster.class_in_super("team", "red", "n" * 70), True),
        ("team", Config(), vcluster.class_in_super("team", "blue", "n" * 70), False),
    ],
)
def test_a_vclusters_own_class_names(namespace, config, name, is_own):
    assert vcluster.is_own_class(namespace, "red", config, name) == is_own


def test_namespace_sync_is_read_from_a_vclusters_settings():
    padding = "other:\n" + "  key: value\n" * 200
    text = f"{padding}sync:\n  toHost:\n    namespaces:\n      enabled: true\n"
    assert vcluster_config.parse(text.encode()).syncs_namespaces


@pytest.mark.parametrize(
    ("url", "target"),
    [
        ("https://example.com:8443/a", {"url": f"https://example.com:8443/a/claims-{TOKEN}"}),
        (
            "https://hook.team.svc",
            {"service": {"name": "hook", "namespace": "team", "path": f"/claims-{TOKEN}", "port": 443}},
        ),
    ],
)
def test_super_calls_a_service_without_dns(url, target):
    hooks = claims_webhook.wanted(url, TOKEN, b"", [], None)
    assert hooks[0]["clientConfig"] == target
    assert claims_webhook.token_of({"webhooks": hooks}) == TOKEN


@pytest.mark.parametrize(
    ("case", "refuses", "requests"),
    [
        ("usual", True, ["premium"]),
        ("asleep", True, ["premium"]),
        ("dry run", True, []),
        ("unknown policy", False, []),
        ("stale policy", False, []),
        ("super fails", False, []),
    ],
)
async def test_when_a_refusal_is_made_and_counted_in_the_tenants_requests(case, refuses, requests):
    async def live_offer(*_):
        return None if case == "super fails" else OFFER

    registration = Registration(
        "team/red", {}, "", {}, None, asleep=case == "asleep", claim_scope="k3k team/red"
    )
    member = Member(registration, None if case == "unknown policy" else OFFER.policy, case != "stale policy")
    catalog = SimpleNamespace(
        is_ready=True, informer=SimpleNamespace(items={}), offer=lambda _: OFFER, live_offer=live_offer
    )
    worker, seen = SimpleNamespace(status=Status(), session=None), []
    check = ClaimCheck(SimpleNamespace(members={"team/red": member}), catalog, {"team/red": worker}, Shard())
    counterpart = claim("data", {}, {"k3k.io/clusterName": "red"}, storageClassName="premium")
    counterpart["metadata"]["namespace"] = "team"
    with worker.status.refused.connected(seen.append):
        assert await check.refuses(counterpart, is_dry_run=case == "dry run") == refuses
    assert seen == requests
