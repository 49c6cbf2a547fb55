"""Waiting for conditions."""

import time


def eventually(check, seconds=45):
    """Return check()'s first true result. A failed assert inside it counts as not yet."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = check()
            assert result, f"still {result!r} after {seconds} s"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def consistently(check, seconds=1.5):
    """For what must not happen: check() stays true for the whole time."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert check()
        time.sleep(0.1)
