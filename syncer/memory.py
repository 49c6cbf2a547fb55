"""Keeps the process small, and the garbage collector out of the way."""

import ctypes
import gc
import platform

_M_MMAP_THRESHOLD = -3


def tune() -> None:
    """Call it once, when everything is imported."""
    gc.freeze()  # what is loaded by now lives for good, and need not be scanned again
    # At Python's default of 700, collections that find nothing take a tenth of a fan-out's CPU.
    gc.set_threshold(20_000, 10, 50)
    if platform.libc_ver()[0] == "glibc":
        # Each TLS connection has a buffer of 256 KiB and uses little of it. Mapped on its own, the rest
        # costs nothing, which saves 100 MiB at 1,000 tenants.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 128 * 1024)
