"""The controller loop, its queue, retries and leadership, on virtual time."""

import asyncio
import contextlib
import itertools
import time
from unittest import mock

import pytest
import structlog
from prometheus_client import REGISTRY
from structlog.testing import capture_logs

from syncer.kube.errors import ApiError
from syncer.runtime import timings
from syncer.runtime.controller import Controller, RequeueAfter
from syncer.runtime.leadership import Leadership
from syncer.runtime.queue import WorkQueue
from syncer.runtime.retry import Defect, Retryable, retrying
from syncer.runtime.scheduler import for_fleet
from syncer.runtime.signals import Signal
from syncer.runtime.tasks import forever, scoped_tasks
from tests.unit.virtual_time import virtual_time

log = structlog.get_logger()


def counted(controller, result):
    labels = {"controller": controller, "result": result}
    return REGISTRY.get_sample_value("syncer_reconcile_total", labels) or 0


class Script:
    """Plays its outcomes in order, then succeeds, and notes when it was called."""

    def __init__(self, *outcomes):
        self.outcomes, self.times = list(outcomes), []

    async def __call__(self, key=None):
        self.times.append(round(time.monotonic(), 2))
        outcome = self.outcomes.pop(0) if self.outcomes else None
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


async def run_for(seconds, controller, *keys):
    for key in keys:
        controller.queue.add(key)
    async with scoped_tasks() as tasks:
        tasks.create_task(controller.run())
        await asyncio.sleep(seconds)


@pytest.mark.parametrize(
    ("backoff", "delays"),
    [
        (timings.REQUEUE, {1: 0.25, 2: 0.5, 8: 32, 9: 60, 10**6: 60}),
        (timings.CONFLICT, {1: 2, 8: 256, 9: 300}),
    ],
)
def test_a_backoff_doubles_up_to_its_longest(backoff, delays):
    assert {failures: backoff.delay(failures) for failures in delays} == delays


def test_reconnects_are_spread_out():
    delays = {timings.RECONNECT.delay(20) for _ in range(100)}
    assert len(delays) > 50
    assert 21 <= min(delays) <= max(delays) <= 30


@virtual_time
async def test_a_failing_key_backs_off_heeds_retry_after_and_starts_anew_after_a_success():
    script = Script(Retryable("a"), Retryable("b"), Retryable("c", 7), RequeueAfter(100), Retryable("d"))
    results = []
    controller = Controller("steps", script, log, on_result=lambda _, f: results.append(f and f.in_a_row))
    await run_for(1000, controller, "key")
    assert script.times == [0, 0.25, 0.75, 7.75, 107.75, 108]
    assert results == [1, 2, 3, None, 1, None]
    assert (counted("steps", "retry"), counted("steps", "ok"), counted("steps", "error")) == (4, 2, 0)


@virtual_time
async def test_a_defect_is_logged_counted_and_retried_and_other_keys_go_on():
    script, errors, idle = Script(KeyError("bug")), [], []
    controller = Controller(
        "faulty", script, log, on_result=lambda _, f: errors.append(f and f.error), on_idle=idle.append
    )
    with capture_logs() as lines:
        await run_for(10, controller, "broken", "fine")
    [line] = [line for line in lines if line["log_level"] == "error"]
    assert (line["controller"], line["key"], type(line["exc_info"])) == ("faulty", "broken", KeyError)
    assert script.times == [0, 0, 0.25]
    assert [type(error) for error in errors] == [Defect, type(None)]
    assert counted("faulty", "error") == 1
    assert idle == [False, False, True]


@virtual_time
async def test_a_key_that_queues_itself_gets_one_more_look_and_then_waits_behind_the_others():
    seen = []

    async def reconcile(key):
        seen.append(key)
        if key == "busy" and len(seen) < 5:
            controller.queue.add(key)

    controller = Controller("again", reconcile, log, scheduler=for_fleet())
    await run_for(1, controller, "busy", "other")
    assert seen == ["busy", "busy", "other", "busy", "busy"]


@virtual_time
async def test_a_second_look_needs_a_newer_read_and_the_rest_of_its_batch_does_not():
    seen = []

    async def reconcile(key):
        seen.append((key, round(controller.queued_before)))
        await asyncio.sleep(1)
        if len(seen) == 1:
            controller.queue.add(key)

    controller = Controller("reads", reconcile, log)
    await run_for(5, controller, "a", "b")
    assert seen == [("a", 0), ("a", 1), ("b", 0)]


async def test_a_gradual_signal_lets_other_work_in_and_skips_a_listener_that_has_left():
    signal, heard, leaving = Signal(), [], contextlib.ExitStack()
    with signal.connected(lambda: heard.append("first")), leaving:
        leaving.enter_context(signal.connected(lambda: heard.append("gone")))
        with signal.connected(lambda: heard.append("last")):
            asyncio.get_running_loop().call_soon(leaving.close)
            with mock.patch("syncer.runtime.tasks.time", monotonic=itertools.count().__next__):
                await signal.fire_gradually()
    assert heard == ["first", "last"]


