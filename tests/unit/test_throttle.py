import asyncio
import math
import time

import pytest

from syncer.kube import pacing
from syncer.kube.signals import scoped_tasks
from syncer.kube.throttle import Throttle, Urgency

AT_ONCE = 16


async def full():
    throttle = Throttle()
    return throttle, [await throttle.begin(Urgency.COPY) for _ in range(AT_ONCE)]


async def test_the_urgent_go_first_and_equals_in_order_of_arrival(monkeypatch):
    monkeypatch.setattr("syncer.kube.throttle._PROMOTE_EVERY", math.inf)
    (throttle, turns), order = await full(), []
    arrivals = [(urgency, number) for urgency in reversed(Urgency) for number in range(5)]

    async def visit(urgency, number):
        await throttle.let_pass(urgency)
        order.append((urgency, number))

    async with asyncio.TaskGroup() as tasks:
        for arrival in arrivals:
            tasks.create_task(visit(*arrival))
        await asyncio.sleep(0)
        assert order == []
        for turn in turns:
            throttle.end(turn)
    assert order == sorted(arrivals)


async def test_turns_that_never_end_hold_nobody_up_for_good():
    throttle, _ = await full()
    hung = [throttle.begin(Urgency.BACKGROUND) for _ in range(3 * AT_ONCE)]
    assert len({*await asyncio.wait_for(asyncio.gather(*hung), 60)}) == 3 * AT_ONCE


@pytest.mark.parametrize(("overtakers", "room"), [(AT_ONCE, 1), (3 * AT_ONCE, AT_ONCE)])
async def test_turns_that_many_have_overtaken_make_room(monkeypatch, overtakers, room):
    monkeypatch.setattr("syncer.kube.throttle._TICK", 3600)  # so that no turn runs out
    throttle, turns = await full()
    throttle.end(turns.pop())
    for _ in range(overtakers):
        await throttle.let_pass(Urgency.COPY)
    crowd = [asyncio.create_task(throttle.begin(Urgency.COPY)) for _ in range(room + 1)]
    await asyncio.sleep(0)
    assert [task.done() for task in crowd] == [True] * room + [False]
    crowd[-1].cancel()


async def test_endless_urgent_work_starves_nothing():
    throttle = Throttle()

    async def keep_asking():
        while True:
            turn = await throttle.begin(Urgency.COPY)
            await asyncio.sleep(0.01)
            throttle.end(turn)

    async with scoped_tasks() as tasks:
        crowd = [tasks.create_task(keep_asking()) for _ in range(3 * AT_ONCE)]
        await asyncio.sleep(0)
        await asyncio.wait_for(throttle.let_pass(Urgency.BACKGROUND), 60)
        assert not any(task.done() for task in crowd)


@pytest.mark.parametrize("rounds", [0, 1], ids=["while it waits", "as its turn comes"])
async def test_a_waiter_that_is_cancelled_leaves_its_place_to_the_next(rounds):
    throttle, turns = await full()
    leaving, staying = (asyncio.create_task(throttle.begin(Urgency.COPY)) for _ in range(2))
    await asyncio.sleep(0)
    throttle.end(turns[0])
    for _ in range(rounds):
        await asyncio.sleep(0)
    leaving.cancel()
    for _ in range(10):  # rounds of the loop, so that no turn has to run out
        await asyncio.sleep(0)
    assert staying.done() and leaving.cancelled()


@pytest.mark.parametrize(
    ("now", "seconds", "expected"), [(7.05, 0, 0), (7.25, 0, 0.75), (7.5, 1.5, 1.5), (7.5, 500.25, 500.5)]
)
def test_a_delay_is_lengthened_to_the_next_beat(monkeypatch, now, seconds, expected):
    monkeypatch.setattr(time, "monotonic", lambda: now)
    assert pacing.to_the_beat(seconds) == pytest.approx(expected)
