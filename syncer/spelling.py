"""How alike two words are, in bounded time.

`closest` only suggests what was meant, and is lenient. The others decide whether to warn, and are strict.
"""

import re
from collections.abc import Iterable

_MOST_CHARACTERS = 4000  # in all the candidates that are tried: a few hundred ordinary names
_SEPARATORS = re.compile(r"[-_./\s]")
_WILDCARD = re.compile(r"[*?\[]")
_SHORTEST = 3  # words shorter than this are all alike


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


def normalized(word: str) -> str:
    """In lower case, and without separators."""
    return _SEPARATORS.sub("", word.lower())


def is_within(edits: int, one: str, other: str) -> bool:
    """An edit adds, drops or changes a character, or swaps two neighbours."""
    if one == other or edits == 0 or abs(len(one) - len(other)) > edits:
        return one == other
    one, other = _from_first_difference(one, other)
    rests = [(one[1:], other), (one, other[1:]), (one[1:], other[1:])]
    if one[:2] == other[:2][::-1]:
        rests.append((one[2:], other[2:]))
    return any(is_within(edits - 1, *rest) for rest in rests)


def is_near(one: str, other: str) -> bool:
    """For words that operators choose. They differ in case or separators, or by a swapped or dropped letter.

    A changed letter or any digit makes another word: gold and cold, zone-a and zone-b, gp2 and gp3.
    """
    if one == other or max(len(one), len(other)) < _SHORTEST:
        return one != other and one.lower() == other.lower()
    if normalized(one) == normalized(other):
        return True
    longer, shorter = _from_first_difference(*sorted((one, other), key=len, reverse=True))
    if longer[1:] == shorter:
        return longer[0].isalpha()
    is_swap = longer[:2] == shorter[:2][::-1] and longer[2:] == shorter[2:]
    return is_swap and not longer[:2].isdigit()


def nearly_matches(pattern: str, text: str) -> bool:
    """As `is_near`, for the part of a pattern before its first wildcard."""
    stem = _WILDCARD.split(pattern)[0]
    if stem == pattern:
        return is_near(pattern, text)
    beginnings = {text[: len(stem) + more] for more in (-1, 0, 1)}
    if stem[-1:].isalnum():  # or else nfs* would be near every name that begins with nf
        beginnings.discard(stem[:-1])
    return not text.startswith(stem) and any(is_near(stem, each) for each in beginnings)


def has_wildcard(pattern: str) -> bool:
    return _WILDCARD.search(pattern) is not None


def _from_first_difference(one: str, other: str) -> tuple[str, str]:
    differences = (index for index, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1])
    shared = next(differences, min(len(one), len(other)))
    return one[shared:], other[shared:]
