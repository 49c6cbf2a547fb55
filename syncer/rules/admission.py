"""Admission asks the planner, and refuses exactly what the planner would take back."""

from typing import NamedTuple

from syncer.rules import claims, copies, objects
from syncer.rules.claims import Claim
from syncer.rules.defaults import Peers
from syncer.rules.kinds import Kind
from syncer.rules.messages import classes as say
from syncer.rules.messages.claims import refuse_claim
from syncer.rules.objects import Json
from syncer.rules.offer import AvailableClasses, Observed, Offer, Ownership
from syncer.rules.plan import Action, decide

# A dry-run create of this name is answered with this refusal, which shows that the webhook was reached.
PROBE_NAME = "class-syncer-probe"
PROBE_ANSWER = "class-syncer is reachable"


class Answer(NamedTuple):
    refusal: str | None = None
    warnings: tuple[str, ...] = ()


def judge_class(offer: Offer, new: Json | None, old: Json | None, peers: Peers) -> Answer:
    if new is None:
        found = Observed.of(offer.kind, old) if old else None
        if found and found.name in offer.objects and offer.ownership(found) is Ownership.COPY:
            return Answer(warnings=(say.will_come_back(found.name),))
        return Answer()
    return _judge_update(offer, new, old, peers) if old else _judge_create(offer, new, peers)


def _judge_create(offer: Offer, new: Json, peers: Peers) -> Answer:
    name = new["metadata"]["name"]
    step = decide(offer, name, new, peers)
    if step is None:
        return Answer()
    if step.action is Action.REPORT:
        return Answer(warnings=(say.lasting_notice(offer, name, step).message,))
    if step.action is not Action.UPDATE:
        return Answer(say.refuse_class(offer, name))
    if offer.kind.is_default(new) and ("default", "") in step.changes:
        return Answer(say.refuse_change(offer, name, [("default", "")], step.detail))
    overwritten = [change for change in step.changes if change[0] == "spec"]
    return Answer(warnings=(say.will_be_aligned(name, overwritten),) if overwritten else ())


def _judge_update(offer: Offer, new: Json, old: Json, peers: Peers) -> Answer:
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
    step = decide(offer, name, marked, peers, lingering=True, in_use=None)
    undone = set(step.changes if step else ())
    if name in offer.objects:
        undone.add(("annotations", objects.FINGERPRINT))
    if offending := [change for change in touched if change in undone]:
        return Answer(say.refuse_change(offer, name, offending, step.detail if step else None))
    return Answer()


def _is_stated(kind: Kind, obj: Json, change: copies.Change) -> bool:
    section, key = change
    if section == "default":
        return not objects.annotations(obj).keys().isdisjoint(kind.default_annotations)
    return key in (obj if section == "spec" else copies.values(kind, obj, section))


def judge_claim(claim: Claim, available: AvailableClasses) -> Answer:
    problems = claims.problems(claim, available)
    if available.offer.policy.rules.claims == "deny":
        for problem in problems:
            if problem.reason == "ClassNotOffered":
                return Answer(refuse_claim(available, problem.topic))
    return Answer(warnings=tuple(problem.message() for problem in problems))
