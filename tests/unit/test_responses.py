import asyncio
import time

import orjson
import pytest

from syncer.kube.responses import Reader
from tests.unit.virtual_time import virtual_time


@pytest.mark.parametrize(
    ("is_tenant", "size", "take_turns"), [(True, 300_000, True), (True, 1000, False), (False, 300_000, False)]
)
@virtual_time
async def test_only_a_tenants_large_objects_take_turns(is_tenant, size, take_turns):
    reader, document = Reader(is_tenant=is_tenant), {"padding": "x" * size}

    async def parsed_at():
        assert await reader.parse(bytearray(orjson.dumps(document))) == document
        return time.monotonic()

    times = await asyncio.gather(*(parsed_at() for _ in range(3)))
    assert len(set(times)) == (3 if take_turns else 1)
