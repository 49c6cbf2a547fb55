"""Counts of the tenants, labels and classes that the settings refer to.

Each object is counted by itself, so that a change to one does not mean counting all again.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from syncer.rules.objects import selects
from syncer.rules.offer import Observed
from syncer.rules.policy import Policy
from syncer.rules.slips.model import EXCEPTION, POLICY
from syncer.rules.slips.selectors import Term, terms_of
from syncer.settings import Keep, Selector, Settings
from syncer.spelling import closest, is_near, nearly_matches

Labels = Mapping[str, str]
Rule = tuple[str, str]  # POLICY or EXCEPTION, and its name
_Entry = tuple[Hashable, str]  # a fact, and a word that goes with it


class KeepEntry(NamedTuple):
    field: str  # "names" or "provisioners"
    pattern: str


def entries_of(keep: Keep) -> list[KeepEntry]:
    names = [KeepEntry("names", each) for each in keep.names]
    return names + [KeepEntry("provisioners", each) for each in keep.provisioners]


class _Tally:
    """Which facts hold for some object. `replace` gives all the facts of one object, their `owner`."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[_Entry, ...]] = {}
        self._totals: dict[Hashable, Counter[str]] = {}

    def __contains__(self, fact: Hashable) -> bool:
        return fact in self._totals

    def __getitem__(self, fact: Hashable) -> Mapping[str, int]:
        """How many objects gave each word with this fact."""
        return self._totals.get(fact, {})

    def replace(self, owner: str, entries: Iterable[_Entry]) -> None:
        for fact, word in self._entries.pop(owner, ()):
            words = self._totals[fact]
            words[word] -= 1
            if not words[word]:
                del words[word]
            if not words:
                del self._totals[fact]
        if new := tuple(dict.fromkeys(entries)):
            self._entries[owner] = new
        for fact, word in new:
            self._totals.setdefault(fact, Counter())[word] += 1


class LabelUse:
    """How some objects carry the labels that some selectors name, or labels that look like those."""

    def __init__(self, selectors: Iterable[Selector]) -> None:
        self._terms = dict.fromkeys(term for selector in selectors for term in terms_of(selector))
        self._by_key: dict[str, list[Term]] = {}
        for term in self._terms:
            self._by_key.setdefault(term.key, []).append(term)
        self._tally = _Tally()

    def among_annotations(self, annotations: Labels, labels: Labels) -> list[str]:
        """The keys of the annotations that a selector names, and that are not labels too."""
        return [
            key
            for key, value in annotations.items()
            if key not in labels and (Term(key, value) in self._terms or Term(key, None) in self._terms)
        ]

    def replace(self, owner: str, labels: Labels) -> None:
        self._tally.replace(owner, self._entries(owner, labels))

    def _entries(self, owner: str, labels: Labels) -> Iterator[_Entry]:
        for key, terms in self._by_key.items():
            alike: list[tuple[Term, Term]] = []  # a term, and the label that looks like it
            if (value := labels.get(key)) is not None:
                yield ("has", Term(key, value)), owner
                yield ("has", Term(key, None)), owner
                yield ("values", key), value
                alike = [(term, Term(key, value)) for term in terms if is_near(term.value or value, value)]
            else:
                for other in (other for other in labels if is_near(other, key)):
                    found = Term(other, labels[other])
                    alike += [(term, found) for term in terms if term.value in (None, found.value)]
            for term, found in alike:
                yield ("like", term), str(found)
                # A label whose value is the object's own name is meant to differ from the others.
                if found not in self._terms and found.value != owner.rpartition("/")[2]:
                    yield ("has", term, str(found)), owner

    def is_used(self, term: Term) -> bool:
        return ("has", term) in self._tally

    def lookalike(self, term: Term) -> str | None:
        """For a term that nothing has: a label in use that is a slip away from it."""
        return None if self.is_used(term) else min(self._tally["like", term], default=None)

    def suggestion(self, term: Term) -> str | None:
        """For a term that nothing has: the most similar value in use under its key."""
        if term.value is None or self.is_used(term):
            return None
        value = closest(term.value, self._tally["values", term.key])
        return value and str(Term(term.key, value))

    def mistyped(self) -> Iterator[tuple[str, str, Term]]:
        """The object, its label and the term, for each label that looks like a term and is no more common."""
        for term in self._terms:
            for found in sorted(self._tally["like", term]):
                owners = self._tally["has", term, found]
                if len(owners) <= len(self._tally["has", term]):
                    yield from ((owner, found, term) for owner in sorted(owners))


