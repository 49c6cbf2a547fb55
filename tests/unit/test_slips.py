"""The check for slips: no slip is silent, and a correct installation gets no warning."""

import random
import re
from pathlib import Path

import pytest
import yaml
from pydantic import ValidationError

from syncer import settings as settings_file
from syncer.moments import parse_moment
from syncer.rules import objects
from syncer.rules.classes import copies
from syncer.rules.kinds import KINDS, STORAGE_CLASS
from syncer.rules.objects import PUBLIC
from syncer.rules.offer import Observed
from syncer.rules.policy import Policies, Traits
from syncer.rules.slips import marks
from syncer.rules.slips.census import Census
from syncer.rules.slips.check import Check, in_order
from syncer.rules.slips.in_super import SuperView
from syncer.rules.slips.model import ANNOTATION, Slip, Warnings
from syncer.settings import Settings
from syncer.spelling import is_near
from syncer.supercluster.platforms import PLATFORMS

ROOT = Path(__file__).parents[2]
NOW = parse_moment("2026-06-01")
# A correct installation that uses every key. Objects are {kind: {name: {labels, annotations, fields}}}.
CORRECT = yaml.safe_load("""
settings:
  contact: storage@example.com
  sources: [secret, vcluster]
  kinds: [StorageClass, IngressClass]
  mode: warn
  gracePeriod: 5m
  withdrawDelay: 30s
  withdrawal: prompt
  stallAfter: 3m
  shareCatalogue: "true"
  dropMetadata: [finance.example.com/*, cost-centre]
  policies:
    - {name: maintenance, tenantSelector: {matchLabels: {maintenance: "true"}}, paused: "true"}
    - name: research
      tenantSelector: {matchExpressions: [{key: example.com/research, operator: Exists}]}
      tenantChoosesDefault: "true"
      mode: enforce
      keep: {names: [scratch, local-*], provisioners: [s3.csi.example.com]}
    - name: development
      namespaceSelector: {matchLabels: {env: dev}}
      classSelector: {matchExpressions: [{key: tier, operator: NotIn, values: [gold]}]}
      defaultClass: cheap
      claims: deny
    - name: paying
      tenantSelector: {matchExpressions: [{key: plan, operator: In, values: [std, premium]}]}
      classSelector: {matchLabels: {tier: gold}}
      claims: enforce
      gracePeriod: 7d
      withdrawal: safe
  exceptions:
    - name: migration
      tenants: [team-blue/*, shop/web]
      offer: [cheap]
      keep: {names: [nfs]}
      until: "2030-03-01"
objects:
  StorageClass:
    cheap:
      labels: {tenancy.x-k8s.io/super.public: "true", cost-centre: "7"}
      annotations: {storageclass.kubernetes.io/is-default-class: "true", finance.example.com/price: "1"}
    fast:
      labels: {tenancy.x-k8s.io/super.public: "true", tier: gold}
      annotations: {class-syncer/aliases: "gp2, gp3", class-syncer/allow-secrets: "true"}
      fields: {parameters: {password: hunter2}}
    slow:
      labels: {tenancy.x-k8s.io/super.public: "true", tier: gold}
      annotations: {class-syncer/retire-on: "2030-01-05", class-syncer/successor: fast}
  IngressClass:
    nginx:
      labels: {tenancy.x-k8s.io/super.public: "true"}
      annotations: {ingressclass.kubernetes.io/is-default-class: "true"}
  Secret:
    blue: {labels: {class-syncer/tenant: "true"}}
tenants:
  ops/restoring: {labels: {maintenance: "true"}}
  lab/gpu:
    labels: {example.com/research: ""}
    classes: {scratch: csi.example.com, local-path: rancher.io/local-path, backup: s3.csi.example.com}
  dev/one: {namespace: {env: dev}}
  dev/two: {namespace: {env: dev}}
  team-blue/blue: {labels: {plan: std}, classes: {nfs: nfs.csi.k8s.io}}
  shop/web: {labels: {plan: std}}
  shop/db: {labels: {plan: premium}}
""")


def built(name, labels=None, annotations=None, fields=None):
    metadata = {"name": name, "uid": name, "labels": labels or {}, "annotations": annotations or {}}
    return {"metadata": metadata, "provisioner": "csi.example.com", **(fields or {})}


def examine(settings=None, objects=None, tenants=None, traits=Traits()):  # noqa: B008
    """The view of super, each tenant's policy, and the slips. Raises ValidationError."""
    if isinstance(settings, bytes):
        parsed = settings_file.parse(settings, "settings", KINDS, PLATFORMS)
    else:
        parsed = Settings.model_validate(settings or {}, context={"kind": KINDS, "source": PLATFORMS})
    read, others = {kind: {} for kind in parsed.kinds}, {}
    for kind, named in (objects or {}).items():
        for name, parts in named.items():
            obj = built(name, **parts)
            if kind == "StorageClass" or (kind in read and obj["metadata"]["labels"].get(PUBLIC) == "true"):
                read[kind][name] = obj
            elif kept := marks.relevant_part(kind, obj):
                others.setdefault(kind, {})[name] = kept
    in_super, census, policies = SuperView(parsed, NOW, read, others), Census(parsed), Policies(parsed, NOW)
    for id_, tenant in (tenants or {}).items():
        labels = tenant.get("labels", {}), tenant.get("namespace", {})
        census.count(id_, policies.of(id_, traits, *labels), *labels, {})
        own = [built(name, fields={"provisioner": by}) for name, by in tenant.get("classes", {}).items()]
        census.count_classes(
            id_, {each["metadata"]["name"]: Observed.of(STORAGE_CLASS, each) for each in own}
        )
    return in_super, census.tenants, in_order(Check(in_super).slips(census, {}))


