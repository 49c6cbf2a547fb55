"""A stand-in for a Service: each new connection goes to the next endpoint, and stays there."""

import contextlib
import itertools
import select
import socket
import socketserver
import threading


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError):
            address = self.server.next_endpoint()
            self.server.connected.append(address[1])
            try:
                with socket.create_connection(address) as upstream:
                    self._copy({self.request: upstream, upstream: self.request})
            finally:
                self.request.close()
                self.server.connected.remove(address[1])

    def _copy(self, peers):
        while not self.server.is_closed:
            for ready in select.select(list(peers), [], [], 0.2)[0]:
                if not (data := ready.recv(65536)):
                    return
                peers[ready].sendall(data)


class Service(socketserver.ThreadingTCPServer):
    """A context manager. `endpoints` are the daemons that it routes to."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.url = f"https://127.0.0.1:{self.server_address[1]}"
        self.endpoints, self.is_closed, self._turns = [], False, itertools.count()
        self.connected = []  # the endpoint's port, for each open connection

    def next_endpoint(self):
        if not (endpoints := self.endpoints):
            raise ConnectionRefusedError
        return "127.0.0.1", endpoints[next(self._turns) % len(endpoints)].webhook_port

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.is_closed = True
        self.shutdown()
        self.server_close()
