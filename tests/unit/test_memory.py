import asyncio
import gc
import sys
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


@virtual_time
async def test_old_garbage_is_collected_once_the_heap_has_grown():
    async with scoped_tasks() as tasks:
        tasks.create_task(memory.keep_small())
        await asyncio.sleep(1)
        cycle = Cycle()
        gc.collect()  # it is old now
        garbage = weakref.ref(cycle)
        del cycle
        await asyncio.sleep(300)
        assert garbage()
        _growth = [object() for _ in range(sys.getallocatedblocks())]
        await asyncio.sleep(60)
        assert not garbage()
