"""One simulated tenant's verbs."""

import asyncio
import functools
import uuid
from dataclasses import dataclass, field

from tests.simulated import admission, kinds
from tests.simulated.kinds import Refusal
from tests.simulated.store import Store
from tests.support.objects import DEFAULT

_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"


@dataclass
class Call:
    kind: kinds.Kind
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    manager: str = "kube-apiserver"
    dry_run: bool = False
    is_apply: bool = False
    options: dict = field(default_factory=dict)
    warnings: list = field(default_factory=list)

    @property
    def resource(self):
        return self.kind.resource

    @property
    def key(self):
        return self.namespace, self.name

    def refusal(self, code, reason, problem):
        message = f'{self.resource} "{self.name}" {problem}'
        return Refusal(code, reason, message, kinds.about(self.kind, self.name))


class Tenant:
    def __init__(self, name):
        self.name = name
        self.store = Store()
        self.writes = []
        self.awake = asyncio.Event()
        self.awake.set()
        self.preload(Call(self.kind("v1", "namespaces")), {"metadata": {}}, ["default", "kube-system"])

    def served(self):
        yield from kinds.BUILT_IN
        for definition in self.store.objects["customresourcedefinitions"].values():
            yield from kinds.defined_by(definition)

    def kind(self, api_version, plural):
        return next((k for k in self.served() if (k.api_version, k.plural) == (api_version, plural)), None)

    @functools.cached_property
    def _caller(self):
        return admission.Caller()

    async def close(self):
        if "_caller" in vars(self):
            await self._caller.session.close()

    def preload(self, call, body, names):
        """Store a copy of `body` under each name, without admission."""
        model = self._new(call, body)
        for name in names:
            metadata = {**model["metadata"], "name": name, "uid": str(uuid.uuid4())}
            self.store.write(call.resource, (call.namespace, name), {**model, "metadata": metadata})

    def get(self, call):
        if found := self.store.objects[call.resource].get(call.key):
            return found
        raise call.refusal(404, "NotFound", "not found")

    async def create(self, call, body):
        metadata = body["metadata"]
        call.name = metadata.get("name") or metadata["generateName"] + uuid.uuid4().hex[:5]
        if call.kind.has_status:
            body = {**body, "status": None}
        item = self._new(call, body)
        if call.resource == "persistentvolumeclaims":
            item = self._as_admitted(item)
        await self._admit(call, "CREATE", item, None)
        if call.key in self.store.objects[call.resource]:
            raise call.refusal(409, "AlreadyExists", "already exists")
        self._commit(call, item)
        return item

    async def update(self, call, body):
        old = self._current(call, body["metadata"])
        if call.kind.has_status:
            rest, status = (old, body) if call.subresource else (body, old)
            body = {**rest, "status": status.get("status")}
        item = kinds.with_defaults(call.resource, body)
        item["metadata"] |= {
            key: value for key, value in old["metadata"].items() if key in (*kinds.SERVER_OWNED, "namespace")
        }
        for key in kinds.IMMUTABLE.get(call.resource, ()):
            if item.get(key) != old.get(key):
                raise Refusal(422, "Invalid", f'"{call.name}" is invalid: {key}: field is immutable')
        await self._admit(call, "UPDATE", item, old)
        self._current(call, old["metadata"])
        if item != old:
            item["metadata"]["managedFields"] = kinds.managed_fields(call.kind, old, item, call.manager)
            released = "deletionTimestamp" in item["metadata"] and "finalizers" not in item["metadata"]
            self._commit(call, None if released else item)
        return item

    async def patch(self, call, body):
        return await self.update(call, kinds.merged(self.get(call), body))

    async def apply(self, call, body):
        """Server-side apply, as far as it creates what is missing."""
        return await (self.patch if call.key in self.store.objects[call.resource] else self.create)(
            call, body
        )

    async def delete(self, call, options):
        old = self._current(call, options.get("preconditions", {}))
        await self._admit(call, "DELETE", None, old)
        self._current(call, old["metadata"])
        if "finalizers" not in old["metadata"]:
            self._commit(call, None)
        elif "deletionTimestamp" not in old["metadata"]:
            old = kinds.merged(old, {"metadata": {"deletionTimestamp": kinds.now()}})
            self._commit(call, old)
        return old

    def _as_admitted(self, claim):
        """What the built-in admission plugins add to a new claim: a finalizer, and the default class."""
        metadata = claim["metadata"]
        added = {
            "metadata": {"finalizers": [*metadata.get("finalizers", ()), "kubernetes.io/pvc-protection"]}
        }
        defaults = [
            (item["metadata"]["creationTimestamp"], name)
            for (_, name), item in sorted(self.store.objects["storageclasses"].items())
            if DEFAULT.items() <= item["metadata"].get("annotations", {}).items()
        ]
        names_a_class = "storageClassName" in claim["spec"] or _BETA_CLASS in metadata.get("annotations", {})
        if defaults and not names_a_class:
            added["spec"] = {"storageClassName": max(defaults, key=lambda each: each[0])[1]}
        return kinds.merged(claim, added)

    def _new(self, call, body):
        item = kinds.with_defaults(call.resource, body)
        item["metadata"] |= {
            "name": call.name,
            **({"namespace": call.namespace} if call.namespace else {}),
            "uid": str(uuid.uuid4()),
            "creationTimestamp": kinds.now(),
            "managedFields": kinds.managed_fields(call.kind, {"metadata": {}}, item, call.manager),
        }
        return item

    def _current(self, call, expected):
        found = self.get(call)
        for key in ("uid", "resourceVersion"):
            if expected.get(key) and expected[key] != found["metadata"][key]:
                raise call.refusal(409, "Conflict", f"has another {key}")
        return found

    def _commit(self, call, item):
        if not call.dry_run:
            self.store.write(call.resource, call.key, item)

    async def _admit(self, call, operation, new, old):
        for configuration in list(self.store.objects["validatingwebhookconfigurations"].values()):
            for hook in configuration["webhooks"]:
                if admission.matches(hook, operation, call.resource):
                    question = admission.review(
                        operation, call.resource, new, old, call.dry_run, call.options
                    )
                    call.warnings += await self._caller.ask(hook, question)