def slips(*args, **kwargs):
    return examine(*args, **kwargs)[2]


def effect(installation, in_super, policies):
    """All that the installation makes the daemon do."""
    settings, found = in_super.settings, {}
    for kind, named in in_super.public.items():
        for name, obj in named.items():
            item = copies.publish(KINDS[kind], obj, settings.drop_metadata)
            found[kind, name] = (
                item.is_default,
                item.retire_on,
                objects.annotations(obj).get(objects.SUCCESSOR),
                copies.why_uncopyable(KINDS[kind], item),
                [key for part in item.metadata.values() for key in part if "cost" in key or "price" in key],
                [id_ for id_, policy in policies.items() if policy.offers(obj)],
            )
    for id_, policy in policies.items():
        own = installation["tenants"][id_].get("classes", {})
        rest = policy.rules.model_dump(
            exclude={"tenant_selector", "namespace_selector", "class_selector", "keep"}
        )
        found[id_] = rest, policy.exceptions, [policy.keeps(*each) for each in own.items()]
    registers = installation["objects"]["Secret"]["blue"].get("labels", {}).get(marks.TENANT_LABEL) == "true"
    until = [each.until for each in settings.exceptions]
    return found, registers, until, settings.model_dump(exclude={"policies", "exceptions", "drop_metadata"})


def misspellings(word, rng):
    """A few of each kind of slip. Another digit is another number, and no slip that anybody could see."""
    letters = [index for index, char in enumerate(word) if char.isalpha()]
    pairs = [index for index in letters if index + 1 in letters]
    separators = [index for index, char in enumerate(word) if char in "-_./"]

    def some(places):
        return rng.sample(places, min(2, len(places)))

    found = {word.upper(), word.lower(), word.capitalize()}
    found |= {word[:i] + word[i].swapcase() + word[i + 1 :] for i in some(letters)}
    found |= {word[:i] + word[i + 1 :] for i in some(letters)}
    found |= {word[:i] + word[i + 1] + word[i] + word[i + 2 :] for i in some(pairs)}
    found |= {word[:i] + other + word[i + 1 :] for i in some(separators) for other in ("-", "_", ".", "")}
    return sorted(found - {word})


def mutants(node, rng, path=()):
    """Each as (what was done, the changed node). Names that the operator may choose freely stay."""
    if isinstance(node, str):
        if path[-1] not in ("name", "contact", objects.ALIASES):
            yield from ((f"{path}: {word}", word) for word in misspellings(node, rng))
    elif isinstance(node, list):
        for index, item in enumerate(node):
            for what, changed in mutants(item, rng, (*path, index)):
                yield what, [*node[:index], changed, *node[index + 1 :]]
    elif not {"classes", "fields"} & {*path}:
        is_read = path[:1] == ("settings",) or path[-1:] in (("labels",), ("annotations",), ("namespace",))
        for key, value in node.items():
            rest = {other: each for other, each in node.items() if other != key}
            for word in misspellings(key, rng) if is_read else ():
                yield f"{path}: {key} as {word}", {**rest, word: value}
            for what, changed in mutants(value, rng, (*path, key)):
                yield what, {**node, key: changed}
        if len(path) == 3 and path[0] == "objects":
            yield from misplacements(node, path)


def misplacements(parts, path):
    for source, target in (("labels", "annotations"), ("annotations", "labels")):
        for key, value in parts.get(source, {}).items():
            rest = {other: each for other, each in parts[source].items() if other != key}
            yield (
                f"{path}: {key} in {target}",
                {**parts, source: rest, target: {**parts.get(target, {}), key: value}},
            )


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(1, 20))])
def test_every_mutant_of_a_correct_installation_is_read_as_meant_refused_or_named(seed):
    in_super, policies, found = examine(**CORRECT)
    assert not found
    meant, outcomes = effect(CORRECT, in_super, policies), {}
    for what, mutant in mutants(CORRECT, random.Random(seed)):
        try:
            in_super, policies, found = examine(**mutant)
        except ValidationError:
            outcome = "refused"
        else:
            outcome = (
                "named" if found else "read" if effect(mutant, in_super, policies) == meant else "silent"
            )
        outcomes.setdefault(outcome, []).append(what)
    assert outcomes.pop("silent", []) == []
    assert {outcome: len(each) > 50 for outcome, each in outcomes.items()} == dict.fromkeys(
        ("refused", "named", "read"), True
    )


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
