import asyncio

from syncer.runtime.leadership import Leadership
from syncer.runtime.queue import WorkQueue
from syncer.runtime.tasks import forever


async def test_a_name_waits_once_however_often_it_is_added():
    queue = WorkQueue()
    for name in "abab":
        queue.add(name)
    assert await queue.take() == ["a", "b"]


async def test_the_earliest_timer_counts():
    queue = WorkQueue()
    for seconds in (3600, 0.01, 1800):
        queue.add_after("a", seconds)
    assert await asyncio.wait_for(queue.take(), 60) == ["a"]


async def test_a_failing_name_is_hurried_only_by_new_circumstances():
    queue = WorkQueue()
    assert [queue.retry("failing", at_least=3600) for _ in range(2)] == [1, 2]
    queue.add("failing")
    queue.add("other")
    assert await queue.take() == ["other"]
    queue.hurry(["failing"])
    assert await queue.take() == ["failing"]


async def test_work_runs_once_in_each_term_and_ends_with_it():
    leadership, story = Leadership(), asyncio.Queue()

    async def work():
        story.put_nowait("began")
        try:
            await forever()
        finally:
            story.put_nowait("ended")

    worker = asyncio.create_task(leadership.during(work))
    for _ in range(2):
        term = asyncio.create_task(leadership.hold())
        assert await story.get() == "began"
        term.cancel()
        assert await story.get() == "ended"
    worker.cancel()
    assert story.empty()
