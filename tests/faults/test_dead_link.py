import asyncio

import pytest
import yaml

from syncer.kube.auth import kubeconfig
from syncer.kube.client import Client
from syncer.kube.errors import RequestTimeout, Unreachable
from tests.support.objects import CLASSES, storage_class


async def test_a_watch_that_is_found_dead_ends_the_longer_ones_beside_it(tenant):
    version = tenant.create(CLASSES, storage_class("before"))["metadata"]["resourceVersion"]
    tenant.create(CLASSES, storage_class("after"))
    query, heard = {"watch": "true", "resourceVersion": version}, asyncio.Queue()
    async with Client(kubeconfig.parse(yaml.safe_dump(tenant.config()).encode()), "tenant") as client:
        longer = asyncio.create_task(client.watch(CLASSES, query, 3600, heard.put_nowait))
        await heard.get()
        with pytest.raises(RequestTimeout):
            await client.watch(CLASSES, query, 0.2, heard.put_nowait)
        with pytest.raises(Unreachable):
            await asyncio.wait_for(longer, 45)
        assert await client.get(CLASSES, "after")
