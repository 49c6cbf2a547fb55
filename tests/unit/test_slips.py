"""What the check for slips says, and that a correct installation gets no warning."""

import re
from pathlib import Path

import pytest

from syncer.rules.objects import PUBLIC
from syncer.rules.policy import Traits
from syncer.rules.slips.model import ANNOTATION, Slip, Warnings
from syncer.spelling import is_near
from syncer.supercluster.platforms import PLATFORMS
from tests.unit.slips import slips

ROOT = Path(__file__).parents[2]


def examples():
    yield (ROOT / "config/settings.example.yaml").read_bytes()
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))):
        for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL):
            if re.match(r"(policies|exceptions|sources|settings):", block):
                yield block.encode()


def test_the_examples_get_no_warning_in_a_new_fleet():
    published = {"StorageClass": {"standard": {"labels": {PUBLIC: "true"}}}}
    found = [slips(text, in_super) for text in examples() for in_super in ({}, published)]
    assert len(found) > 2
    assert not any(found)


def test_the_example_settings_get_no_warning_in_a_fleet_that_they_fit():
    classes = {name: {"labels": {PUBLIC: "true"}} for name in ("cheap", "premium")}
    tenants = {
        "ml/a": {"labels": {"example.com/ml-team": ""}, "classes": {"backup": "s3.csi.example.com"}},
        "guests/a": {"labels": {"example.com/nodes": "kubevirt"}},
        "team-blue/blue": {"namespace": {"env": "dev"}, "classes": {"nfs": "nfs.csi.k8s.io"}},
    }
    assert not slips(next(examples()), {"StorageClass": classes}, tenants, Traits(own_nodes=True))


OTHER_TOOLS_KEYS = """
    storageclass.kubevirt.io/is-default-virt-class storageclass.beta.kubernetes.io/is-default-class
    snapshot.storage.kubernetes.io/is-default-class k10.kasten.io/is-snapshot-class kubernetes.io/description
    tenancy.x-k8s.io/cluster tenancy.x-k8s.io/namespace tenancy.x-k8s.io/super.pool capsule.clastix.io/tenant
    addonmanager.kubernetes.io/mode kubernetes.io/cluster-service meta.helm.sh/release-name
    vcluster.loft.sh/controlled-by example.com/public example.com/aliases example.com/successor public tenant
    cdi.kubevirt.io/clone-strategy resize.topolvm.io/enabled class-syncer/managed class-syncer/fingerprint
    defaultVolumeType reclaimspace.csiaddons.openshift.io/schedule cluster-syncer/public class-syncer
"""


@pytest.mark.parametrize("kind", ["StorageClass", "Secret"])
def test_other_tools_keys_get_no_warning(kind):
    keys = dict.fromkeys(OTHER_TOOLS_KEYS.split(), "true")
    parts = {"labels": {**keys, PUBLIC: "true"}, "annotations": keys}
    assert not slips({}, {kind: {"standard": parts}})


@pytest.mark.parametrize(
    ("section", "key", "meant"),
    [
        ("labels", "super.public", "label tenancy.x-k8s.io/super.public=true"),
        ("labels", "tenancy.x-k8s.io/public", "label tenancy.x-k8s.io/super.public=true"),
        ("labels", "tenancy.k8s.io/super.public", "label tenancy.x-k8s.io/super.public=true"),
        ("labels", "class-syncer/public", "label tenancy.x-k8s.io/super.public=true"),
        ("annotations", "class-syncer/alias", "annotation class-syncer/aliases"),
        ("annotations", "class-syncer.io/retire-on", "annotation class-syncer/retire-on"),
        ("annotations", "class-syncer/retire-at", "annotation class-syncer/retire-on"),
        ("annotations", "class-syncer/deprecated", "has no effect"),
    ],
)
def test_a_key_that_is_half_remembered_is_named(section, key, meant):
    [slip] = slips({}, {"StorageClass": {"a": {section: {key: "true"}}}})
    assert meant in slip.message


@pytest.mark.parametrize(
    "words", ["gold cold", "zone-a zone-b", "gp2 gp3", "gp gp3", "v12 v21", "team team-a"]
)
def test_words_that_operators_choose_side_by_side_are_no_near_misses(words):
    assert not is_near(*words.split())


def policy(**rules):
    return {"policies": [{"name": "p", **rules}]}


PUBLISHED = {"StorageClass": {"fast": {"labels": {PUBLIC: "true", "tier": "gold"}}, "private": {}}}
NOTHING = {"matchExpressions": [{"key": PUBLIC, "operator": "DoesNotExist"}]}
BOTH = [{"key": "plan", "operator": "In", "values": [value]} for value in ("std", "pro")]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (policy(tenantSelector={"matchLabels": {"plan": "stf"}}), "Did you mean plan=std?"),
        (policy(tenantSelector={"matchLabels": {"frozen": "true"}}, paused=True), None),
        (policy(tenantSelector={"matchExpressions": BOTH}), "never applies"),
        (policy(classSelector={"matchLabels": {"tier": "silver"}}), "offers its tenants nothing"),
        (policy(classSelector=NOTHING), None),
        (policy(classSelector={"matchLabels": {"class-syncer/alias": "true"}}), "offers its tenants nothing"),
        (policy(defaultClass="private"), "It lacks the label"),
        (policy(defaultClass=""), None),
        (policy(defaultClass="fast", classSelector=NOTHING), "its classSelector leaves out"),
        (policy(passThrough="kubevirt"), "is ignored"),
        ({"exceptions": [{"tenants": ["shop/wbe"], "offer": ["fast"]}]}, "Did you mean shop/web?"),
        ({"dropMetadata": ["finance.example.com/*"]}, None),
    ],
)
def test_what_the_settings_refer_to(settings, said):
    found = slips(settings, PUBLISHED, {"shop/web": {"labels": {"plan": "std"}}})
    assert [said in slip.message for slip in found] == [True] * bool(said)


def test_a_class_that_its_pass_through_driver_cannot_attach_is_named():
    late = {"labels": {PUBLIC: "true"}, "fields": {"volumeBindingMode": "WaitForFirstConsumer"}}
    installation = policy(passThrough="harvester"), {"StorageClass": {"late": late}}, {"a/b": {}}
    [slip] = slips(*installation, traits=Traits(own_nodes=True))
    assert slip[:3] == ("StorageClass", "late", "UnusableInTenant")


def test_a_reserved_name_with_the_public_label_is_named():
    reserved = {"PriorityClass": {"system-node-critical": {"labels": {PUBLIC: "true"}}}}
    assert [slip.reason for slip in slips({"kinds": ["PriorityClass"]}, reserved)] == ["NotPublished"]


def test_every_platform_can_be_looked_for():
    assert all(each.kind and each.clusters.paths for each in PLATFORMS.values())


def test_the_stored_list_is_bounded_and_counts_what_it_leaves_out():
    many = [Slip("Policy", f"p{number}", "NoMatch", "x" * 300) for number in range(1000)]
    text = Warnings(["secret"], many).to_annotation()
    sources, kept, omitted = Warnings.from_annotations({ANNOTATION: text})
    assert (sources, kept, len(text) < 40_000) == (["secret"], many[: 1000 - omitted], True)
    assert Warnings.from_annotations({ANNOTATION: "[]"}) is None