@virtual_time
async def test_a_key_waits_once_and_its_earliest_timer_counts():
    queue = WorkQueue()
    for key in "abab":
        queue.add(key)
    assert await queue.take() == ["a", "b"]
    for seconds in (3600, 5, 1800):
        queue.add_after("a", seconds)
    assert (await queue.take(), time.monotonic()) == (["a"], 5)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(queue.take(), 7200)


@virtual_time
async def test_only_new_circumstances_end_a_backoff():
    queue = WorkQueue()
    queue.back_off("failing", 3600)
    queue.add("failing")
    queue.add("other")
    assert await queue.take() == ["other"]
    queue.add_now("failing")
    assert (await queue.take(), time.monotonic()) == (["failing"], 0)


@pytest.mark.parametrize(("additions", "taken_at"), [(10, 0.9 + 0.15), (1000, timings.LONGEST_DEBOUNCE)])
@virtual_time
async def test_debounced_work_waits_for_the_end_of_a_burst_but_not_for_good(additions, taken_at):
    queue = WorkQueue(debounce=0.15)

    async def burst():
        for number in range(additions):
            queue.add(str(number))
            await asyncio.sleep(0.1)

    async with scoped_tasks() as tasks:
        tasks.create_task(burst())
        assert len(await queue.take()) >= 10
    assert time.monotonic() == pytest.approx(taken_at, abs=0.01)


@virtual_time
async def test_one_operation_is_retried_until_it_works():
    script, failures = Script(Retryable("a"), Retryable("b", 9), ValueError("bug"), "done"), []
    attempts = retrying(log, "operation", backoff=timings.Backoff(1, 60), on_failure=failures.append)
    with capture_logs() as lines:
        assert await attempts(script.__call__) == "done"
    assert script.times == [0, 1, 10, 14]
    assert [type(failure) for failure in failures] == [Retryable, Retryable, Defect]
    assert all(failure.__traceback__ is None for failure in failures)
    assert [line["log_level"] for line in lines].count("error") == counted("operation", "error") == 1


@virtual_time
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


@pytest.mark.parametrize("rounds", range(6))
@virtual_time
async def test_a_cancellation_is_not_lost_while_scoped_tasks_are_ending(rounds):
    async def end_slowly():
        try:
            await forever()
        finally:
            await asyncio.sleep(1)

    async def work():
        async with scoped_tasks() as tasks:
            tasks.create_task(end_slowly())
            await asyncio.sleep(0)
        await forever()

    task = asyncio.create_task(work())
    for _ in range(rounds):
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task], timeout=60)
    assert task.cancelled()


@virtual_time
async def test_a_timer_does_not_shorten_retry_after():
    script = Script(Retryable("busy", retry_after=60))
    controller = Controller("patient", script, log)
    asyncio.get_running_loop().call_later(0.1, controller.queue.add_after, "key", 1)
    await run_for(100, controller, "key")
    assert script.times == [0, 60]


@virtual_time
async def test_a_timer_that_is_set_during_a_retry_outlasts_its_success():
    times = []

    async def reconcile(key):
        times.append(time.monotonic())
        if len(times) == 1:
            raise Retryable("once")
        if len(times) == 2:
            controller.queue.add_after(key, 2)

    controller = Controller("recovering", reconcile, log)
    await run_for(100, controller, "key")
    assert times == [0, 0.25, 2.25]


@virtual_time
async def test_watches_queue_their_keys_while_the_controller_runs():
    seen, named, reloaded = [], Signal(), Signal()

    async def reconcile(key):
        seen.append((key, time.monotonic()))

    controller = Controller("watching", reconcile, log)
    controller.watch(named, lambda name: [name, name.upper()])
    controller.watch(reloaded, "all", after=5)
    async with scoped_tasks() as tasks:
        tasks.create_task(controller.run("first"))
        await asyncio.sleep(1)
        named.fire("a")
        reloaded.fire()
        await asyncio.sleep(10)
    named.fire("late")
    assert (seen, len(controller.queue)) == ([("first", 0), ("a", 1), ("A", 1), ("all", 6)], 0)


@pytest.mark.parametrize(("reset_backoff", "times"), [(False, [0, 60]), (True, [0, 1])])
@virtual_time
async def test_a_watch_ends_a_backoff_only_if_it_says_so(reset_backoff, times):
    script, changed = Script(Retryable("busy", retry_after=60)), Signal()
    controller = Controller("backing-off", script, log)
    controller.watch(changed, "key", reset_backoff=reset_backoff)
    asyncio.get_running_loop().call_later(1, changed.fire)
    await run_for(100, controller, "key")
    assert script.times == times


@pytest.mark.parametrize(("status", "tries"), [(403, 3), (500, 6), (409, 6)])
@virtual_time
async def test_a_lasting_failure_is_logged_once_and_no_longer_holds_up_the_first_pass(status, tries):
    passes = []

    async def reconcile(_):
        raise ApiError(status, "no")

    def note_pass():
        passes.append(controller.failures["b"].in_a_row)

    controller = Controller("failing", reconcile, log, failure_message="cannot", on_pass=note_pass)
    with capture_logs() as lines:
        await run_for(600, controller, "a", "b")
    assert [line["name"] for line in lines if line["event"] == "cannot"] == ["a"]
    assert passes[0] == tries