class Census:
    """Of one version of the settings. Count all of the tenants or none: an empty census warns of nothing."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.tenants = settings, dict[str, Policy]()
        self.policies = Counter[Policy]()  # the distinct ones
        self.tenant_labels = LabelUse(each.tenant_selector for each in settings.policies)
        self.namespace_labels = LabelUse(each.namespace_selector for each in settings.policies)
        self.misplaced: dict[str, list[str]] = {}  # by tenant, the selectors' keys that it has as annotations
        self._named, self._exceptions = settings.named_policies(), dict(settings.named_exceptions())
        self._matches = _Tally()  # the policies, exceptions and patterns that match some tenant
        self._classes = _Tally()  # the `keep` entries that match, or nearly match, some tenant's class

    def count(
        self, id_: str, policy: Policy, labels: Labels, namespace_labels: Labels, annotations: Labels
    ) -> None:
        """Its classes are unknown until `count_classes`, and again once other rules apply to it."""
        before = self._drop_policy(id_)
        self.tenants[id_] = policy
        self.policies[policy] += 1
        self.tenant_labels.replace(id_, labels)
        self.namespace_labels.replace(id_, namespace_labels)
        self.misplaced.pop(id_, None)
        if keys := self.tenant_labels.among_annotations(annotations, labels):
            self.misplaced[id_] = keys
        found: list[_Entry] = [(("applies", rule), "") for rule in self._rules(policy)]
        for name, each in self._named:
            if selects(each.tenant_selector, labels) and selects(each.namespace_selector, namespace_labels):
                found.append((("selects", name), ""))
        for name in policy.exceptions:
            patterns = self._exceptions[name].tenants
            found += [(("id", pattern), "") for pattern in patterns if fnmatchcase(id_, pattern)]
        self._matches.replace(id_, found)
        if before != policy:
            unread = self._rules(policy) if policy.keep else {}
            self._classes.replace(id_, [(("unread", rule), "") for rule in unread])

    def count_classes(self, id_: str, present: Mapping[str, Observed]) -> None:
        self._classes.replace(id_, self._keep_entries(self.tenants[id_], present))

    def forget(self, id_: str) -> None:
        self._drop_policy(id_)
        self.misplaced.pop(id_, None)
        self.tenant_labels.replace(id_, {})
        self.namespace_labels.replace(id_, {})
        self._matches.replace(id_, ())
        self._classes.replace(id_, ())

    def _drop_policy(self, id_: str) -> Policy | None:
        if policy := self.tenants.pop(id_, None):
            self.policies[policy] -= 1
            if not self.policies[policy]:
                del self.policies[policy]
        return policy

    def selects_any(self, policy: str) -> bool:
        """Even a tenant that an earlier policy takes."""
        return ("selects", policy) in self._matches

    def applies(self, rule: Rule) -> bool:
        return ("applies", rule) in self._matches

    def has_id_like(self, pattern: str) -> bool:
        return ("id", pattern) in self._matches

    def has_all_classes(self, rule: Rule) -> bool:
        return ("unread", rule) not in self._classes

    def keeps_any(self, rule: Rule, entry: KeepEntry) -> bool:
        return ("keeps", rule, entry) in self._classes

    def nearly_kept(self, rule: Rule, entry: KeepEntry) -> str | None:
        """The name or provisioner of a class that is not kept, and that the entry nearly matches."""
        return min(self._classes["misses", rule, entry], default=None)

    def _rules(self, policy: Policy) -> dict[Rule, Keep]:
        added = {(EXCEPTION, name): self._exceptions[name].keep for name in policy.exceptions}
        return {(POLICY, policy.name): policy.rules.keep, **added}

    def _keep_entries(self, policy: Policy, present: Mapping[str, Observed]) -> Iterator[_Entry]:
        for rule, keep in self._rules(policy).items():
            for entry in entries_of(keep):
                for found in present.values():
                    word = found.name if entry.field == "names" else found.provisioner
                    if fnmatchcase(word, entry.pattern):
                        yield ("keeps", rule, entry), ""
                        break
                    is_near_miss = not found.managed and nearly_matches(entry.pattern, word)
                    if is_near_miss and not policy.keeps(found.name, found.provisioner):
                        yield ("misses", rule, entry), word
