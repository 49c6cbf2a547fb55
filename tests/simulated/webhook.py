"""A webhook of a tenant's own, served from a thread of the test."""

import base64
import contextlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from syncer import pki
from tests.support.objects import WEBHOOKS

MUTATING = WEBHOOKS.replace("validating", "mutating")


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        self.server.seen.append(request)
        body = json.dumps({**review, "response": {"uid": request["uid"], **self.server.decide(request)}})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def refuse(message):
    return {"allowed": False, "status": {"code": 403, "message": message}}


def rewrite(path, value):
    patch = json.dumps([{"op": "add", "path": path, "value": value}])
    return {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(patch.encode()).decode()}


@contextlib.contextmanager
def class_webhook(cluster, decide, path=WEBHOOKS, **fields):
    """Registers `decide(request)` for writes of classes, and yields the list of requests that it got.

    The configuration, named `policy`, outlasts the server.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    pki.load_into(context, cluster.plane.issue("webhook", hosts=["127.0.0.1"]))
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.decide, server.seen = decide, []
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        rule = {
            "apiGroups": ["storage.k8s.io"],
            "apiVersions": ["v1"],
            "resources": ["storageclasses"],
            "operations": ["CREATE", "UPDATE", "DELETE"],
        }
        hook = {
            "name": "policy.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "rules": [rule],
            "clientConfig": {
                "url": f"https://127.0.0.1:{server.server_port}/review",
                "caBundle": base64.b64encode(cluster.plane.ca.cert).decode(),
            },
            **fields,
        }
        try:
            cluster.create(path, {"metadata": {"name": "policy"}, "webhooks": [hook]})
            yield server.seen
        finally:
            server.shutdown()
