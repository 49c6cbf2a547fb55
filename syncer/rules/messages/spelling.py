"""Suggesting the name that was probably meant, at a cost that no name can raise."""

from collections.abc import Iterable

_CUTOFF = 0.6
_MOST_CHARACTERS = 4000  # of candidates, for one suggestion: some hundred ordinary names


def closest(name: str, candidates: Iterable[str]) -> str | None:
    """By the longest common subsequence. difflib takes cubic time on repetitive names."""
    positions: dict[str, int] = {}
    for index, char in enumerate(name):
        positions[char] = positions.get(char, 0) | 1 << index
    best, best_score, budget = None, _CUTOFF, _MOST_CHARACTERS
    for candidate in candidates:
        if (budget := budget - len(candidate)) < 0:
            break
        score = 2 * _common_length(positions, len(name), candidate) / (len(name) + len(candidate))
        if score >= best_score:
            best, best_score = candidate, score
    return best


def _common_length(positions: dict[str, int], length: int, other: str) -> int:
    """The bit-parallel form of the usual table: each zero bit of `row` is one common character."""
    row = everything = (1 << length) - 1
    for char in other:
        matches = row & positions.get(char, 0)
        row = ((row + matches) | (row - matches)) & everything
    return length - row.bit_count()
