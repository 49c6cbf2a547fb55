import asyncio
import time

import pytest

from syncer.runtime.scheduler import Priority, Scheduler
from syncer.runtime.tasks import forever, scoped_tasks
from tests.unit.virtual_time import virtual_time


async def work(scheduler, priority, seconds, began):
    async with scheduler.slot(priority):
        began.append((priority, round(time.monotonic(), 3)))
        await asyncio.sleep(seconds)


@virtual_time
async def test_no_more_than_the_slots_run_at_once_and_the_urgent_go_first():
    scheduler, began = Scheduler(slots=2, hold_limit=1), []
    arrivals = [Priority.LOW] * 4 + [Priority.NORMAL] * 2 + [Priority.HIGH] * 2
    async with asyncio.TaskGroup() as tasks, scheduler.slot(), scheduler.slot():
        for priority in arrivals:
            tasks.create_task(work(scheduler, priority, 0.01, began))
        await asyncio.sleep(0.01)
    order = [(Priority.HIGH, 0.01), (Priority.NORMAL, 0.02), (Priority.LOW, 0.03), (Priority.LOW, 0.04)]
    assert began == [each for each in order for _ in range(2)]


@virtual_time
async def test_a_long_line_begins_one_by_one_and_a_short_one_at_once():
    scheduler, began = Scheduler(slots=16, hold_limit=1), []
    async with scoped_tasks() as tasks:
        held, seen = [scheduler.slot() for _ in range(16)], {0}
        for slot in held:
            await scheduler.acquire(slot, Priority.NORMAL)
        for _ in range(16 + 8):
            tasks.create_task(work(scheduler, Priority.HIGH, 1, began))
        await asyncio.sleep(0)
        for slot in held:
            slot.release()
        while len(began) < 16:
            await asyncio.sleep(0)
            seen.add(len(began))
    assert seen == {*range(9), 16}
    assert time.monotonic() == 0


@virtual_time
async def test_work_that_hangs_holds_its_slot_only_for_the_limit():
    scheduler, began = Scheduler(slots=4, hold_limit=0.05), []
    async with scoped_tasks() as tasks:
        for _ in range(8):
            tasks.create_task(work(scheduler, Priority.HIGH, 3600, []))
        await asyncio.sleep(0)
        await work(scheduler, Priority.LOW, 0, began)
    assert began == [(Priority.LOW, pytest.approx(0.1, abs=0.005))]


@virtual_time
async def test_endless_urgent_work_starves_nothing():
    scheduler, began = Scheduler(slots=2, hold_limit=1), []

    async def keep_asking():
        while True:
            await work(scheduler, Priority.HIGH, 0.1, [])

    async with scoped_tasks() as tasks:
        for _ in range(6):
            tasks.create_task(keep_asking())
        await asyncio.sleep(0)
        await work(scheduler, Priority.LOW, 0, began)
    assert began[0][1] == pytest.approx(Priority.LOW, abs=0.5)


@pytest.mark.parametrize("is_granted", [False, True], ids=["while it waits", "as its turn comes"])
@virtual_time
async def test_a_waiter_that_is_cancelled_leaves_its_place_to_the_next(is_granted):
    scheduler, began = Scheduler(slots=1, hold_limit=3600), []

    async def leave():
        async with scheduler.slot(Priority.HIGH):
            await forever()

    async with scheduler.slot():
        leaving = asyncio.create_task(leave())
        staying = asyncio.create_task(work(scheduler, Priority.LOW, 0, began))
        await asyncio.sleep(0)
        if not is_granted:
            leaving.cancel()
    leaving.cancel()
    await staying
    assert began == [(Priority.LOW, 0)]


@pytest.mark.parametrize(("takes", "waited"), [(0.3, 0.3), (3600, 1)])
@virtual_time
async def test_at_a_stop_urgent_work_may_finish_and_only_other_work_begins(takes, waited):
    scheduler, began = Scheduler(slots=1, hold_limit=0.05), []
    async with scoped_tasks() as tasks:
        tasks.create_task(work(scheduler, Priority.HIGH, takes, []))
        for priority in (Priority.HIGH, Priority.LOW):
            tasks.create_task(work(scheduler, priority, 0, began))
        await asyncio.sleep(0)
        await scheduler.finish_urgent_work(1)
    assert time.monotonic() == pytest.approx(waited, abs=0.03)
    assert [priority for priority, _ in began] == [Priority.LOW]
