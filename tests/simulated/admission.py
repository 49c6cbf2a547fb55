"""Calling a simulated tenant's validating webhooks."""

import base64
import functools
import ssl
import uuid

import aiohttp
import orjson

from tests.simulated.kinds import BUILT_IN, Refusal, typed
from tests.simulated.network import network

_IDLE_SECONDS = 90  # as Go's transport


@functools.cache
def _trusting(bundle):
    context = ssl.create_default_context(cadata=base64.b64decode(bundle).decode())
    context.set_ecdh_curve("X25519")  # as Go; the caller's choice decides what a handshake costs the webhook
    return context


def review(operation, resource, new, old, dry_run, options=()):
    [of_kind] = [kind for kind in BUILT_IN if kind.plural == resource]
    group, _, version = of_kind.api_version.rpartition("/")
    metadata = (new or old)["metadata"]
    kind = {"group": group, "version": version, "kind": of_kind.name}
    target = {"group": group, "version": version, "resource": resource}
    request = {
        "uid": str(uuid.uuid4()),
        "kind": kind,
        "resource": target,
        "requestKind": kind,
        "requestResource": target,
        **{key: metadata[key] for key in ("name", "namespace") if key in metadata},
        "operation": operation,
        "userInfo": {"username": "admin", "groups": ["system:masters", "system:authenticated"]},
        "object": new and typed(of_kind, new),
        "oldObject": old and typed(of_kind, old),
        "dryRun": dry_run,
        "options": {"kind": f"{operation.title()}Options", "apiVersion": "meta.k8s.io/v1", **dict(options)},
    }
    return {"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1", "request": request}


def matches(hook, operation, resource):
    """By rules alone: a webhook with selectors or conditions is called more often here, never less."""
    return any(
        {operation, "*"} & {*rule["operations"]} and {resource, "*"} & {*rule["resources"]}
        for rule in hook["rules"]
    )


class _Connector(aiohttp.TCPConnector):
    async def connect(self, *arguments, **options):
        connection = await super().connect(*arguments, **options)
        await network.connect(connection.protocol)
        return connection


class Caller:
    """Each tenant has connections of its own to a webhook, as each real apiserver has."""

    def __init__(self):
        connector = _Connector(limit=0, keepalive_timeout=_IDLE_SECONDS)
        self.session = aiohttp.ClientSession(
            connector=connector, headers={"Content-Type": "application/json"}
        )

    async def ask(self, hook, question):
        """The webhook's warnings. Raises its refusal."""
        try:
            answer = await self.post(hook, question)
        except (aiohttp.ClientError, OSError, ValueError, KeyError) as error:
            if hook["failurePolicy"] == "Ignore":
                return []
            message = f'Internal error occurred: failed calling webhook "{hook["name"]}": {error!r}'
            raise Refusal(500, "InternalError", message) from None
        if not answer["allowed"]:
            status = answer.get("status", {})
            message = f'admission webhook "{hook["name"]}" denied the request: {status.get("message")}'
            raise Refusal(max(status.get("code", 0), 400), status.get("reason", ""), message)
        return answer.get("warnings", [])

    async def post(self, hook, question):
        await network.travel()
        async with self.session.post(
            hook["clientConfig"]["url"],
            params={"timeout": f"{hook['timeoutSeconds']}s"},
            data=orjson.dumps(question),
            ssl=_trusting(hook["clientConfig"]["caBundle"]),
            timeout=aiohttp.ClientTimeout(total=hook["timeoutSeconds"]),
            raise_for_status=True,
        ) as response:
            answer = orjson.loads(await response.read())["response"]
        await network.travel()
        if answer["uid"] != question["request"]["uid"]:
            raise ValueError("the answer is to another request")
        return answer
