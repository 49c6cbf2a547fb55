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
    pinned = {pinned}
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
@pytest.mark.parametrize(
    ("pinned", "load"),
    [
        pytest.param("None", "b'x' * 2**25", id="one large object"),
        pytest.param("b'x' * 2**28", "[[] for _ in range(30_000)]", id="many small ones in a large process"),
    ],
)
def test_a_cycle_is_collected(pinned, load):
    command = [sys.executable, "-c", MAKE_GARBAGE.format(pinned=pinned, load=load)]
    assert subprocess.check_output(command, text=True, timeout=60).split() == ["collected"] * 2
