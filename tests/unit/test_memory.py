import platform
import subprocess
import sys

import pytest

# In a process of its own, since it takes over the garbage collector.
MAKE_GARBAGE = """
import asyncio, weakref
from syncer import memory

class Cycle:
    def __init__(self, load):
        self.itself, self.load = self, load

async def main():
    keeper = asyncio.create_task(memory.keep_small())
    await asyncio.sleep(0)
    for _ in range(2):
        garbage = weakref.ref(Cycle({load}))
        assert garbage()
        while garbage():
            await asyncio.sleep(0.05)
        print("collected")

asyncio.run(main())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="elsewhere, Python collects as usual")
@pytest.mark.parametrize("load", ["b'x' * 2**25", "[[] for _ in range(100_000)]"])
def test_a_cycle_is_collected_whether_it_holds_one_large_object_or_many_small_ones(load):
    command = [sys.executable, "-c", MAKE_GARBAGE.format(load=load)]
    assert subprocess.check_output(command, text=True, timeout=60).split() == ["collected"] * 2
