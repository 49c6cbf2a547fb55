"""`syncer run` as a task of the loop, with a log, metrics and signals of its own."""

import asyncio
import contextlib
import contextvars
import gc
import io
import logging
import platform
import signal
import subprocess
import sys
import time
import traceback
from datetime import UTC, datetime
from unittest import mock

import aiohttp
import structlog
import uvloop
from click.testing import CliRunner
from prometheus_client import REGISTRY, Gauge, values
from prometheus_client.metrics import MetricWrapperBase

from syncer.cli import main
from tests.controllers.harness.cluster import ports
from tests.controllers.harness.loop import process
from tests.support.daemon import Daemon, run_flags
from tests.support.waiting import eventually


class MemoryDaemon(Daemon):
    def __init__(self, loop, folder, kubeconfig, *flags, admission=False, skew=0, **settings):
        self._loop, self._patch, self.folder = loop, None, folder
        self.port, self.webhook_port = next(ports), next(ports)
        self.skew, self.is_killed = skew, False
        self.stderr, self.signal_handlers, self.values, self.collectors = io.StringIO(), {}, {}, []
        self._context = contextvars.copy_context()
        self._context.run(process.set, self)
        words = run_flags(folder, kubeconfig, settings, self.port, self.webhook_port, admission)
        with mock.patch.object(uvloop, "run", self._launch):
            self._context.run(main, ["run", *words, *flags], standalone_mode=False)

    def _launch(self, work):
        self._task = self._loop.create_task(work)

    def get(self, path):
        async def ask():
            try:
                async with aiohttp.request("GET", f"http://127.0.0.1:{self.port}{path}") as response:
                    return response.status, await response.text()
            except aiohttp.ClientConnectionError:
                return 0, ""

        return self._loop.run_until_complete(ask())

    def ready(self):
        eventually(lambda: self._task.done() or self.get("/readyz")[0] == 200, 60)
        assert not self._task.done(), self._task.result()
        return self

    def samples(self, name):
        def collect():
            collectors = [*self.collectors, REGISTRY.restricted_registry([name])]
            return [
                s
                for each in collectors
                for family in each.collect()
                for s in family.samples
                if s.name == name
            ]

        return self._context.run(collect)

    def text(self):
        return self._last_words if self.is_killed else self.stderr.getvalue()

    def stop(self):
        self._context.run(self.signal_handlers[signal.SIGTERM])
        self._loop.run_until_complete(asyncio.wait_for(self._task, 30))
        return 0

    def kill(self):
        """Nothing that it does while its tasks unwind reaches the network or the log."""
        if self.is_killed:
            return
        self._last_words, self.is_killed = self.text(), True
        for pipe in list(self._loop.pipes):
            if pipe.owner is self:
                pipe.abort()
        self._task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._task)


def run_command(loop, words):
    """A command that ends by itself."""
    with mock.patch.object(uvloop, "run", loop.run_until_complete):
        result = CliRunner(env={"COLUMNS": "200"}).invoke(main, words, catch_exceptions=False)
    return subprocess.CompletedProcess(words, result.exit_code, result.stdout, result.stderr)


def share_the_process(loop, monkeypatch):
    """Give each daemon its own of what a process has only once."""
    _separate_logs(loop, monkeypatch)
    _separate_metrics(monkeypatch)
    # The daemon tunes the garbage collector and malloc, which would outlast the test.
    for module, name in ((gc, "freeze"), (gc, "set_threshold"), (sys, "getallocatedblocks")):
        monkeypatch.setattr(module, name, lambda *_: 0)
    monkeypatch.setattr(platform, "libc_ver", lambda: ("", ""))


def _stderr():
    return process.get().stderr if process.get() else sys.stderr


def _separate_logs(loop, monkeypatch):
    def stamp(_, __, line):
        return {**line, "timestamp": datetime.fromtimestamp(time.time(), UTC).isoformat()}

    def configure(processors, wrapper_class, configure=structlog.configure, **_):
        *steps, render = processors
        configure(
            [*steps, stamp, render], wrapper_class, logger_factory=lambda *_: structlog.PrintLogger(_stderr())
        )

    def report(_, context):
        error = context.get("exception")
        print(
            "Traceback:",
            context["message"],
            *(traceback.format_exception(error) if error else ()),
            file=_stderr(),
        )

    monkeypatch.setattr(structlog, "configure", configure)
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)
    loop.set_exception_handler(report)


def _separate_metrics(monkeypatch):
    def own():
        return process.get().values if process.get() else {}

    def read(value):
        found = own().get(value, 0.0)
        return float(found()) if callable(found) else found

    monkeypatch.setattr(values.MutexValue, "get", read)
    monkeypatch.setattr(values.MutexValue, "set", lambda value, to, **_: own().update({value: to}))
    monkeypatch.setattr(values.MutexValue, "inc", lambda value, by: value.set(read(value) + by))
    monkeypatch.setattr(Gauge, "set_function", lambda gauge, function: gauge._value.set(function))

    def register(collector, register=REGISTRY.register):
        is_shared = isinstance(collector, MetricWrapperBase) or not process.get()
        (register if is_shared else process.get().collectors.append)(collector)

    def collect(shared=REGISTRY.collect):
        yield from shared()
        for collector in process.get().collectors if process.get() else ():
            yield from collector.collect()

    monkeypatch.setattr(REGISTRY, "register", register)
    monkeypatch.setattr(REGISTRY, "collect", collect)
    for collector in list(REGISTRY._collector_to_names):
        if isinstance(collector, Gauge) and collector._labelnames:
            collector.clear()  # or the series of an earlier test would show as 0
