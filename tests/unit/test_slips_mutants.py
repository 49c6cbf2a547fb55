"""No slip in a correct installation is silent: it is read as meant, refused or named."""

import random

import pytest
import yaml
from pydantic import ValidationError

from syncer.rules import objects
from syncer.rules.classes import copies
from syncer.rules.kinds import KINDS
from syncer.rules.slips import marks
from tests.unit.slips import examine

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
