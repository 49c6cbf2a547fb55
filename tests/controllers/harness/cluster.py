"""A simulated apiserver on the loop's network, and a proxy to put in front of it."""

import itertools
import subprocess
import time
from datetime import UTC, datetime, timedelta

import aiohttp
import orjson
import yaml
from aiohttp import web
from yarl import URL

from syncer import pki
from syncer.sandbox.planes import ControlPlane
from tests.cluster.stalls import STATEFUL_SETS
from tests.simulated import api
from tests.simulated.kinds import Refusal
from tests.simulated.tenant import Tenant
from tests.support.cluster import Cluster
from tests.support.objects import CLAIMS, CLASSES, CONFIG_MAPS, NAMESPACE
from tests.support.proxy import Proxy

ports = itertools.count(20_000)


class _Plane(ControlPlane):
    """An address and credentials. A user's token is its name."""

    def __init__(self, name):
        self.name, self.port, self.admin = name, next(ports), "admin"
        self.server = f"https://127.0.0.1:{self.port}"
        self.ca = pki.issue(f"{name}-ca", datetime.now(UTC), timedelta(days=3650))


def _listen(loop, handle, port):
    server = web.Server(handle, handler_cancellation=True, access_log=None, loop=loop)
    return loop.listen(server, port)


class MemoryCluster(Cluster):
    def __init__(self, loop, name):
        self.name, self.plane = name, _Plane(name)
        self._loop, self._tenant = loop, Tenant(name)
        self._made, self._audit, self._rules = [], [], {"admin": [(["*"], ["*"], ["*"])]}
        self.namespace(NAMESPACE)
        self.come_up()

    def come_up(self):
        self._listener = _listen(self._loop, self._handle, self.plane.port)

    def go_down(self):
        """The daemon's connections break, and new ones are refused. The test can still read and write."""
        self._listener.close()
        self._listener.break_all()

    def close(self):
        self.go_down()
        self._loop.run_until_complete(self._tenant.close())

    def call(self, method, path, body=None, warnings=None):
        url, body = URL(path), orjson.loads(orjson.dumps(body or {}))
        try:
            call = api.call_for(self._tenant, url.path)
            call.manager, call.warnings = "test", [] if warnings is None else warnings
            answer = self._loop.run_until_complete(api.answer(self._tenant, call, method, url.query, body))
        except Refusal as refusal:
            answer = refusal.code, refusal.status
        return answer[0], orjson.loads(orjson.dumps(answer[1]))

    def kubectl(self, *words, stdin=None):
        """Only as `helpers.apply` calls it for a new object, and as Events do to print a saved manifest."""
        if "configmap" in words:
            saved = self.must("GET", f"{CONFIG_MAPS}/{words[words.index('configmap') + 1]}")
            return subprocess.CompletedProcess(words, 0, saved["data"]["manifest.yaml"], "")
        assert {*words} - {"--dry-run=server"} == {"apply", "-f", "-"}, words
        obj, warnings = yaml.safe_load(stdin), []
        path = {"StorageClass": CLASSES, "PersistentVolumeClaim": CLAIMS, "StatefulSet": STATEFUL_SETS}[
            obj["kind"]
        ]
        status, answer = self.call(
            "POST", path + "?dryRun=All" * ("--dry-run=server" in words), obj, warnings
        )
        assert status != 409, answer
        said = [f"Warning: {warning}\n" for warning in warnings]
        if status != 201:
            said.append(f"Error from server ({answer['reason']}): {answer['message']}\n")
        return subprocess.CompletedProcess(words, int(status != 201), "", "".join(said))

    def preload(self, path, body, names):
        """Store `body` under each name at once, with its status and without admission."""
        self._tenant.preload(api.call_for(self._tenant, path), body, names)

    def grant(self, user, rules):
        self._rules[user] = rules
        return self.plane.config_for(user)

    def requests(self):
        return self._audit

    def history(self, path, since):
        """Every change after a resource version, as (type, object)."""
        resource = api.call_for(self._tenant, path).resource
        with self._tenant.store.changes_since(resource, int(since)) as queue:
            changes = [queue.get_nowait() for _ in range(queue.qsize())]
        return [
            ("MODIFIED" if old and new else "ADDED" if new else "DELETED", new or old)
            for _, old, new in changes
        ]

    async def _handle(self, request):
        if about_itself := api.discovery(self._tenant, request.path):
            return api.reply(200, about_itself)
        user = request.headers["Authorization"].removeprefix("Bearer ")
        if request.path.endswith("/selfsubjectaccessreviews"):
            asked = orjson.loads(await request.content.read())["spec"]["resourceAttributes"]
            allowed = self._may(user, asked.get("group", ""), asked["resource"], asked["verb"])
            return api.reply(201, {"status": {"allowed": allowed}})
        try:
            call = api.call_for(self._tenant, request.path)
        except Refusal as refusal:
            return api.reply(refusal.code, refusal.status)
        verb = api.VERBS.get(request.method) or (
            "get" if call.name else "watch" if "watch" in request.query else "list"
        )
        try:
            self._authorize(user, verb, call)
            response = await api.serve(self._tenant, call, request)
        except Refusal as refusal:
            response = api.reply(refusal.code, refusal.status)
        except ConnectionError:  # the client left
            return web.Response()
        self._audit.append(
            {
                "verb": verb,
                "requestURI": request.path_qs,
                "objectRef": {"resource": call.kind.plural, "namespace": call.namespace, "name": call.name},
                "responseStatus": {"code": response.status},
                "time": time.time(),
            }
        )
        return response

    def _may(self, user, *asked):
        rules = self._rules.get(user, ())
        return any(
            all({each, "*"} & {*part} for each, part in zip(asked, rule, strict=True)) for rule in rules
        )

    def _authorize(self, user, verb, call):
        if user not in self._rules:
            raise Refusal(401, "Unauthorized", "Unauthorized")
        group, plural = call.kind.group, call.kind.plural
        if not self._may(user, group, plural + call.subresource, verb):
            what = f'cannot {verb} resource "{plural}" in API group "{group}"'
            raise Refusal(403, "Forbidden", f'{plural} is forbidden: User "{user}" {what}')


class MemoryProxy(Proxy):
    def __init__(self, loop, cluster):
        super().__init__(cluster)
        self._loop = loop

    def __enter__(self):
        self.server = f"https://127.0.0.1:{(port := next(ports))}"
        self._sockets = _listen(self._loop, self._handle, port)
        self._sessions = [self._in_loop(lambda: self._session_with(self.cluster.plane))]
        return self

    def __exit__(self, *_):
        self._sockets.close()
        self._sockets.break_all()
        for session in self._sessions:
            self._loop.run_until_complete(session.close())

    def _in_loop(self, action):
        async def act():
            return action()

        return self._loop.run_until_complete(act())

    def _session_with(self, plane):
        return aiohttp.ClientSession(
            plane.server,
            connector=aiohttp.TCPConnector(limit=0),
            headers={"Authorization": f"Bearer {plane.admin}"},
            timeout=aiohttp.ClientTimeout(),
        )
