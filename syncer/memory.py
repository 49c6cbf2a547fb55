"""Keeps the process small, and the garbage collector out of the way."""

import asyncio
import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_TRIM_EVERY = 30


async def keep_small() -> None:
    """Start it when everything is imported."""
    gc.freeze()  # what is loaded by now lives for good, and need not be scanned again
    # With Python's defaults, collections that find nothing take a tenth of a fan-out's CPU. A full one stops
    # 1,000 tenants for most of a second, so it is made rare; the others are kept short.
    gc.set_threshold(2000, 2, 100)
    if platform.libc_ver()[0] != "glibc":
        return
    # Each TLS connection has a buffer of 256 KiB and uses little of it. The rest costs nothing if the buffer
    # is mapped on its own, or is cut from free memory that has been given back: 60 MiB at 1,000 tenants.
    glibc = ctypes.CDLL(None)
    glibc.mallopt(_M_MMAP_THRESHOLD, 128 * 1024)
    glibc.mallopt(_M_TRIM_THRESHOLD, 128 * 1024)
    while True:
        await asyncio.sleep(_TRIM_EVERY)
        glibc.malloc_trim(0)
