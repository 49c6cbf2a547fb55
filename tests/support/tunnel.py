"""An HTTP proxy that tunnels every CONNECT to one loopback port, whatever host was asked for."""

import contextlib
import http.server
import select
import socket
import ssl
import threading

from syncer import pki


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.passwords.append(self.headers["Proxy-Authorization"])
        if self.server.target is None:
            self.send_error(407)
            return
        with socket.create_connection(("127.0.0.1", self.server.target)) as far, contextlib.suppress(OSError):
            self.send_response(200)
            self.end_headers()
            peer = {self.connection: far, far: self.connection}
            while data := (ready := select.select(list(peer), [], [])[0][0]).recv(2**16):
                peer[ready].sendall(data)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def tunnel(target, pair=None):
    """Without a target it refuses. With a pair it speaks https. `passwords` gets each Proxy-Authorization."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.target, server.passwords = target, []
        if pair:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            pki.load_into(context, pair)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield server
        finally:
            server.shutdown()
