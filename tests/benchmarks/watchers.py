"""Sees classes arrive in real tenants. It has a process of its own, so that no writer holds its GIL."""

import http.client
import multiprocessing
import ssl
import threading
import time

import orjson

from syncer import pki
from tests.support.objects import CLASSES


class Watchers:
    def __init__(self, tenants):
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        places = {t.name: (t.plane.port, t.plane.ca.cert, t.plane.admin) for t in tenants}
        self._process = context.Process(target=_serve, args=(theirs, places), daemon=True)
        self._process.start()
        theirs.close()
        self._pipe.recv()

    def close(self):
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def last_arrival(self, names, tenants):
        """When the last of these classes reached the last of these tenants, on the monotonic clock."""
        self._pipe.send([(tenant.name, name) for name in names for tenant in tenants])
        moment = self._pipe.recv()
        assert moment, f"{names} did not reach every tenant"
        return moment


def _serve(pipe, places):
    arrived, news = {}, threading.Condition()

    def record(tenant, lines):
        for line in lines:
            moment, event = time.monotonic(), orjson.loads(line)
            if event["type"] == "ADDED":
                with news:
                    arrived[tenant, event["object"]["metadata"]["name"]] = moment
                    news.notify()

    def last_of(keys):
        with news:
            complete = news.wait_for(lambda: all(key in arrived for key in reversed(keys)), 120)
        return complete and max(arrived[key] for key in keys)

    for tenant, place in places.items():
        threading.Thread(target=record, args=(tenant, _watch(*place)), daemon=True).start()
    pipe.send("watching")
    while True:
        pipe.send(last_of(pipe.recv()))


def _watch(port, authority, identity):
    context = ssl.create_default_context(cadata=authority.decode())
    pki.load_into(context, identity)
    connection = http.client.HTTPSConnection("127.0.0.1", port, context=context)
    connection.request("GET", CLASSES)
    version = orjson.loads(connection.getresponse().read())["metadata"]["resourceVersion"]
    connection.request("GET", f"{CLASSES}?watch=true&resourceVersion={version}&timeoutSeconds=7200")
    return connection.getresponse()
