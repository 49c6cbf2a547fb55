"""The endpoint that super's apiserver calls.

The webhook fails open, so every error here admits a claim, and tenants write the claims. That is why there
is no rate limit, why little is parsed, and why a claim that cannot be read is refused.
"""

import asyncio
import contextlib
import re
import time

import orjson
import structlog
from aiohttp import web
from aiohttp.http import HttpProcessingError

from syncer import telemetry
from syncer.enforcement.check import ClaimCheck, Review
from syncer.kube.client import Json
from syncer.kube.errors import Unreachable, parsing
from syncer.rules import claims_webhook, enforcement, objects
from syncer.rules.admission import CLAIM, PROBE_ANSWER, Answer
from syncer.rules.claims.claim import POD
from syncer.runtime import timings
from syncer.runtime.retry import report_defect
from syncer.web.admission import MAX_REQUEST, respond

_UID = re.compile(rb'"request":\{"uid":"([0-9a-f-]{36})"')  # near the start of what an apiserver sends
_NOT_A_REVIEW = "the body is not an AdmissionReview of admission.k8s.io/v1\n"
log = structlog.get_logger()


class ClaimsEndpoint:
    def __init__(self, check: ClaimCheck, namespace: str, shard: int) -> None:
        self._check, self._probe = check, (namespace, objects.name_of(claims_webhook.probe(shard)))
        self._last_call, self._is_stopping = 0.0, False

    async def handle(self, request: web.BaseRequest) -> web.Response:
        self._last_call = time.monotonic()
        response = await self._answer(request)
        if self._is_stopping:  # an open connection would keep super here, whatever the endpoints say
            response.force_close()
        return response

    async def until_no_longer_called(self, hurry: asyncio.Event) -> None:
        """A Service routes to a pod for a while after its SIGTERM, and a call that fails admits the claim."""
        self._last_call, self._is_stopping = time.monotonic(), True
        deadline = self._last_call + timings.SHUTDOWN_LONGEST
        while not hurry.is_set():
            if (left := min(self._last_call + timings.SHUTDOWN_QUIET, deadline) - time.monotonic()) < 0.01:
                return
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(hurry.wait(), left)

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        arrived = time.monotonic()
        try:
            body = await _read(request)
        except (OSError, HttpProcessingError, web.RequestPayloadError):
            self._check.note_unjudged(None, "the request did not arrive whole")
            return web.Response(status=408, text="the body did not arrive\n")
        try:
            with parsing():
                asked = orjson.loads(body)["request"]
                uid, review = "" + asked["uid"], _review_of(asked)
        except Unreachable:
            if not (found := _UID.search(body, 0, 256)):
                telemetry.ADMISSIONS.labels("", "invalid").inc()
                return web.Response(status=400, text=_NOT_A_REVIEW)
            telemetry.ADMISSIONS.labels(CLAIM, "denied").inc()
            return respond(found[1].decode(), Answer(enforcement.UNREADABLE))
        refusal = await self._refusal(review) if review else None
        has_hung_up = request.transport is None or request.transport.is_closing()
        if refusal and (has_hung_up or time.monotonic() - arrived > timings.WEBHOOK_TIMEOUT):
            self._check.note_unjudged(review, "super stopped waiting before the refusal was ready")
        return respond(uid, Answer(refusal))

    async def _refusal(self, review: Review) -> str | None:
        try:
            metadata = review.new["metadata"]
            if review.is_dry_run and (metadata["namespace"], metadata["name"]) == self._probe:
                return PROBE_ANSWER
            return await self._check.refusal(review)
        except Exception as error:  # a defect of ours must not block super
            report_defect(log, "enforcement", error)
            self._check.note_unjudged(review, "a defect of the daemon")
            return None


async def _read(request: web.BaseRequest) -> bytearray:
    """The start of the body, if it is too long. The rest is still read, so that the answer gets through."""
    body = bytearray()
    async with asyncio.timeout(timings.WEBHOOK_TIMEOUT):
        async for chunk in request.content.iter_any():
            body += chunk[: MAX_REQUEST - len(body)]
    return body


def _review_of(asked: Json) -> Review | None:
    kind = asked["kind"]["kind"]
    if (kind, asked["operation"]) not in ((CLAIM, "CREATE"), (CLAIM, "UPDATE"), (POD, "CREATE")):
        return None
    new = objects.check_metadata(asked["object"])
    return Review(kind, new, asked.get("oldObject"), bool(asked.get("dryRun")))
