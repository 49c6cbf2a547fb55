"""The parts that messages about claims share.

A message gives the cause, then one remedy that a developer with one namespace can carry out.
"""

import re

from syncer.rules.claims import quotas
from syncer.rules.claims.claim import HELM, POD, STATEFUL_SET, TEMPLATE, Maker, Named
from syncer.rules.claims.counterparts import Report
from syncer.rules.claims.facts import Diagnosis, Facts
from syncer.rules.text import contact, listed, plain, quoted

_CATALOGUE = "`kubectl -n kube-public get cm class-syncer-catalogue -o yaml`"
_LONGEST_EXCERPT = 300
# What the CSI sidecars and gRPC put before the driver's own words.
_WRAPPING = re.compile(
    r'failed to provision volume with StorageClass "[^"]{0,253}": '
    r'|resize volume "[^"]{0,253}" by resizer "[^"]{0,253}" failed: '
    r"|rpc error: code = \w{1,32} desc = "
)
_WORD = re.compile(r"\w+(?:[.-]+\w+)*")
_ACCESS_MODES = {
    "SINGLE_NODE_WRITER": "ReadWriteOnce",
    "SINGLE_NODE_MULTI_WRITER": "ReadWriteOnce",
    "SINGLE_NODE_SINGLE_WRITER": "ReadWriteOncePod",
    "MULTI_NODE_READER_ONLY": "ReadOnlyMany",
    "MULTI_NODE_MULTI_WRITER": "ReadWriteMany",
}


def subject(facts: Facts) -> str:
    return "This template" if facts.claim.maker.kind == TEMPLATE else "This claim"


def title(named: Named) -> str:
    return f"{plain(named.kind)} {quoted(named.name)}"


def whom(facts: Facts) -> str:
    """Whom a tenant should ask for help."""
    return plain(facts.available.offer.policy.contact).rstrip(".") or "an administrator"


def waited(facts: Facts) -> str:
    """Gives `stallAfter`. With the claim's age, the Event would have to be rewritten all the time."""
    seconds = facts.stall_after
    units = ((size, unit) for size, unit in ((3600, "h"), (60, "m")) if seconds and seconds % size == 0)
    size, unit = next(units, (1, "s"))
    return f"after {seconds / size:g}{unit}"


def remedy(maker: Maker, change: str, *, exists: bool = True) -> str:
    """How to make a change that a claim does not allow in place. `change` begins with a verb.

    `exists` is False for a claim that admission refuses, since there is then nothing to delete.
    """
    if maker.kind in (STATEFUL_SET, TEMPLATE):
        return _remedy_in_set(maker, change, exists)
    if not maker.kind:
        return f"{change}, then delete and create the claim again." if exists else f"{change}."
    if maker.kind == POD:
        return f"{change} in the ephemeral volume of pod {quoted(maker.name)}, and recreate the pod."
    if maker.kind == HELM:
        steps = "delete this claim and upgrade" if exists else "upgrade"
        return f"{change} in the values of Helm release {quoted(maker.name)}, then {steps} the release."
    owner = title(Named(maker.kind, maker.name))
    return f"{change} in {owner}, which owns this claim{', then delete the claim' if exists else ''}."


def _remedy_in_set(maker: Maker, change: str, exists: bool) -> str:
    name = f"StatefulSet {quoted(maker.name)}" if maker.name else "its StatefulSet"
    # A plain delete would stop the set's other pods, and with `whenDeleted: Delete` delete their claims too.
    delete = f"delete {name} (--cascade=orphan)"
    if maker.kind == TEMPLATE:
        delete += " and its Pending claims and pods"
    elif exists and maker.name and maker.ordinal:
        delete += f", this claim and pod {quoted(f'{maker.name}-{maker.ordinal}')}"
    elif exists:
        delete += ", this claim and its pod"
    if maker.owner is None:
        return f"{change} in volumeClaimTemplates, {delete}, and apply the set again."
    if maker.owner.kind == HELM:
        return f"{change} in the values of {title(maker.owner)}, {delete}, and upgrade the release."
    return f"{change} in {title(maker.owner)}, which owns the set, then {delete}."


def alternatives(facts: Facts) -> list[str]:
    """The classes that could serve in place of the claim's."""
    limits = quotas.visible(facts.limits, facts.available.offer)
    closed = {facts.name, *(each.class_name for each in limits if each.hard == 0)}
    return [name for name in facts.available.usable if name not in closed]


def choices(facts: Facts, names: list[str]) -> str:
    """Leaves out the classes whose driver seems to be down, unless that leaves none."""
    names = [name for name in names if not _driver_is_down(facts, name)] or names
    shared = names and facts.available.offer.policy.share_catalogue
    return f"Classes you can use: {listed(names) or 'none yet'}." + (f" See {_CATALOGUE}." if shared else "")


def _driver_is_down(facts: Facts, name: str) -> bool:
    available = facts.available
    return available.lacks_driver(name) or available.provisioner(name) in facts.silent_provisioners


def use_another_class(
    facts: Facts, reason: str, cause: str, change: str = "Name another class", *, exists: bool = True
) -> Diagnosis:
    """For a trouble that another class cures. If there is none, only the operator can help."""
    if not (names := alternatives(facts)):
        advice = remedy(facts.claim.maker, f"Ask {whom(facts)} for one, and name it", exists=exists)
        return Diagnosis(reason, "operator", f"{cause} {choices(facts, names)} {advice}")
    advice = remedy(facts.claim.maker, change, exists=exists)
    return Diagnosis(reason, "tenant", f"{cause} {advice} {choices(facts, names)}{contact(facts.available)}")


def excerpt(facts: Facts, report: Report) -> str:
    """What super's storage says of the counterpart, in the tenant's names and Kubernetes' words."""
    claim, counterpart = facts.claim, facts.counterpart
    namespace, _, name = facts.key.partition("/")
    super_namespace, _, super_name = counterpart.key.partition("/")
    names = {**_ACCESS_MODES, super_name: name, counterpart.class_name or "": facts.name or "(default)"}
    if claim.source:
        names[counterpart.source_name] = claim.source.name
    # A platform that renames the claim gives the objects beside it the same ending.
    ending = super_name.removeprefix(name) if super_name.startswith(name) else ""

    def translate(word: re.Match[str]) -> str:
        # Super's namespace may be an everyday word, so it is replaced only where it reads as a name.
        before, after = word.string[: word.start()], word.string[word.end() :]
        is_name = before.endswith("namespace ") or after.startswith(("/", '"', '\\"'))
        if word[0] == super_namespace and is_name:
            return namespace
        return names.get(word[0], word[0].removesuffix(ending))

    text = _WORD.sub(translate, _WRAPPING.sub("", report.message))
    return plain(" ".join(text.split()), _LONGEST_EXCERPT).rstrip(". ") or report.reason
