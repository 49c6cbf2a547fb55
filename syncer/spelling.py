"""Suggesting the name that was probably meant, in bounded time."""

from collections.abc import Iterable

_MOST_CHARACTERS = 4000  # in all the candidates that are tried: a few hundred ordinary names


def closest(name: str, candidates: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The most similar candidate, if at least `cutoff` of the two names is a common subsequence.

    difflib would take cubic time on repetitive names, which a tenant can choose.
    """
    positions: dict[str, int] = {}
    for index, char in enumerate(name):
        positions[char] = positions.get(char, 0) | 1 << index
    best, best_score, budget = None, cutoff, _MOST_CHARACTERS
    for candidate in candidates:
        if (budget := budget - len(candidate)) < 0:
            break
        score = 2 * _common_length(positions, len(name), candidate) / (len(name) + len(candidate))
        if score >= best_score:
            best, best_score = candidate, score
    return best


def _common_length(positions: dict[str, int], length: int, other: str) -> int:
    """The length of the longest common subsequence, bit-parallel: each zero bit of `row` counts one."""
    row = everything = (1 << length) - 1
    for char in other:
        matches = row & positions.get(char, 0)
        row = ((row + matches) | (row - matches)) & everything
    return length - row.bit_count()
