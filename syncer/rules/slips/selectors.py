"""Label selectors: what they can match, and how the labels that they name compare with those in use."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from syncer.rules.objects import selects
from syncer.rules.slips.likeness import is_near
from syncer.rules.slips.tally import Entry, Tally
from syncer.settings import Selector
from syncer.spelling import closest

_ANY_OTHER = "?"  # no selector can name this value


class Term(NamedTuple):
    """A label that a selector names."""

    key: str
    value: str | None  # None for any

    def __str__(self) -> str:
        return self.key if self.value is None else f"{self.key}={self.value}"


def terms_of(selector: Selector) -> list[Term]:
    terms = [Term(*pair) for pair in selector.match_labels.items()]
    for rule in selector.match_expressions:
        terms += [Term(rule.key, value) for value in rule.values] or [Term(rule.key, None)]
    return list(dict.fromkeys(terms))


def covers(wide: Selector, narrow: Selector) -> bool:
    """Whether `wide` selects all that `narrow` does. A selector tests each key alone, and so can we."""
    for key in {term.key for term in terms_of(wide)}:
        wider, narrower = part(wide, key), part(narrow, key)
        for labels in _cases(key, wider, narrower):
            if selects(narrower, labels) and not selects(wider, labels):
                return False
    return True


def contradiction(selector: Selector) -> str | None:
    """A key of which the selector asks the impossible."""
    for key in dict.fromkeys(term.key for term in terms_of(selector)):
        about_key = part(selector, key)
        if not any(selects(about_key, labels) for labels in _cases(key, about_key)):
            return key
    return None


def part(selector: Selector, key: str) -> Selector:
    return Selector.model_construct(
        match_labels={key: selector.match_labels[key]} if key in selector.match_labels else {},
        match_expressions=tuple(rule for rule in selector.match_expressions if rule.key == key),
    )


def _cases(key: str, *selectors: Selector) -> list[dict[str, str]]:
    values = {term.value for each in selectors for term in terms_of(each) if term.value is not None}
    return [{}, *({key: value} for value in (_ANY_OTHER, *values))]


class LabelUse:
    """How some objects carry the labels that some selectors name, or labels that look like those."""

    def __init__(self, selectors: Iterable[Selector]) -> None:
        self._terms = dict.fromkeys(term for selector in selectors for term in terms_of(selector))
        self._by_key: dict[str, list[Term]] = {}
        for term in self._terms:
            self._by_key.setdefault(term.key, []).append(term)
        self._tally = Tally()

    def among_annotations(self, annotations: Mapping[str, str], labels: Mapping[str, str]) -> list[str]:
        """The keys of the annotations that a selector names, and that are not labels too."""
        return [
            key
            for key, value in annotations.items()
            if key not in labels and (Term(key, value) in self._terms or Term(key, None) in self._terms)
        ]

    def replace(self, owner: str, labels: Mapping[str, str]) -> None:
        self._tally.replace(owner, self._entries(owner, labels))

    def _entries(self, owner: str, labels: Mapping[str, str]) -> Iterator[Entry]:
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
                # A label that holds the object's own name is rare by nature.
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
        """Each object with a label that looks like a term and is no more common: it, the label, the term."""
        for term in self._terms:
            for found in sorted(self._tally["like", term]):
                owners = self._tally["has", term, found]
                if len(owners) <= len(self._tally["has", term]):
                    yield from ((owner, found, term) for owner in sorted(owners))
