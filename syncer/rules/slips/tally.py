"""Totals over many objects, to which a change of one object costs only that object."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping

Entry = tuple[Hashable, str]  # a fact, and a word that goes with it


class Tally:
    def __init__(self) -> None:
        self._entries: dict[str, tuple[Entry, ...]] = {}
        self._totals: dict[Hashable, Counter[str]] = {}

    def __contains__(self, fact: Hashable) -> bool:
        return fact in self._totals

    def __getitem__(self, fact: Hashable) -> Mapping[str, int]:
        """How many objects gave each word with this fact."""
        return self._totals.get(fact, {})

    def replace(self, owner: str, entries: Iterable[Entry]) -> None:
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
