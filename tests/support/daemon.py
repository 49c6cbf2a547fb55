"""The real daemon, as a child process."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from syncer.sandbox.process import Process, free_port
from tests.support.waiting import eventually

SYNCER = [sys.executable, "-m", "syncer"]
QUICK = {"gracePeriod": "1s", "withdrawDelay": "500ms", "contact": "storage@example.com"}
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def sealed_environment(home):
    """An environment in which no kubeconfig of this machine can be found."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith("KUBE")}
    return {**kept, "HOME": str(home), "COLUMNS": "200"}


def common_flags(folder, kubeconfig, settings):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
    (folder / "settings.yaml").write_text(yaml.safe_dump({**QUICK, **settings}))
    return [f"--kubeconfig={folder / 'kubeconfig'}", f"--config={folder / 'settings.yaml'}"]


def run_flags(folder, kubeconfig, settings, port, webhook_port, admission):
    return [
        *common_flags(folder, kubeconfig, settings),
        f"--metrics-bind-address=127.0.0.1:{port}",
        f"--webhook-bind-address=127.0.0.1:{webhook_port}",
        *([f"--webhook-url=https://127.0.0.1:{webhook_port}"] if admission else []),
    ]


def run_command(folder, *words):
    return subprocess.run(
        [*SYNCER, *words], capture_output=True, text=True, env=sealed_environment(folder), check=False
    )


class Daemon:
    """`syncer run` against the super cluster of `kubeconfig` (a dict). Settings go on top of QUICK."""

    def __init__(self, folder, kubeconfig, *flags, admission=False, patch=None, program=SYNCER, **settings):
        self._patch = patch
        self.port = free_port()
        self.webhook_port = free_port()
        words = run_flags(folder, kubeconfig, settings, self.port, self.webhook_port, admission)
        self.command = [*(patch.command if patch else program), "run", *words, *flags]
        self.process = Process(self.command, folder / "syncer.log", sealed_environment(folder))
        self.pid = self.process.popen.pid

    def get(self, path):
        """The status and text of a route; status 0 while nothing listens."""
        try:
            with _direct.open(f"http://127.0.0.1:{self.port}{path}", timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def ready(self):
        self.process.wait_until(lambda: self.get("/readyz")[0] == 200, 60)
        return self

    def samples(self, name):
        lines = "\n".join(line for line in self.get("/metrics")[1].splitlines() if line.startswith(name))
        families = text_string_to_metric_families(lines)
        return [sample for family in families for sample in family.samples if sample.name == name]

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        return sum(s.value for s in self.samples(name) if labels.items() <= s.labels.items())

    def wait_for(self, state, count=1, seconds=45):
        """Wait until exactly `count` tenants are in this state."""
        eventually(lambda: self.metric("syncer_tenants", state=state) == count, seconds)
        return self

    def text(self):
        return self.process.log.read_text()

    def logs(self, **fields):
        complete = self.text().rpartition("\n")[0]
        lines = [json.loads(line) for line in complete.split("\n") if line.startswith("{")]
        return [line for line in lines if fields.items() <= line.items()]

    def defects(self):
        """The lines of the log that hold or begin a traceback."""
        return [line for line in self.text().splitlines() if "Traceback" in line]

    def unexpected_defects(self):
        return [line for line in self.defects() if not (self._patch and self._patch.caused(line))]

    def leads(self):
        return self.metric("syncer_leader") == 1

    def descriptors(self):
        """What each open descriptor is: a TCP socket as (local port, remote port), anything else by name."""
        process = Path(f"/proc/{self.pid}")
        rows = [line.split() for line in (process / "net/tcp").read_text().splitlines()[1:]]
        ports = {f"socket:[{row[9]}]": (int(row[1][-4:], 16), int(row[2][-4:], 16)) for row in rows}
        found = []
        for descriptor in (process / "fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                target = str(descriptor.readlink())
                found.append(ports.get(target, target))
        return found

    def stop(self):
        return self.process.stop(signal.SIGTERM)

    def kill(self):
        return self.process.stop()
