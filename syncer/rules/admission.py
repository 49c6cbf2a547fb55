"""Parses an AdmissionReview and answers it. A class is refused only if `plan.decide` would undo it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import orjson

from syncer.rules import objects
from syncer.rules.available import AvailableClasses
from syncer.rules.claims import findings, quotas
from syncer.rules.claims.findings import Claim, Finding
from syncer.rules.claims.messages import Maker, more_templates, of_template, quota_exceeded, refuse_claim
from syncer.rules.claims.quotas import Limit, Request
from syncer.rules.classes import copies
from syncer.rules.classes import messages as say
from syncer.rules.classes.defaults import Peers
from syncer.rules.classes.deprecation_messages import claim_retiring
from syncer.rules.classes.plan import Action, decide
from syncer.rules.classes.retirement import UNUSED, Use
from syncer.rules.kinds import STORAGE_CLASS, Kind
from syncer.rules.objects import Json
from syncer.rules.offer import Observed, Ownership
from syncer.rules.text import Choices, offer_of

# A dry-run create of this name is answered with this refusal, which shows that the webhook was reached.
PROBE_NAME = "class-syncer-probe"
PROBE_ANSWER = "class-syncer is reachable"
_MOST_WARNINGS = 4  # about templates: past 4,096 characters in all, the apiserver cuts each warning short

CLAIM, STATEFUL_SET = "PersistentVolumeClaim", "StatefulSet"
_MOST_TEMPLATES = 20


class Template(NamedTuple):
    """A claim template of a StatefulSet."""

    name: str
    claim: Claim
    replicas: int


class Review(NamedTuple):
    """An AdmissionReview request. It is untrusted: anyone in a tenant can send one, in any shape."""

    uid: str
    kind: str
    is_create: bool
    is_dry_run: bool
    user: str
    namespace: str
    field_manager: str
    new: Json | None
    old: Json | None
    claim: Claim | None  # a new claim
    templates: tuple[Template, ...] = ()  # of a new StatefulSet

    @classmethod
    def of(cls, request: Json) -> Self:
        """A malformed request raises an error such as KeyError or TypeError, which the caller catches."""

        def text(path: str) -> str:
            return "" + (objects.dig(request, path) or "")

        kind, is_create = "" + request["kind"]["kind"], request["operation"] == "CREATE"
        new, old = (
            request.get(key) and objects.check_metadata(request[key]) for key in ("object", "oldObject")
        )
        if kind == STORAGE_CLASS.name:
            for obj in filter(None, (new, old)):
                orjson.dumps([objects.name_of(obj), STORAGE_CLASS.spec(obj)])  # raises if nested too deeply
        return cls(
            "" + request["uid"],
            kind,
            is_create,
            bool(request.get("dryRun")),
            text("userInfo.username") or "an unknown user",
            text("namespace") or "default",
            text("options.fieldManager"),
            new or None,
            old or None,
            Claim.of(request["object"]) if kind == CLAIM and is_create else None,
            tuple(_templates(request["object"]["spec"])) if kind == STATEFUL_SET and is_create else (),
        )


def _templates(spec: Json) -> Iterator[Template]:
    replicas = min(max(int(spec.get("replicas", 1)), 0), 2**31)
    for template in (spec.get("volumeClaimTemplates") or [])[:_MOST_TEMPLATES]:
        written = objects.check_metadata({"metadata": template.get("metadata") or {}})
        if claim := Claim.of({**written, "spec": template.get("spec") or {}}):
            name = written["metadata"].get("name", "")
            yield Template(name, claim._replace(maker=Maker.TEMPLATE), replicas)


class Answer(NamedTuple):
    refusal: str | None = None
    warnings: tuple[str, ...] = ()


def judge_class(
    choices: Choices, new: Json | None, old: Json | None, peers: Peers, use: Use = UNUSED
) -> Answer:
    """`use` counts the claims that name the class: one in use may be restored from a backup."""
    offer = offer_of(choices)
    if new is None:
        found = Observed.of(offer.kind, old) if old else None
        if found and found.name in offer.objects and offer.ownership(found) is Ownership.COPY:
            return Answer(warnings=(say.will_come_back(found.name),))
        return Answer()
    return _judge_update(choices, new, old, peers) if old else _judge_create(choices, new, peers, use)


def _judge_create(choices: Choices, new: Json, peers: Peers, use: Use) -> Answer:
    offer, name = offer_of(choices), new["metadata"]["name"]
    step = decide(offer, name, new, peers, use=use)
    if step is None or step.reason == "Retiring":
        return Answer()
    if step.action is Action.REPORT:
        return Answer(warnings=(say.lasting_notice(choices, name, step).message,))
    if step.action is not Action.UPDATE:
        return Answer(say.refuse_class(choices, name))
    if offer.kind.is_default(new) and ("default", "") in step.changes:
        return Answer(say.refuse_change(choices, name, [("default", "")], step.detail))
    overwritten = [change for change in step.changes if change[0] == "spec"]
    return Answer(warnings=(say.will_be_aligned(name, overwritten),) if overwritten else ())


def _judge_update(choices: Choices, new: Json, old: Json, peers: Peers) -> Answer:
    offer = offer_of(choices)
    kind, name = offer.kind, new["metadata"]["name"]
    if offer.ownership(Observed.of(kind, old)) is not Ownership.COPY:
        return Answer()
    if copies.has_too_many_keys(old) or copies.has_too_many_keys(new):
        return Answer()
    touched = copies.changes(kind, old, new)
    if name in offer.objects and copies.MARKS.isdisjoint({*objects.labels(new), *objects.annotations(new)}):
        # `kubectl replace` drops all the metadata that its manifest lacks, and the planner puts it back.
        touched = [change for change in touched if _is_stated(kind, new, change)]
    # With the old marks, so that taking them off does not turn a copy into the tenant's own.
    marks = {key: value for key, value in objects.annotations(old).items() if key == objects.FINGERPRINT}
    marked = {**new, "metadata": {**new["metadata"], "annotations": objects.annotations(new) | marks}}
    step = decide(offer, name, marked, peers, lingering=True)
    undone = set(step.changes if step else ())
    if name in offer.objects:
        undone.add(("annotations", objects.FINGERPRINT))
    if offending := [change for change in touched if change in undone]:
        return Answer(say.refuse_change(choices, name, offending, step.detail if step else None))
    return Answer()


def _is_stated(kind: Kind, obj: Json, change: copies.Change) -> bool:
    section, key = change
    if section == "default":
        return not objects.annotations(obj).keys().isdisjoint(kind.default_annotations)
    return key in (obj if section == "spec" else copies.values(kind, obj, section))


def judge_claim(claim: Claim, available: AvailableClasses, limits: Sequence[Limit] = ()) -> Answer:
    name = claim.class_name
    if available.offer.policy.rules.claims != "warn":
        if name and claim.waits_for_provisioning and available.is_retiring(name):
            return Answer(claim_retiring(available, name))
        for problem in findings.problems(claim, available):
            if problem.reason == "ClassNotOffered":
                return Answer(refuse_claim(available, problem.topic, claim.maker))
    warnings = [problem.message() for problem in _problems(claim, available)]
    return Answer(warnings=(*warnings, *_quota_warning([(claim, 1)], available, limits, claim.maker)))


def judge_templates(
    templates: Sequence[Template], available: AvailableClasses, limits: Sequence[Limit] = ()
) -> Answer:
    """Only warnings: a StatefulSet may be meant to take over claims that exist."""
    future = [each._replace(claim=_with_default(each.claim, available)) for each in templates]
    problems = [(each.name, found) for each in future for found in _problems(each.claim, available)]
    warnings = [of_template(name, found.message()) for name, found in problems[:_MOST_WARNINGS]]
    warnings += [more_templates(len(problems) - len(warnings))] if problems[_MOST_WARNINGS:] else []
    counted = [(each.claim, each.replicas) for each in future]
    return Answer(warnings=(*warnings, *_quota_warning(counted, available, limits, Maker.TEMPLATE)))


def _problems(claim: Claim, available: AvailableClasses) -> list[Finding]:
    found, name = findings.problems(claim, available), claim.class_name
    if deprecation := findings.deprecation(name, available):
        found.append(deprecation)
    if name and not found and available.is_refused_by_super(name):
        found.append(findings.not_offered(claim, available))
    return found


def _with_default(claim: Claim, available: AvailableClasses) -> Claim:
    """The apiserver gives the default class to each claim, and not to its template."""
    if claim.class_name is None and available.default:
        return claim._replace(class_name=available.default, defaulted_for=Maker.STATEFUL_SET)
    return claim


def _quota_warning(
    counted: Sequence[tuple[Claim, int]], available: AvailableClasses, limits: Sequence[Limit], maker: str
) -> list[str]:
    requests = [
        Request(claim.class_name, count, count * claim.size)
        for claim, count in counted
        if claim.static or not findings.class_problem(claim, available)
    ]
    found = quotas.shortfall(limits, available.offer, requests)
    return [quota_exceeded(available, found, maker)] if found else []
