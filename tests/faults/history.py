"""Every state that a collection passes through, from a watch of the test's own."""

import contextlib
import http.client
import json
import math
import socket
import threading
import time
from typing import NamedTuple

from tests.support.objects import CLASSES
from tests.support.waiting import eventually


def version(obj):
    """These are etcd's revisions, so they order all the changes of one cluster."""
    return int(obj["metadata"]["resourceVersion"])


class Change(NamedTuple):
    seen: float  # by time.monotonic
    version: int
    state: dict
    deleted: dict | None = None


class History:
    """A context manager."""

    def __init__(self, cluster, path=CLASSES):
        self._cluster, self._path = cluster, path

    def __enter__(self):
        listed = self._cluster.must("GET", self._path)
        state = {item["metadata"]["name"]: item for item in listed["items"]}
        self.changes = [Change(-math.inf, version(listed), state)]
        self._connection = self._cluster.plane.connect(timeout=None)
        self._connection.request("GET", f"{self._path}?watch=true&resourceVersion={version(listed)}")
        self._reader = threading.Thread(target=self._read, args=[self._connection.getresponse()])
        self._reader.start()
        return self

    def __exit__(self, *_):
        socket.socket.shutdown(self._connection.sock, socket.SHUT_RDWR)
        self._reader.join()
        self._connection.close()

    @property
    def states(self):
        return [change.state for change in self.changes]

    def deletions(self):
        return [change for change in self.changes if change.deleted]

    def at_version(self, number):
        return [change.state for change in self.changes if change.version <= number][-1]

    def since(self, moment):
        """The state at that moment, and all later ones."""
        changes = list(self.changes)
        first = max(index for index, change in enumerate(changes) if change.seen <= moment)
        return changes[first:]

    def catch_up(self):
        """Wait until the watch has delivered what the cluster holds now."""
        listed = self._cluster.must("GET", self._path)
        live = {item["metadata"]["name"]: version(item) for item in listed["items"]}
        eventually(
            lambda: {name: version(item) for name, item in self.at_version(version(listed)).items()} == live
        )

    def _read(self, lines):
        with contextlib.suppress(OSError, http.client.HTTPException):
            for event in map(json.loads, lines):
                obj = event["object"]
                state = {**self.changes[-1].state, obj["metadata"]["name"]: obj}
                deleted = state.pop(obj["metadata"]["name"]) if event["type"] == "DELETED" else None
                self.changes.append(Change(time.monotonic(), version(obj), state, deleted))
