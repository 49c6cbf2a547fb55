"""A real apiserver as a test sees it."""

import json

import yaml

from syncer.sandbox import binaries
from tests.support.objects import (
    CLASSES,
    CONFIG_MAPS,
    CRDS,
    DEFAULT,
    NAMESPACE,
    NAMESPACES,
    RBAC,
    SECRETS,
    WEBHOOKS,
)
from tests.support.waiting import eventually

AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "None", "users": ["system:apiserver"]}, {"level": "Metadata"}],
}
WRITE_VERBS = {"create", "update", "patch", "delete", "deletecollection"}


def start_clusters(planes, *names, version=binaries.KUBERNETES, flags=()):
    policy = planes.folder / "audit.yaml"
    policy.write_text(yaml.safe_dump(AUDIT_POLICY))
    audit = [f"--audit-policy-file={policy}", f"--audit-log-path={planes.folder}/{{name}}/audit.log"]
    return [Cluster(plane) for plane in planes.start(*names, version=version, flags=[*audit, *flags])]


class Cluster:
    def __init__(self, plane):
        self.plane, self.name, self.kubectl = plane, plane.name, plane.kubectl
        self._connection = plane.connect()
        self._made = []
        self._audit_offset = 0
        self._audit = []

    def close(self):
        self._connection.close()

    def call(self, method, path, body=None):
        """The status and the parsed body."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        request = (method, path, body and json.dumps(body), {"Content-Type": kind, "User-Agent": "test"})
        try:
            self._connection.request(*request)
            response = self._connection.getresponse()
        except OSError:  # the server closed the idle connection, or was restarted
            self._connection.close()
            self._connection.request(*request)
            response = self._connection.getresponse()
        text = response.read()
        return response.status, json.loads(text) if text.startswith(b"{") else text

    def must(self, method, path, body=None):
        status, answer = self.call(method, path, body)
        assert status < 300, (method, path, answer)
        return answer

    def create(self, path, body):
        """Create an object that `reset` deletes."""
        made = self.must("POST", path, body)
        self._made.append(f"{path.partition('?')[0]}/{made['metadata']['name']}")
        return made

    def adopt(self, path, name):
        """Have `reset` delete an object that something else creates."""
        self._made.append(f"{path}/{name}")

    def get(self, path, name):
        status, answer = self.call("GET", f"{path}/{name}")
        assert status in (200, 404), answer
        return answer if status == 200 else None

    def items(self, path):
        return self.must("GET", path)["items"]

    def patch(self, path, name, body):
        return self.must("PATCH", f"{path}/{name}", body)

    def write_back(self, path, name, change):
        """Read an object and PUT `change(object)`, again if a controller wrote it in between. As `call`."""

        def attempt():
            status, answer = self.call("PUT", f"{path}/{name}", change(self.must("GET", f"{path}/{name}")))
            assert status != 409, answer
            return status, answer

        return eventually(attempt)

    def delete(self, path, name):
        return self.must("DELETE", f"{path}/{name}")

    def namespace(self, name, labels=None):
        """Namespaces stay between tests: no controller is there to finish their deletion."""
        body = {"metadata": {"name": name, "labels": labels or {}}}
        self.must(
            *(("PUT", f"{NAMESPACES}/{name}") if self.get(NAMESPACES, name) else ("POST", NAMESPACES)), body
        )
        return name

    def install(self, definition):
        """Create a CRD. It may be served before the apiserver has written its status, so wait for both."""

        def is_established():
            conditions = self.get(CRDS, definition["metadata"]["name"])["status"].get("conditions") or ()
            return any((each["type"], each["status"]) == ("Established", "True") for each in conditions)

        spec = self.create(CRDS, definition)["spec"]
        path = f"/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}"
        eventually(lambda: is_established() and self.call("GET", path)[0] == 200)

    def grant(self, user, rules):
        """Bind cluster-wide rules, each (groups, resources, verbs), and return the user's kubeconfig."""
        rules = [dict(zip(("apiGroups", "resources", "verbs"), rule, strict=True)) for rule in rules]
        if self.get(f"{RBAC}/clusterroles", user):
            self.patch(f"{RBAC}/clusterroles", user, {"rules": rules})
        else:
            self.create(f"{RBAC}/clusterroles", {"metadata": {"name": user}, "rules": rules})
            binding = {
                "metadata": {"name": user},
                "roleRef": {"kind": "ClusterRole", "name": user},
                "subjects": [{"kind": "User", "name": user}],
            }
            self.create(f"{RBAC}/clusterrolebindings", binding)
        return self.plane.config_for(self.plane.issue(user))

    def config(self, server=None):
        """The administrator's kubeconfig, optionally through another address."""
        return self.plane.config_for(self.plane.admin, server)

    def register(self, tenant, name=None, labels=None):
        """Register a Cluster, a kubeconfig or its text with the `secret` source. Returns the tenant's id."""
        name = name or tenant.name
        config = tenant.config() if isinstance(tenant, Cluster) else tenant
        secret = {
            "metadata": {"name": name, "labels": {"class-syncer/tenant": "true", **(labels or {})}},
            "stringData": {"kubeconfig": config if isinstance(config, str) else yaml.safe_dump(config)},
        }
        if self.get(SECRETS, name):
            self.patch(SECRETS, name, secret)
        else:
            self.create(SECRETS, secret)
        return f"{NAMESPACE}/{name}"

    def classes(self):
        return {item["metadata"]["name"]: item for item in self.items(CLASSES)}

    def defaults(self):
        return sorted(
            name
            for name, item in self.classes().items()
            if DEFAULT.items() <= item["metadata"].get("annotations", {}).items()
        )

    def events(self, reason=None, name=None):
        return [
            event
            for event in self.items("/api/v1/events?fieldSelector=source=class-syncer")
            if reason in (None, event["reason"]) and name in (None, event["involvedObject"]["name"])
        ]

    def event(self, reason, name=None, seconds=45):
        """Wait for such an Event and return it."""
        return eventually(lambda: self.events(reason, name), seconds)[0]

    def summary(self):
        return (self.get(CONFIG_MAPS, "class-syncer") or {}).get("data", {}).get("summary", "")

    def log(self):
        text = (self.get(CONFIG_MAPS, "class-syncer") or {}).get("data", {}).get("log", "")
        return [json.loads(line) for line in text.splitlines()]

    def saved(self):
        return self.items(f"{CONFIG_MAPS}?labelSelector=class-syncer/removed=true")

    def requests(self):
        """The daemon's requests since the last reset, from the apiserver's audit log."""
        with (self.plane.folder / "audit.log").open("rb") as audit:
            audit.seek(self._audit_offset)
            complete = audit.read().rpartition(b"\n")[0]
        self._audit_offset += len(complete)
        self._audit += [json.loads(line) for line in complete.split(b"\n") if b'"class-syncer/' in line]
        return [entry for entry in self._audit if entry.get("userAgent", "").startswith("class-syncer/")]

    def writes(self, resource=None):
        """The daemon's writes as (verb, resource, name, status), without dry runs and Lease renewals."""
        return [
            (entry["verb"], about["resource"], about.get("name"), entry["responseStatus"]["code"])
            for entry in self.requests()
            if entry["verb"] in WRITE_VERBS
            and "dryRun" not in entry["requestURI"]
            and (about := entry["objectRef"])["resource"] != "leases"
            and resource in (None, about["resource"])
        ]

    def purge(self, path):
        """Delete an object, whatever finalizers it has."""
        status, left = self.call("DELETE", path)
        if status == 200 and left["metadata"].get("finalizers") and not path.startswith(CRDS):
            self.call("PATCH", path, {"metadata": {"finalizers": None}})
        if path.startswith(CRDS):
            eventually(lambda: self.call("GET", path)[0] == 404)

    def reset(self):
        """Remove what a test and its daemons left."""
        self.call("DELETE", WEBHOOKS)
        while self._made:
            self.purge(self._made.pop())
        self.call("DELETE", CLASSES)
        for name in self.classes():
            self.purge(f"{CLASSES}/{name}")
        for path in (
            f"{CONFIG_MAPS}/class-syncer",
            f"{CONFIG_MAPS}?labelSelector=class-syncer/removed",
            SECRETS,
            f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases",
        ):
            self.call("DELETE", path)
        for namespace in {event["metadata"]["namespace"] for event in self.items("/api/v1/events")}:
            self.call("DELETE", f"{NAMESPACES}/{namespace}/events")
        self.requests()
        self._audit.clear()
