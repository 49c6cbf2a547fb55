"""Parses an AdmissionReview and answers it. A class is refused only if `plan.decide` would undo it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import orjson

from syncer.rules import objects
from syncer.rules.available import AvailableClasses
from syncer.rules.claims import diagnosis, notices, quota_causes, quotas, spec_causes
from syncer.rules.claims.claim import STATEFUL_SET, TEMPLATE, Claim, Maker, owner_of
from syncer.rules.claims.facts import Facts
from syncer.rules.claims.quotas import ANY_SIZE, Limit, SizeRange
from syncer.rules.classes import copies
from syncer.rules.classes import messages as say
from syncer.rules.classes.copies import DEFAULT_FLAG
from syncer.rules.classes.plan import Action, decide
from syncer.rules.classes.retirement import UNUSED, Use
from syncer.rules.kinds import STORAGE_CLASS, Kind
from syncer.rules.objects import Json
from syncer.rules.offer import Observed, Ownership
from syncer.rules.text import quoted

# A dry-run create of this name is answered with this refusal, which shows that the webhook was reached.
PROBE_NAME = "class-syncer-probe"
PROBE_ANSWER = "class-syncer is reachable"
CLAIM = "PersistentVolumeClaim"
_MOST_TEMPLATES = 20
_MOST_WARNINGS = 4  # about templates: past 4,096 characters in all, the apiserver cuts each warning short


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

    @property
    def new_class(self) -> Json | None:
        """The StorageClass that is to be created, if that is the request."""
        return self.new if self.kind == STORAGE_CLASS.name and self.is_create else None

    @classmethod
    def of(cls, request: Json) -> Self:
        """A malformed request raises KeyError, TypeError or the like. `"" + x` does so unless x is text."""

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
            tuple(_templates(request["object"])) if kind == STATEFUL_SET and is_create else (),
        )


def _templates(stateful_set: Json) -> Iterator[Template]:
    spec, name = stateful_set["spec"], stateful_set["metadata"].get("name", "")[:253]
    maker = Maker(TEMPLATE, name, owner=owner_of(stateful_set))
    replicas = min(max(int(spec.get("replicas", 1)), 0), 2**31)
    for template in (spec.get("volumeClaimTemplates") or [])[:_MOST_TEMPLATES]:
        written = objects.check_metadata({"metadata": template.get("metadata") or {}})
        if claim := Claim.of({**written, "spec": template.get("spec") or {}}):
            yield Template(written["metadata"].get("name", ""), claim._replace(maker=maker), replicas)


class Answer(NamedTuple):
    refusal: str | None = None
    warnings: tuple[str, ...] = ()


def judge_class(available: AvailableClasses, new: Json | None, old: Json | None, use: Use = UNUSED) -> Answer:
    """`use` counts the claims that name the class: one in use may be restored from a backup."""
    offer = available.offer
    if new is None:
        found = Observed.of(offer.kind, old) if old else None
        if found and found.name in offer.objects and offer.ownership(found) is Ownership.COPY:
            return Answer(warnings=(say.will_come_back(found.name),))
        return Answer()
    return _judge_update(available, new, old) if old else _judge_create(available, new, use)


def _judge_create(available: AvailableClasses, new: Json, use: Use) -> Answer:
    offer, name = available.offer, new["metadata"]["name"]
    step = decide(available, name, new, use=use)
    if step is None or step.reason == "Retiring":
        return Answer()
    if step.action is Action.REPORT:
        return Answer(warnings=(say.lasting_notice(available, name, step).message,))
    if step.action is not Action.UPDATE:
        return Answer(say.refuse_class(available, name))
    if offer.kind.is_default(new) and DEFAULT_FLAG in step.changes:
        return Answer(say.refuse_change(available, name, [DEFAULT_FLAG], step.detail))
    overwritten = [change for change in step.changes if change[0] == "spec"]
    return Answer(warnings=(say.will_be_aligned(name, overwritten),) if overwritten else ())


def _judge_update(available: AvailableClasses, new: Json, old: Json) -> Answer:
    offer = available.offer
    kind, name = offer.kind, new["metadata"]["name"]
    if offer.ownership(Observed.of(kind, old)) is not Ownership.COPY:
        return Answer()
    if copies.has_too_many_keys(old) or copies.has_too_many_keys(new):
        return Answer()
    touched = copies.changes(kind, old, new)
    if name in offer.objects and copies.MARKS.isdisjoint({*objects.labels(new), *objects.annotations(new)}):
        # `kubectl replace` drops all the metadata that its manifest lacks, and the planner puts it back.
        touched = [change for change in touched if _is_stated(kind, new, change)]
    # Judged with the old fingerprint, so that taking it off does not turn a copy into the tenant's own.
    marks = {key: value for key, value in objects.annotations(old).items() if key == objects.FINGERPRINT}
    marked = {**new, "metadata": {**new["metadata"], "annotations": objects.annotations(new) | marks}}
    step = decide(available, name, marked, lingering=True)
    undone = set(step.changes if step else ())
    if name in offer.objects:
        undone.add(("annotations", objects.FINGERPRINT))
    if offending := [change for change in touched if change in undone]:
        return Answer(say.refuse_change(available, name, offending, step.detail if step else None))
    return Answer()


def _is_stated(kind: Kind, obj: Json, change: copies.Change) -> bool:
    section, key = change
    if section == "default":
        return not objects.annotations(obj).keys().isdisjoint(kind.default_annotations)
    return key in (obj if section == "spec" else copies.values(kind, obj, section))


def judge_claim(
    claim: Claim, available: AvailableClasses, limits: Sequence[Limit] = (), sizes: SizeRange = ANY_SIZE
) -> Answer:
    facts = Facts("", claim, available, limits, sizes)
    if available.offer.policy.rules.claims != "warn" and claim.waits_for_provisioning:
        if available.is_retiring(facts.name) and (retiring := notices.deprecation(facts)):
            return Answer(retiring.message)
        if spec_causes.class_is_missing(facts):
            return Answer(spec_causes.not_offered(facts, exists=False).message)
    return Answer(warnings=(*_warnings(facts), *_quota_warning([(facts, 1)])))


def judge_templates(
    templates: Sequence[Template],
    available: AvailableClasses,
    limits: Sequence[Limit] = (),
    sizes: SizeRange = ANY_SIZE,
) -> Answer:
    """Only warnings: a StatefulSet may be meant to take over claims that exist."""
    future = [
        (each, Facts("", _with_default(each.claim, available), available, limits, sizes))
        for each in templates
    ]
    warnings = [
        f"volumeClaimTemplates {quoted(each.name)}: {text}"
        for each, facts in future
        for text in _warnings(facts)
    ]
    if more := len(warnings[_MOST_WARNINGS:]):
        warnings[_MOST_WARNINGS:] = [
            f"volumeClaimTemplates has more problems than are shown here: {more} more."
        ]
    return Answer(warnings=(*warnings, *_quota_warning([(facts, each.replicas) for each, facts in future])))


def _warnings(facts: Facts) -> list[str]:
    found = [*diagnosis.warnings(facts), notices.deprecation(facts)]
    if facts.name and not any(found) and facts.available.is_refused_by_super(facts.name):
        found.append(spec_causes.not_offered(facts))
    if not facts.traits.passes_on.populators:
        found.append(spec_causes.needs_populator(facts))
    found += [notices.mismatch(facts), quota_causes.size_is_out_of_range(facts)]
    return [each.message for each in found if each]


def _with_default(claim: Claim, available: AvailableClasses) -> Claim:
    """The apiserver gives the default class to each claim, and not to its template."""
    if claim.class_name is None and available.default:
        return claim._replace(class_name=available.default, defaulted_for=STATEFUL_SET)
    return claim


def _quota_warning(counted: Sequence[tuple[Facts, int]]) -> list[str]:
    """Whether these claims, each so many times, fit together. One with an unusable class takes no quota."""
    usable = [
        (facts, count)
        for facts, count in counted
        if not (spec_causes.class_is_missing(facts) or spec_causes.class_is_unsupported(facts))
    ]
    if not usable:
        return []
    first = usable[0][0]
    found = quotas.shortfall(first.limits, first.available.offer, [facts.request(n) for facts, n in usable])
    if found is None:
        return []
    about = next((facts for facts, _ in usable if facts.name == found.limit.class_name), first)
    return [quota_causes.does_not_fit(about, found).message]
