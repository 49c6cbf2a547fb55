"""Kubernetes quantities, such as 10Gi."""

import re
from collections.abc import Callable
from decimal import Decimal

_QUANTITY = re.compile(
    r"([+-]?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30}))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?\d{1,2}))?"
)
_DECIMAL = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = ("Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_LARGEST = 2**63 - 1


def parse(text: object) -> int:
    """Rounded up, and capped as Kubernetes caps it. What is no quantity counts as 0."""
    if not (parts := _QUANTITY.fullmatch(str(text)[:80])):
        return 0
    number, suffix, exponent = Decimal(parts[1]), parts[2], int(parts[3] or 0)
    if suffix in _BINARY:
        number *= 1024 ** (_BINARY.index(suffix) + 1)
    value = number.scaleb(_DECIMAL.get(suffix, exponent)).to_integral_value("ROUND_CEILING")
    return max(min(int(value), _LARGEST), 0)


def render(size: int, rounded: Callable[[float], int] = round) -> str:
    """In the largest binary unit that it fills, to one decimal."""
    power = min(max(size.bit_length() - 1, 0) // 10, len(_BINARY))
    return f"{rounded(size * 10 / 1024**power) / 10:.1f}".removesuffix(".0") + ("", *_BINARY)[power]
