import asyncio
from types import SimpleNamespace

from syncer.kube.responses import Reader


def answer(*chunks):
    rest = iter([*chunks, b""])

    async def readany():
        return next(rest)

    return SimpleNamespace(content=SimpleNamespace(readany=readany))


async def test_tenants_that_send_a_burst_of_events_take_turns():
    handled = []
    bursts = (answer(b'{"from": "%s"}\n' % name * 3) for name in (b"red", b"blue"))
    await asyncio.gather(*(Reader(is_tenant=True).events(each, handled.append) for each in bursts))
    assert [event["from"] for event in handled] == ["red", "blue"] * 3
