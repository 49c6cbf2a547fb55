"""Keeps the process small, and the garbage collector out of the way."""

import asyncio
import ctypes
import gc
import platform
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_EVERY = 30
_GROWTH = 1.25
_NEVER = 2**30


async def keep_small() -> None:
    """Start it when everything is imported.

    A full collection stops 1,000 tenants for a second, and Python would start one in the middle of a fan-out,
    to find nothing. So it collects only young objects, and a full collection waits until the heap has grown.
    """
    gc.freeze()  # what is loaded by now lives for good, and need not be scanned again
    gc.set_threshold(2000, 2, _NEVER)
    glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
    if glibc:
        # Each TLS connection has a buffer of 256 KiB and uses little of it. The rest costs nothing if the
        # buffer is mapped on its own, or is cut from memory that was given back: 60 MiB at 1,000 tenants.
        glibc.mallopt(_M_MMAP_THRESHOLD, 128 * 1024)
        glibc.mallopt(_M_TRIM_THRESHOLD, 128 * 1024)
    collected_at = sys.getallocatedblocks()
    while True:
        await asyncio.sleep(_EVERY)
        if sys.getallocatedblocks() > _GROWTH * collected_at:
            gc.collect()
            collected_at = sys.getallocatedblocks()
        if glibc:
            glibc.malloc_trim(0)
