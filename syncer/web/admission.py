"""The admission endpoint: AdmissionReview v1, at a path of its own for each tenant."""

import asyncio
import weakref
from collections.abc import Mapping

import orjson
from aiohttp import web
from aiohttp.http import HttpProcessingError

from syncer import jsontext, telemetry
from syncer.kube.client import Json
from syncer.kube.errors import OverLimit, Unreachable, parsing
from syncer.kube.responses import Reader
from syncer.rules import admission, objects
from syncer.rules.admission import CLAIM, Answer, Review
from syncer.rules.claims.claim import STATEFUL_SET
from syncer.rules.kinds import STORAGE_CLASS
from syncer.runtime.ratelimit import TokenBucket
from syncer.tenant.worker import Worker

MAX_REQUEST = 8 * 2**20
_TOO_LARGE = "an admission request may be at most 8 MiB"
# Lower than for a stored object: anyone in a tenant can send a request that no apiserver has validated.
_MAX_KEYS = jsontext.MAX_KEYS // 2
_READ_WITHIN = 2.0  # the apiserver has given up by then
_BYTES_PER_TOKEN = 32 * 1024
_KINDS = (STORAGE_CLASS.name, CLAIM, STATEFUL_SET)


class _Refused(Exception):
    def __init__(self, status: int, text: str) -> None:
        self.status, self.text = status, text


class AdmissionEndpoint:
    def __init__(self, workers: Mapping[str, Worker]) -> None:
        self._workers = workers
        self._reader = Reader(is_tenant=True)  # for tenants that are not connected
        self._allowances: weakref.WeakKeyDictionary[Worker, TokenBucket] = weakref.WeakKeyDictionary()

    async def handle(self, request: web.BaseRequest) -> web.Response:
        try:
            worker = self._workers.get(request.path.rpartition("/")[2])
            if worker is None:
                raise _Refused(404, "not found")
            if request.method != "POST":
                raise _Refused(405, "send a POST")
            reader = worker.session.tenant.client.reader if worker.session else self._reader
            review = await _parse(reader, await self._read(request, worker))
        except _Refused as error:
            telemetry.ADMISSIONS.labels("", "throttled" if error.status == 429 else "invalid").inc()
            return web.Response(status=error.status, text=error.text + "\n")
        if _is_probe(review):
            response = respond(review.uid, Answer(admission.PROBE_ANSWER))
            response.force_close()  # every tenant is probed at startup, and the connections would stay idle
            return response
        return respond(review.uid, await _answer(worker, review))

    async def _read(self, request: web.BaseRequest, worker: Worker) -> bytearray:
        if (request.content_length or 0) > MAX_REQUEST:
            raise _Refused(413, _TOO_LARGE)
        if (allowance := self._allowances.get(worker)) is None:
            allowance = self._allowances[worker] = TokenBucket(burst=600, per_second=200)
        body, cost = bytearray(), 1.0
        try:
            async with asyncio.timeout(_READ_WITHIN):
                while allowance.try_take(cost):
                    if not (chunk := await request.content.readany()):
                        return body
                    body += chunk
                    cost = len(chunk) / _BYTES_PER_TOKEN
                    if len(body) > MAX_REQUEST:
                        raise _Refused(413, _TOO_LARGE)
        except (OSError, HttpProcessingError, web.RequestPayloadError):
            raise _Refused(408, "the body did not arrive") from None
        raise _Refused(429, "this tenant is over the limit of 200 requests or 6 MiB a second")


async def _parse(reader: Reader, body: bytearray) -> Review:
    try:
        document = await reader.parse(body, _MAX_KEYS)
        with parsing():
            return Review.of(document["request"])
    except OverLimit as error:
        raise _Refused(413, str(error)) from None
    except Unreachable:
        raise _Refused(400, "the body is not an AdmissionReview of admission.k8s.io/v1") from None


def _is_probe(review: Review) -> bool:
    is_class = review.kind == STORAGE_CLASS.name
    return review.is_dry_run and is_class and objects.dig(review.new, "metadata.name") == admission.PROBE_NAME


async def _answer(worker: Worker, review: Review) -> Answer:
    handler = worker.session.admission if worker.session else None
    answer = await handler.review(review) if handler else Answer()
    if not review.is_dry_run:
        decision = "denied" if answer.refusal else "warned" if answer.warnings else "allowed"
        telemetry.ADMISSIONS.labels(review.kind if review.kind in _KINDS else "", decision).inc()
    return answer


def respond(uid: str, answer: Answer) -> web.Response:
    response: Json = {"uid": uid, "allowed": answer.refusal is None}
    if answer.refusal:
        response["status"] = {"code": 403, "reason": "Forbidden", "message": answer.refusal}
    if answer.warnings:
        response["warnings"] = answer.warnings
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    return web.Response(body=orjson.dumps(review), content_type="application/json")
