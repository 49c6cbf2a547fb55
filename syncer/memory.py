"""Keeps the process small, and the garbage collector out of the way."""

import asyncio
import ctypes
import gc
import itertools
import os
import platform
import sys
import time
from pathlib import Path
from typing import BinaryIO

_M_MMAP_THRESHOLD = -3
_CALM_BELOW = 0.1  # of a core
_GROWTH_WHEN_CALM, _GROWTH_WHEN_BUSY = 1.05, 1.3
_TRIM_EVERY = 30


async def keep_small() -> None:
    """Collects cycles when the process has grown, and gives free memory back. Without glibc it does nothing.

    Python collects by counting objects. That takes a tenth of a fan-out's CPU to find nothing, while a
    cycle that holds a whole page counts as little as an empty one. A collection stops 1,000 tenants for
    most of a second, so it waits for a calm moment unless the growth is large.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    glibc = ctypes.CDLL(None)
    # Each TLS connection has a buffer of 256 KiB, and uses little of it. Mapped on its own, the rest costs
    # nothing. Left alone, glibc soon starts to carve these buffers from memory that is already resident.
    glibc.mallopt(_M_MMAP_THRESHOLD, 128 * 1024)
    gc.freeze()  # what is loaded by now lives for good
    gc.disable()
    with Path("/proc/self/statm").open("rb") as statm:  # once: later there may be no descriptor to spare
        collected_at = _size(statm)
        for second in itertools.count(1):
            cpu = time.process_time()
            await asyncio.sleep(1)
            allowed = _GROWTH_WHEN_CALM if time.process_time() - cpu < _CALM_BELOW else _GROWTH_WHEN_BUSY
            if any(now > allowed * then for now, then in zip(_size(statm), collected_at, strict=True)):
                gc.collect()
                glibc.malloc_trim(0)
                collected_at = _size(statm)
            elif second % _TRIM_EVERY == 0:
                glibc.malloc_trim(0)


def _size(statm: BinaryIO) -> tuple[int, int]:
    """Resident pages show large garbage. Small garbage shows in blocks, as its pages are seldom returned."""
    return int(os.pread(statm.fileno(), 128, 0).split()[1]), sys.getallocatedblocks()
