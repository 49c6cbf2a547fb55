"""The offer by a live read of super, while the catalog's watch is behind."""

from types import SimpleNamespace

from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.policy import Traits, choose
from syncer.settings import Settings
from syncer.supercluster.catalog import Catalog
from tests.support.objects import published


async def test_it_knows_what_is_retired_and_what_cannot_be_copied():
    live = {
        "fast": published("fast"),
        "old": published("old", annotations={"class-syncer/retire-on": "2020-01-01"}),
        "leaky": published("leaky", parameters={"password": "hunter2"}),
    }
    for obj in live.values():
        obj["metadata"]["resourceVersion"] = "1"

    async def since(_):
        return live

    catalog = Catalog(STORAGE_CLASS, SimpleNamespace(client=None, start=lambda *_: None), Settings())
    catalog.live = SimpleNamespace(since=since)
    offer = await catalog.live_offer(choose(Settings(), Traits(), {}, {}), 0)
    assert ([*offer.published], [*offer.retired], [*offer.uncopyable]) == (["fast"], ["old"], ["leaky"])
