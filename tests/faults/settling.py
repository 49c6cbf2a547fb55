"""Waiting for the daemon to finish, and judging where it ended."""

import contextlib
import re
import shlex
import signal
import time

import yaml

from syncer.sandbox.process import Process
from tests.support.daemon import sealed_environment
from tests.support.objects import PUBLIC
from tests.support.waiting import eventually

# Longer than Events and the record trail a class write, and than the tests' grace period.
QUIET_SECONDS = 4
_TWO_RESYNCS = 11  # so that a write on each resync never looks like rest
_NOT_COPIED = ("apiVersion", "kind", "metadata")


def steady(read, quiet=QUIET_SECONDS, seconds=90):
    """Wait until read() has given the same value for `quiet` seconds, and return that value."""
    value, since = read(), time.monotonic()

    def unchanged():
        nonlocal value, since
        if (latest := read()) != value:
            value, since = latest, time.monotonic()
        return time.monotonic() - since >= quiet

    eventually(unchanged, seconds)
    return value


@contextlib.contextmanager
def stopped(process):
    process.popen.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.popen.send_signal(signal.SIGCONT)


def relaunch(daemon):
    """Start a stopped daemon again at the same addresses, as a pod comes back behind its Service."""
    log = daemon.process.log
    daemon.process = Process(daemon.command, log, sealed_environment(log.parent))
    daemon.pid = daemon.process.popen.pid
    return daemon


def spec(item):
    return {key: value for key, value in item.items() if key not in _NOT_COPIED}


def labelled(cluster, labels):
    return {
        name: item
        for name, item in cluster.classes().items()
        if labels.items() <= item["metadata"].get("labels", {}).items()
    }


def mirrors(tenant, sup):
    """The tenant has a copy of each published class, and no other class."""
    wanted = {name: spec(item) for name, item in labelled(sup, PUBLIC).items()}
    assert {name: spec(item) for name, item in tenant.classes().items()} == wanted
    assert labelled(tenant, {"class-syncer/managed": "true"}).keys() == wanted.keys()
    return True


def class_writes(tenant, verb):
    """The names in the daemon's successful writes of classes."""
    return [name for done, _, name, code in tenant.writes("storageclasses") if done == verb and code < 300]


def wait_until_quiet(*tenants):
    steady(lambda: [len(tenant.writes()) for tenant in tenants], _TWO_RESYNCS)


def was_saved_and_announced(tenant, name, text):
    """A manifest of this class that holds `text` is saved, and Events told the tenant before and after."""
    manifests = [saved["data"]["manifest.yaml"] for saved in tenant.saved()]
    assert any(text in manifest and name in manifest for manifest in manifests), (name, text, manifests)
    assert tenant.events("RemovalScheduled", name) and tenant.events("Removed", name), name
    return True


def recovered(tenant, reason, name):
    """Wait for such an Event, and return the manifest that the kubectl command in it prints."""
    message = tenant.event(reason, name)["message"]
    command = re.search(r"`kubectl ([^`]*configmap[^`]*)`", message)
    assert command, f"it does not say where the manifest is: {message}"
    printed = tenant.kubectl(*shlex.split(command[1]))
    assert printed.returncode == 0, printed.stderr
    return yaml.load(printed.stdout, yaml.CSafeLoader)


def times_said(cluster, reason, name=None):
    return sum(event.get("count", 1) for event in cluster.events(reason, name))
