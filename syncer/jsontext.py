"""What a JSON text would cost to parse. Parsing blocks the event loop, so the cost is bounded first."""

MAX_KEYS = 200_000  # in one object that a tenant sends
_VALUES_PER_KEY = 4  # a value in a list takes about a quarter of the time of a key


def why_too_complex(text: bytes | bytearray, max_keys: int) -> str | None:
    """Parsing time depends more on the number of keys and values than on the size."""
    if sum(map(text.count, (b'":', b"{", b"["))) > max_keys:
        return f"more keys and containers than the limit of {max_keys:,}"
    if text.count(b",") > (max_values := _VALUES_PER_KEY * max_keys):
        return f"more values than the limit of {max_values:,}"
    return None
