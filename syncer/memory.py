"""Returns free memory to the system, and schedules full garbage collections for idle periods."""

import asyncio
import ctypes
import gc
import platform
import sys
import time

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_EVERY = 30
_CALM_BELOW = 0.1  # of a core
_GROWTH_WHEN_CALM, _GROWTH_WHEN_BUSY = 1.5, 2
_START_UP = 300  # seconds
_NEVER = 2**30


async def keep_small() -> None:
    """Start it when everything is imported.

    With 1,000 tenants a full collection blocks the event loop, and so admission, for a second, and all that
    it frees is what broken connections and ended sessions leave behind. So Python collects only young
    objects. A full collection runs here, when the heap has outgrown its size after start-up or after the last
    one: by half if CPU use is low, and otherwise when it has doubled.
    """
    gc.freeze()  # what is loaded by now lives for good, and need not be scanned again
    gc.set_threshold(1000, _NEVER, _NEVER)
    glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
    if glibc:
        # Each TLS connection has a buffer of 256 KiB and uses little of it. The rest costs nothing if the
        # buffer is mapped on its own, or is cut from memory that was given back: 60 MiB at 1,000 tenants.
        glibc.mallopt(_M_MMAP_THRESHOLD, 128 * 1024)
        glibc.mallopt(_M_TRIM_THRESHOLD, 128 * 1024)
    in_use, began = sys.getallocatedblocks(), time.monotonic()
    while True:
        await asyncio.sleep(_EVERY - 1)
        cpu = time.process_time()
        await asyncio.sleep(1)
        allowed = _GROWTH_WHEN_CALM if time.process_time() - cpu < _CALM_BELOW else _GROWTH_WHEN_BUSY
        if time.monotonic() - began < _START_UP:
            in_use = sys.getallocatedblocks()
        elif sys.getallocatedblocks() > allowed * in_use:
            gc.collect()
            in_use = sys.getallocatedblocks()
        gc.collect(0)  # an idle process never triggers this, and the backlog would cause a long pause
        if glibc:
            glibc.malloc_trim(0)
