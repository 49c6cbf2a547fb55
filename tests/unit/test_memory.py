import asyncio
import gc
import sys
import time
import weakref

import pytest

from syncer import memory
from syncer.runtime.tasks import scoped_tasks
from tests.unit.virtual_time import virtual_time


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture(autouse=True)
def collector_as_it_was():
    thresholds = gc.get_threshold()
    yield
    gc.set_threshold(*thresholds)
    gc.unfreeze()


@pytest.mark.parametrize(("busy", "too_little", "enough"), [(0, 0.3, 0.7), (1, 0.7, 1.2)])
@virtual_time
async def test_old_garbage_waits_for_growth_and_for_more_while_busy(monkeypatch, busy, too_little, enough):
    monkeypatch.setattr(time, "process_time", lambda: busy * time.monotonic())
    async with scoped_tasks() as tasks:
        tasks.create_task(memory.keep_small())
        await asyncio.sleep(1)
        cycle = Cycle()
        gc.collect()  # it is old now
        garbage = weakref.ref(cycle)
        del cycle
        growth = [object() for _ in range(2 * sys.getallocatedblocks())]
        await asyncio.sleep(600)
        assert garbage(), "what start-up allocates is in use"
        blocks = sys.getallocatedblocks()
        growth += [object() for _ in range(int(blocks * too_little))]
        await asyncio.sleep(300)
        assert garbage()
        growth += [object() for _ in range(int(blocks * (enough - too_little)))]
        await asyncio.sleep(60)
        assert not garbage()
