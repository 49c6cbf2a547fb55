"""Every state that a tenant's classes pass through, from a watch of the test's own."""

import contextlib
import http.client
import json
import socket
import threading

from tests.support.objects import CLASSES


class History:
    """A context manager, for a tenant that starts with no classes."""

    def __init__(self, tenant):
        self.states = [{}]
        self._tenant = tenant

    def __enter__(self):
        version = self._tenant.must("GET", CLASSES)["metadata"]["resourceVersion"]
        self._connection = self._tenant.plane.connect(timeout=None)
        self._connection.request("GET", f"{CLASSES}?watch=true&resourceVersion={version}")
        self._reader = threading.Thread(target=self._read, args=[self._connection.getresponse()])
        self._reader.start()
        return self

    def __exit__(self, *_):
        socket.socket.shutdown(self._connection.sock, socket.SHUT_RDWR)
        self._reader.join()
        self._connection.close()

    def _read(self, lines):
        with contextlib.suppress(OSError, http.client.HTTPException):
            for event in map(json.loads, lines):
                name = event["object"]["metadata"]["name"]
                state = {**self.states[-1], name: event["object"]}
                if event["type"] == "DELETED":
                    del state[name]
                self.states.append(state)
