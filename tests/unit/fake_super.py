"""A running roster over informers whose lists and events the test supplies."""

import asyncio
import base64
import contextlib
import json
from types import SimpleNamespace

from syncer.kube.informer import Informer
from syncer.kube.listing import key_of
from syncer.settings import parse
from syncer.supercluster.platforms import PLATFORMS
from syncer.supercluster.roster import Roster

HOME = "class-syncer"


def named(key, labels=None, **fields):
    namespace, _, name = key.rpartition("/")
    metadata = {"name": name, "namespace": namespace, "uid": f"{key} {sorted(fields)}", "labels": labels}
    return {"metadata": metadata, **fields}


def secret(key, labels, data_key, text="kubeconfig"):
    return named(key, labels, data={data_key: base64.b64encode(text.encode()).decode()})


def settings_of(**settings):
    return parse(json.dumps(settings).encode(), "", ["StorageClass"], PLATFORMS)


class FakeSuper:
    """Stands in for Watches. `lists` has each collection's objects, or the error that its list gets."""

    def __init__(self, lists):
        self.lists, self.informers, self.clock = lists, {}, 0.0
        self.client = SimpleNamespace(now=lambda: self.clock + asyncio.get_running_loop().time())

    def start(self, collection, project, on_change, on_status, optional=False):
        informer = self.informers[collection.name] = Informer(None, collection, project, on_change, on_status)
        asyncio.get_running_loop().call_soon(
            self._answer, collection.name, self.lists.get(collection.name, [])
        )
        return informer

    def stop(self, informer):
        pass

    def _answer(self, name, answer):
        informer = self.informers[name]
        if isinstance(answer, Exception):
            informer._fail(answer)
            return
        fresh = {key_of(obj): informer._project(obj) for obj in answer}
        for key in [*informer.items, *fresh]:
            informer._store(key, fresh.get(key))
        informer.was_listed, informer._list_error = True, None
        informer._on_status()

    async def answer(self, name, answer):
        self.lists[name] = answer
        self._answer(name, answer)
        await asyncio.sleep(0.1)

    @contextlib.asynccontextmanager
    async def roster(self, **settings):
        roster = Roster(self, settings_of(**settings), HOME)
        task = asyncio.create_task(roster.controller.run())
        await roster.settled.wait()
        yield roster
        task.cancel()
