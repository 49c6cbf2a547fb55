"""Leader election on virtual time, against a Lease in memory."""

import asyncio
import time
from copy import deepcopy

import pytest

from syncer.kube.errors import ApiError
from syncer.kube.lease import Elector
from syncer.runtime.tasks import forever, scoped_tasks
from tests.unit.virtual_time import virtual_time


class Replica:
    """An elector, and its own link to the shared Lease. `terms` holds each term's start and end."""

    def __init__(self, store, tasks, latency=0.01):
        self.store, self.latency, self.terms = store, latency, []
        self.elector = Elector(self, "namespace", "name")
        self.task = tasks.create_task(self.elector.run(self._lead))

    async def _lead(self):
        self.terms.append([time.monotonic(), None])
        try:
            await forever()
        finally:
            self.terms[-1][1] = time.monotonic()

    async def get(self, *_):
        await asyncio.sleep(self.latency)
        return deepcopy(self.store.get("lease"))

    async def update(self, _, body):
        await asyncio.sleep(self.latency)
        if body["metadata"].get("resourceVersion") != self.store.get("version"):
            raise ApiError(409, "conflict")
        self.store["version"] = version = str(time.monotonic())
        self.store["lease"] = {**body, "metadata": {"resourceVersion": version}}
        return deepcopy(self.store["lease"])

    create = update


@pytest.mark.parametrize("latency", [0.01, 2.2, 4.5])
@virtual_time
async def test_a_leader_keeps_the_lease_however_slow_super_is_below_the_timeout(latency):
    async with scoped_tasks() as tasks:
        leader = Replica(store := {}, tasks, latency)
        await asyncio.sleep(10)
        standby = Replica(store, tasks)
        await asyncio.sleep(600)
        assert ([end for _, end in leader.terms], standby.terms) == ([None], [])


@virtual_time
async def test_a_leader_that_is_cut_off_stops_well_before_another_begins():
    async with scoped_tasks() as tasks:
        leader = Replica(store := {}, tasks)
        await asyncio.sleep(1)
        standby = Replica(store, tasks)
        await asyncio.sleep(100)
        leader.latency = 3600
        await asyncio.sleep(30)
        [(_, stopped)], [(began, _)] = leader.terms, standby.terms
        assert stopped <= 101 + 10
        assert stopped + 5 <= began <= 101 + 17


@virtual_time
async def test_one_lost_request_does_not_cost_the_lease():
    async with scoped_tasks() as tasks:
        leader = Replica({}, tasks)
        await asyncio.sleep(11)
        leader.latency = 3600
        await asyncio.sleep(2)
        leader.latency = 0.01
        await asyncio.sleep(60)
        assert [end for _, end in leader.terms] == [None]


@pytest.mark.parametrize(("is_released", "soonest", "latest"), [(True, 0, 1.1), (False, 13, 17)])
@virtual_time
async def test_only_a_release_hands_over_early_not_even_a_deleted_lease(is_released, soonest, latest):
    async with scoped_tasks() as tasks:
        leader = Replica(store := {}, tasks)
        await asyncio.sleep(1)
        standby = Replica(store, tasks)
        await asyncio.sleep(99)
        leader.task.cancel()
        await leader.elector.release() if is_released else store.clear()
        await asyncio.sleep(30)
        assert soonest <= standby.terms[0][0] - 100 <= latest
