"""The endpoint that super's apiserver calls.

The webhook fails open, so every error here admits a claim, and tenants write the claims. That is why there
is no rate limit, why little is parsed, and why a claim that cannot be read is refused.
"""

import asyncio
import hmac
import re
from collections.abc import Callable

import orjson
import structlog
from aiohttp import web
from aiohttp.http import HttpProcessingError

from syncer import telemetry
from syncer.enforcement.check import ClaimCheck
from syncer.kube.client import Json
from syncer.kube.errors import Unreachable, parsing
from syncer.rules import claims_webhook, objects
from syncer.rules import enforcement as say
from syncer.rules.admission import CLAIM, PROBE_ANSWER, Answer
from syncer.runtime import timings
from syncer.runtime.retry import report_defect
from syncer.web.admission import MAX_REQUEST, respond

_UID = re.compile(rb'"request":\{"uid":"([0-9a-f-]{36})"')  # near the start of what an apiserver sends
log = structlog.get_logger()


class ClaimsEndpoint:
    def __init__(
        self, check: ClaimCheck, token: Callable[[], str | None], namespace: str, shard: int
    ) -> None:
        self._check, self._token = check, token
        self._probe = (namespace, objects.name_of(claims_webhook.probe(shard)))

    def serves(self, path: str) -> bool:
        given, expected = claims_webhook.token_in(path), self._token()
        return bool(given and expected and hmac.compare_digest(given, expected))

    async def handle(self, request: web.BaseRequest) -> web.Response:
        try:
            body = await _read(request)
        except (OSError, HttpProcessingError, web.RequestPayloadError):
            return _invalid(408, "the body did not arrive")
        try:
            with parsing():
                review = orjson.loads(body)["request"]
                uid, claim = "" + review["uid"], _new_claim(review)
        except Unreachable:
            if not (found := _UID.search(body, 0, 256)):
                return _invalid(400, "the body is not an AdmissionReview of admission.k8s.io/v1")
            telemetry.ADMISSIONS.labels(CLAIM, "denied").inc()
            return respond(found[1].decode(), Answer(say.UNREADABLE))
        return respond(uid, Answer(await self._refusal(claim, bool(review.get("dryRun"))) if claim else None))

    async def _refusal(self, claim: Json, is_dry_run: bool) -> str | None:
        try:
            if is_dry_run and (claim["metadata"]["namespace"], objects.name_of(claim)) == self._probe:
                return PROBE_ANSWER
            return say.REFUSAL if await self._check.refuses(claim, is_dry_run=is_dry_run) else None
        except Exception as error:  # a defect of ours must not block super
            report_defect(log, "enforcement", error)
            return None


async def _read(request: web.BaseRequest) -> bytearray:
    """The start of the body, if it is too long. The rest is still read, so that the answer gets through."""
    body = bytearray()
    async with asyncio.timeout(timings.WEBHOOK_TIMEOUT):
        async for chunk in request.content.iter_any():
            body += chunk[: MAX_REQUEST - len(body)]
    return body


def _new_claim(review: Json) -> Json | None:
    is_new_claim = review["operation"] == "CREATE" and review["kind"]["kind"] == CLAIM
    return objects.check_metadata(review["object"]) if is_new_claim else None


def _invalid(status: int, text: str) -> web.Response:
    telemetry.ADMISSIONS.labels("", "invalid").inc()
    return web.Response(status=status, text=text + "\n")
