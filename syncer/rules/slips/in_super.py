"""Slips in super's objects."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

from syncer.moments import parse_moment
from syncer.rules import objects
from syncer.rules.classes import aliases, copies, pass_through
from syncer.rules.kinds import KINDS, STORAGE_CLASS
from syncer.rules.objects import ALIAS, ALIAS_FINGERPRINT, ALIAS_OF, PUBLIC, RETIRE_ON, SUCCESSOR, Json
from syncer.rules.policy import Policy
from syncer.rules.slips import marks
from syncer.rules.slips.census import LabelUse
from syncer.rules.slips.model import POLICY, SETTINGS, Reason, Slip, did_you_mean
from syncer.rules.slips.selectors import terms_of
from syncer.rules.text import plain, quoted
from syncer.settings import Settings
from syncer.spelling import closest, is_near, nearly_matches

_CLASS = STORAGE_CLASS.name


class WhyNot(NamedTuple):
    cause: str  # it follows the class's name in a sentence
    hint: str = ""  # a further sentence, with a space before it


@dataclass(frozen=True, eq=False)
class SuperView:
    """Objects by kind and name. A kind that has not been read is absent, and nothing is concluded of it."""

    settings: Settings
    now: float
    objects: Mapping[str, Mapping[str, Json]]  # every StorageClass, and the public ones of other kinds
    # The others, and the Secrets that register no tenant, as `marks.relevant_part` gives them.
    others: Mapping[str, Mapping[str, Json]] = field(default_factory=dict)
    unpublishable: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # and why

    @cached_property
    def twins(self) -> aliases.Twins:
        return aliases.twins_for(self.objects.get(_CLASS, {}))

    @cached_property
    def public(self) -> dict[str, dict[str, Json]]:
        """With the twins as they are about to be."""
        found = {
            kind: {
                name: obj
                for name, obj in named.items()
                if copies.asks_to_be_published(KINDS[kind], obj) and not aliases.is_twin(obj)
            }
            for kind, named in self.objects.items()
        }
        if _CLASS in found:
            found[_CLASS] |= self.twins.wanted
        return found

    @cached_property
    def originals(self) -> list[tuple[str, str, Json]]:
        """What is public, without the twins, which repeat the slips of their sources."""
        return [
            (kind, name, obj)
            for kind, named in self.public.items()
            for name, obj in named.items()
            if kind != _CLASS or name not in self.twins.wanted
        ]

    @cached_property
    def labels(self) -> LabelUse:
        use = LabelUse(each.class_selector for each in self.settings.policies)
        for kind, name, obj in self.originals:
            use.replace(f"{kind}/{name}", objects.labels(obj))
        return use

    @cached_property
    def policies_offering_nothing(self) -> set[str]:
        """Empty while nothing is published, or a kind is unread."""
        labels = [objects.labels(obj) for named in self.public.values() for obj in named.values()]
        if not labels or not self.has_all_kinds:
            return set()
        return {
            name
            for name, policy in self.settings.named_policies()
            if not any(objects.selects(policy.class_selector, each) for each in labels)
        }

    @property
    def has_all_kinds(self) -> bool:
        return self.objects.keys() >= set(self.settings.kinds)

    def is_retired(self, obj: Json) -> bool:
        try:
            return parse_moment(objects.annotations(obj).get(RETIRE_ON, "")) <= self.now
        except ValueError:
            return False

    def why_not_offered(self, name: str) -> WhyNot | None:
        """For a name that should be a published class."""
        if (published := self.public.get(_CLASS)) is None:
            return None
        if name in published:
            return WhyNot("is retired") if self.is_retired(published[name]) else None
        if name in self.objects[_CLASS]:
            return WhyNot("is not a published StorageClass", f" It lacks the label {PUBLIC}=true.")
        meant = self.class_near(name) or closest(name[:253].lower(), published)
        return WhyNot("is not a published StorageClass", did_you_mean(meant))

    def class_near(self, name: str) -> str | None:
        published = self.public.get(_CLASS, {})
        return None if name in published else next((each for each in published if is_near(name, each)), None)


def of_objects(view: SuperView) -> Iterator[Slip]:
    selected_by = {term.key for each in view.settings.policies for term in terms_of(each.class_selector)}
    for kind, named in (*view.objects.items(), *view.others.items()):
        unpublishable = view.unpublishable.get(kind, {})
        for name, obj in named.items():
            is_twin = kind == _CLASS and aliases.is_twin(obj)
            if (why := unpublishable.get(name)) and not (is_twin and aliases.source_of(obj) in unpublishable):
                yield _slip(kind, name, Reason.NOT_PUBLISHED, f"is not published to tenants: {why}.")
            if is_twin or objects.is_deleting(obj):  # a twin repeats its source's slips
                continue
            yield from marks.of_object(kind, name, obj, selected_by)
            if kind == _CLASS:
                yield from _of_class(view, name, obj)
    yield from _of_reserved_names(view)
    for name, obj in view.public.get("CSIDriver", {}).items():
        yield from _of_csi_driver(name, obj)
    yield from _of_twins(view)
    yield from _of_default(view)
    yield from _of_selected_labels(view)
    yield from _of_drop_metadata(view)


def _slip(kind: str, name: str, reason: Reason, text: str) -> Slip:
    return Slip(kind, name, reason, f"{kind} {quoted(name)} {text}")


def _of_class(view: SuperView, name: str, obj: Json) -> Iterator[Slip]:
    annotations = objects.annotations(obj)
    try:
        if RETIRE_ON in annotations:
            parse_moment(annotations[RETIRE_ON])
    except ValueError as error:
        text = f"has an annotation {RETIRE_ON} that cannot be read, so nothing is retired: {error}."
        yield _slip(_CLASS, name, Reason.INVALID_VALUE, plain(text, 600))
    if not (successor := annotations.get(SUCCESSOR, "").strip()):
        return
    if name not in view.public[_CLASS] and successor in view.objects[_CLASS]:
        return  # the two may be waiting to be published together
    if why := WhyNot("is this class itself") if successor == name else view.why_not_offered(successor):
        text = f"has the {SUCCESSOR} {quoted(successor)}, which {why.cause}, so tenants hear of no successor."
        yield _slip(_CLASS, name, Reason.UNKNOWN_CLASS, text + why.hint)


def _of_reserved_names(view: SuperView) -> Iterator[Slip]:
    for kind, named in view.objects.items():
        for name in filter(KINDS[kind].is_reserved, named):
            if objects.labels(named[name]).get(PUBLIC) == "true":
                text = f"is not published: every cluster has its own of this name. Remove its label {PUBLIC}."
                yield _slip(kind, name, Reason.NOT_PUBLISHED, text)


def _of_csi_driver(name: str, obj: Json) -> Iterator[Slip]:
    if objects.dig(obj, "spec.storageCapacity") is True:
        text = (
            "has storageCapacity: true, so a tenant that runs its own scheduler places no pod on its volumes "
            "unless its platform also copies CSIStorageCapacity objects. Offer it only to other tenants."
        )
        yield _slip("CSIDriver", name, Reason.UNUSABLE_IN_TENANT, text)


def alias_refused(source: str, alias: str, why: str) -> Slip:
    text = f"cannot have the alias {quoted(alias)}: {plain(why, 400)}. The class itself is not affected."
    return _slip(_CLASS, source, Reason.ALIAS_REFUSED, text)


def _of_twins(view: SuperView) -> Iterator[Slip]:
    yield from (alias_refused(*each) for each in view.twins.refused)
    for name, obj in view.objects.get(_CLASS, {}).items():
        if aliases.has_twin_label(obj) and not aliases.is_twin(obj) and name not in view.twins.wanted:
            text = (
                "has the marks of an alias's twin, but class-syncer did not make it, and leaves it alone. "
                f"Remove its label {ALIAS}, and its annotations {ALIAS_OF} and {ALIAS_FINGERPRINT}."
            )
            yield _slip(_CLASS, name, Reason.MISTYPED_KEY, text)


def _of_default(view: SuperView) -> Iterator[Slip]:
    """Of several defaults, Kubernetes takes the newest."""
    marked = {
        name: obj for name, obj in view.objects.get(_CLASS, {}).items() if STORAGE_CLASS.is_default(obj)
    }
    created = {name: obj["metadata"].get("creationTimestamp", "") for name, obj in marked.items()}
    name = max(sorted(marked), key=created.__getitem__, default="")
    if name in view.public.get(_CLASS, {}) and view.is_retired(marked[name]):
        successor = objects.annotations(marked[name]).get(SUCCESSOR, "").strip()
        is_usable = successor not in ("", name) and not view.why_not_offered(successor)
        text = (
            "is retired, and still the super cluster's default, so claims that name no class still get it "
            f"there. Move the default to {quoted(successor) if is_usable else 'another class'}."
        )
        yield _slip(_CLASS, name, Reason.RETIRED_DEFAULT, text)


def _of_selected_labels(view: SuperView) -> Iterator[Slip]:
    effect = "so it may be offered to the wrong tenants"
    for owner, found, term in view.labels.mistyped():
        kind, _, name = owner.partition("/")
        text = (
            f"has the label {plain(found)} where a classSelector names {term}, {effect}. Did you mean {term}?"
        )
        yield _slip(kind, name, Reason.MISTYPED_LABEL, text)
    for kind, name, obj in view.originals:
        for key in view.labels.among_annotations(objects.annotations(obj), objects.labels(obj)):
            text = f"has {key} as an annotation, which no classSelector reads, {effect}. Make it a label."
            yield _slip(kind, name, Reason.MISTYPED_LABEL, text)


def _of_drop_metadata(view: SuperView) -> Iterator[Slip]:
    """An entry that matches nothing is a precaution. But a key that it nearly matches reaches tenants."""
    patterns, originals = view.settings.drop_metadata, view.originals
    keys = {key for *_, obj in originals for key in (*objects.labels(obj), *objects.annotations(obj))}
    copied = [key for key in keys if not any(fnmatchcase(key, each) for each in patterns)]
    for pattern in patterns:
        for key in (key for key in copied if nearly_matches(pattern, key)):
            text = (
                f"The entry {quoted(pattern)} of dropMetadata does not match the key {plain(key)}, which is "
                "therefore copied to tenants. One of the two is probably mistyped."
            )
            yield Slip(SETTINGS, "dropMetadata", Reason.NO_MATCH, text)


def of_pass_through(view: SuperView, policies: Iterable[Policy]) -> Iterator[Slip]:
    for policy in policies:
        if why := pass_through.why_ignored(policy):
            yield Slip(
                POLICY, policy.name, Reason.UNUSABLE_IN_TENANT, f"In the policy {plain(policy.name)}, {why}."
            )
        for kind, name, obj in view.originals if pass_through.driver_of(policy) else ():
            if kind == _CLASS and (why := pass_through.why_unfit(policy, obj)):
                text = f"is offered under the policy {plain(policy.name)}, but {why}."
                yield _slip(kind, name, Reason.UNUSABLE_IN_TENANT, text)


def of_quotas(view: SuperView, limited: Mapping[str, Set[str]]) -> Iterator[Slip]:
    """`limited` has the classes that quotas name, by namespace. Super counts an alias as a class apart."""
    by_source = defaultdict[str, set[str]](set)
    for alias, twin in view.twins.wanted.items():
        by_source[aliases.source_of(twin)] |= {alias, aliases.source_of(twin)}
    for source, names in by_source.items():
        for other in sorted(names):
            if gaps := [where for where, found in limited.items() if other not in found and found & names]:
                text = (
                    f'is limited by a ResourceQuota under some of its names and not under "{other}", so a '
                    f"claim can pass the limit by asking for that name. Add {other}.storageclass.storage."
                    f"k8s.io/ entries to the quota in each namespace that limits it, such as {min(gaps)}."
                )
                yield _slip(_CLASS, source, Reason.ALIAS_NOT_IN_QUOTA, text)
