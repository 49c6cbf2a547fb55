"""What a label selector names, and what it can match."""

from typing import NamedTuple

from syncer.rules.objects import selects
from syncer.settings import Selector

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
