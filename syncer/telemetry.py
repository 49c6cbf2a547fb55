"""What an operator reads: the log and the metrics."""

import functools
import logging
import sys
from typing import Literal

import structlog
from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics
from structlog.typing import EventDict, Processor

disable_created_metrics()  # type: ignore[no-untyped-call]

PUBLISHED = Gauge("syncer_published_objects", "Objects published in super.", ["kind"])
DECISIONS = Counter("syncer_decisions_total", "Decisions, by Event reason.", ["kind", "reason"])
PROPAGATION = Histogram(
    "syncer_propagation_seconds",
    "From seeing a change in super to having written it in a tenant.",
    ["kind"],
    buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300),
)
ADMISSIONS = Counter("syncer_admission_requests_total", "Admission requests.", ["kind", "decision"])
API_REQUESTS = Counter("syncer_api_requests_total", "Requests to apiservers.", ["target", "verb", "code"])
_RECONCILES = Counter(
    "syncer_reconcile_total", "Reconciles. A result of error is a defect.", ["controller", "result"]
)
SUPER_CONTACT = Gauge(
    "syncer_super_last_contact_timestamp_seconds", "When super last confirmed what it publishes."
)
SUPER_WATCH = Gauge("syncer_super_watch_healthy", "0 while a resource of super is unreadable.", ["resource"])
CERTIFICATE_EXPIRY = Gauge(
    "syncer_webhook_certificate_expiry_timestamp_seconds", "When the webhook's certificate ends."
)
SETTINGS_VALID = Gauge("syncer_settings_valid", "0 while the settings file is not the one in use.")
WARNINGS = Gauge("syncer_warnings", "Slips that last, in the settings and in super's objects.", ["reason"])
LEADER = Gauge("syncer_leader", "1 if this process syncs.")
LOOP_LAG = Gauge("syncer_event_loop_lag_seconds", "The longest recent delay of the event loop.")
TASKS = Gauge("syncer_tasks", "Live asyncio tasks.")
BUILD = Gauge("syncer_build_info", "Always 1.", ["version", "shard"])


@functools.cache
def _reconciles(controller: str) -> dict[str, Counter]:
    """Creates all three series at zero, since rate() would miss the first error of a new series."""
    return {result: _RECONCILES.labels(controller, result) for result in ("ok", "retry", "error")}


def count_reconcile(controller: str, result: Literal["ok", "retry", "error"]) -> None:
    _reconciles(controller)[result].inc()


def _escape_controls(_: object, __: str, line: EventDict) -> EventDict:
    return {
        key: ascii(value)
        if isinstance(value, str) and key != "exception" and not value.isprintable()
        else value
        for key, value in line.items()
    }


def configure_logging(level: str, form: str | None = None) -> None:
    terminal = sys.stderr.isatty()
    steps: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        # A plain traceback: the richer ones print local variables, and so credentials.
        structlog.processors.format_exc_info,
    ]
    if form == "console" or (form is None and terminal):
        console = structlog.dev.ConsoleRenderer(terminal, exception_formatter=structlog.dev.plain_traceback)
        steps += [_escape_controls, console]
    else:
        steps.append(structlog.processors.JSONRenderer())
    threshold = logging.getLevelNamesMapping()[level.upper()]
    structlog.configure(
        processors=steps,
        wrapper_class=structlog.make_filtering_bound_logger(threshold),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    libraries = logging.StreamHandler()
    libraries.setFormatter(structlog.stdlib.ProcessorFormatter(processors=[_drop_record, *steps]))
    logging.basicConfig(handlers=[libraries], level=max(threshold, logging.WARNING), force=True)
    logging.getLogger("asyncio").addFilter(is_news)
    # These report other people's malformed requests with a traceback each, and repeat errors that we raise.
    for noisy in ("aiohttp.server", "kubernetes_asyncio"):
        logging.getLogger(noisy).setLevel(logging.CRITICAL)


_drop_record = structlog.stdlib.ProcessorFormatter.remove_processors_meta


def is_news(record: logging.LogRecord) -> bool:
    """A log filter. It drops the harmless error that uvloop logs for a TLS read on a closed connection."""
    error = record.exc_info[1] if record.exc_info else None
    is_closed = isinstance(error, RuntimeError) and "the handler is closed" in str(error)
    return not (is_closed and record.getMessage().startswith("Fatal error on SSL protocol"))
