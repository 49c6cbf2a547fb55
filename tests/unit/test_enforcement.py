"""Which counterparts super refuses, and the configuration that makes it ask."""

import pytest

from syncer.rules import claims_webhook, enforcement
from syncer.rules.claims import notices
from syncer.rules.claims.claim import BETA_CLASS, Claim
from syncer.rules.enforcement import ATTRIBUTES_CLASS, Requested
from syncer.rules.status.conditions import Condition
from syncer.supercluster.platforms import vcluster, vcluster_config
from syncer.supercluster.platforms.vcluster_config import Config
from tests.cluster.enforcement import pod
from tests.support.objects import DEFAULT, claim, published, storage_class
from tests.unit.builders import available_in, offer_of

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
        (None, {}, "private"),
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
    found = enforcement.refused(
        enforcement.requested_by_claim(counterpart, CLASSES), {"StorageClass": OFFER}, "own".__eq__
    )
    assert (found and found.name) == refused


def test_a_pod_asks_for_what_each_template_would_get():
    older = storage_class("a-default-of-old", annotations=DEFAULT)
    newer = storage_class("newer", annotations=DEFAULT)
    newer["metadata"]["creationTimestamp"] = "2030-01-01T00:00:00Z"
    made = pod("web", a={"storageClassName": "", "volumeAttributesClassName": "gold"}, b={}, c={})
    made["spec"]["volumes"][2]["ephemeral"]["volumeClaimTemplate"]["metadata"] = {
        "annotations": {BETA_CLASS: "x"}
    }
    made["spec"]["volumes"].append({"name": "d", "emptyDir": {}})
    assert enforcement.requested_by_pod(made, [older, newer, *CLASSES[:2]]) == [
        Requested(ATTRIBUTES_CLASS, "gold", "a"),
        Requested("StorageClass", "newer", "b", is_default=True),
        Requested("StorageClass", "x", "c"),
    ]


@pytest.mark.parametrize(
    ("old", "new", "names"),
    [
        ({}, {}, []),
        ({}, {"storageClassName": "late-default"}, ["late-default"]),
        ({"storageClassName": "premium"}, {"storageClassName": "premium"}, []),
        ({}, {"volumeAttributesClassName": "gold"}, ["gold"]),
        ({"volumeAttributesClassName": "gold"}, {"volumeAttributesClassName": "gold"}, []),
        ({"volumeAttributesClassName": "gold"}, {"volumeAttributesClassName": "present"}, []),
        ({"volumeAttributesClassName": "gold"}, {}, []),
    ],
)
def test_an_update_asks_only_for_what_it_adds(old, new, names):
    before = claim("data", **old) | {"status": {"currentVolumeAttributesClassName": "present"}}
    assert [each.name for each in enforcement.requested_by_update(before, claim("data", **new))] == names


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
    ("policy", "changes", "reason"),
    [
        (OFFER.policy, {}, "Webhook"),
        (OFFER.policy, {"has_counterparts": False}, "NoCounterparts"),
        (OFFER.policy, {"why_out_of_reach": "they are elsewhere"}, "OutOfReach"),
        (offer_of(claims="enforce", paused=True).policy, {}, "Paused"),
        (offer_of(claims="deny").policy, {}, None),
        (None, {}, "PolicyUnknown"),
        (None, {"has_counterparts": False}, None),
    ],
)
def test_the_condition(policy, changes, reason):
    usual = {"has_counterparts": True, "why_out_of_reach": None}
    found = enforcement.condition(Condition("Webhook", status=True), policy, **usual | changes)
    assert (found and (found.reason, found.status)) == (reason and (reason, reason == "Webhook"))


def test_a_tenant_is_told_only_the_class_name_that_it_wrote():
    def told(**spec):
        what = Requested("StorageClass", "private", "scratch", is_default=not spec)
        on_claim = notices.refusal_notice(available_in(OFFER, {}), Claim.of(claim("data", **spec)), what)
        return on_claim.message, notices.pod_refusal_notice(available_in(OFFER, {}), what).message

    assert not any("private" in each for each in told())
    assert all('"private"' in each for each in told(storageClassName="private"))


def test_the_audit_remembers_a_bounded_number_of_classes_and_keeps_the_latest():
    names = enforcement.remember(map(str, range(5000)), ["standard", "4999"])
    assert (len(names), names[-2:]) == (2000, ("4999", "standard"))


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


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        ("sync:\n  toHost:\n    namespaces:\n      enabled: true\n", "sync.toHost.namespaces.enabled"),
        (
            "experimental:\n  multiNamespaceMode:\n    enabled: true\n",
            "experimental.multiNamespaceMode.enabled",
        ),
        (
            "experimental:\n  syncSettings:\n    targetNamespace: work\n",
            "experimental.syncSettings.targetNamespace",
        ),
        ("experimental:\n  syncSettings:\n    targetNamespace: team\n", None),
        ('experimental:\n  syncSettings:\n    targetNamespace: ""\n', None),
    ],
)
def test_the_setting_that_moves_a_vclusters_claims_is_named(text, setting):
    padding = "other:\n" + "  key: value\n" * 200 + ("" if text.startswith("sync") else "sync: {}\n")
    assert vcluster_config.parse((padding + text).encode()).claims_elsewhere("team") == setting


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
