"""SIGTERM in the middle of a write."""

import asyncio
import os
import signal

from tests.faults.injections import class_create
from tests.support.objects import CLASSES, published


def test_a_copy_that_is_being_written_gets_its_event(sup, tenant, behind_proxy, start):
    async def stop_before_the_reply(exchange):
        reply = await exchange.forward()
        os.kill(daemon.pid, signal.SIGTERM)
        while not daemon.logs(event="stopping"):
            await asyncio.sleep(0.01)
        return reply

    proxy = behind_proxy(tenant)
    sup.register(proxy.config(), "red")
    daemon = start().wait_for("synced")
    proxy.inject(stop_before_the_reply, class_create)
    sup.create(CLASSES, published("standard"))
    assert daemon.process.popen.wait(45) == 0
    assert len(tenant.events("Published", "standard")) == 1
