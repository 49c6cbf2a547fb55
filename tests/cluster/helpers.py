"""Small steps that many cluster tests take."""

import json
import time

import yaml

from tests.support.objects import CLASSES
from tests.support.waiting import eventually


def has_classes(cluster, *names):
    eventually(lambda: sorted(cluster.classes()) == sorted(names))
    return cluster.classes()


def copy_of(cluster, name, holds=lambda _: True, path=CLASSES):
    """Wait until the object exists and satisfies `holds`."""
    return eventually(lambda: (found := cluster.get(path, name)) and holds(found) and found)


def uid(obj):
    return obj["metadata"]["uid"]


def labels(obj):
    return obj["metadata"].get("labels", {})


def annotations(obj):
    return obj["metadata"].get("annotations", {})


def label(**changes):
    return {"metadata": {"labels": changes}}


def annotate(changes):
    return {"metadata": {"annotations": changes}}


def apply(cluster, obj, *flags):
    return cluster.kubectl("apply", *flags, "-f", "-", stdin=yaml.safe_dump(obj))


def guarding(daemon, tenants=1):
    """Wait until admission is in force."""
    eventually(lambda: daemon.metric("syncer_tenant_webhook_reachable") == tenants)
    return daemon.wait_for("synced", tenants)


def come_to_rest(*clusters):
    """Wait until the daemon has not written for a while, and return what it wrote."""
    seen, since = None, 0.0

    def is_quiet():
        nonlocal seen, since
        if (writes := [cluster.writes() for cluster in clusters]) != seen:
            seen, since = writes, time.monotonic()
        return time.monotonic() - since > 1.5

    eventually(is_quiet)
    return seen


def restart_writes_nothing(daemon, start_again, *clusters, tenants=1):
    before = come_to_rest(*clusters)
    assert daemon.stop() == 0
    daemon = start_again().wait_for("synced", tenants)
    assert come_to_rest(*clusters) == before
    return daemon


def watch_history(cluster, path, since):
    """Every change after a resource version, as (type, object)."""
    connection = cluster.plane.connect()
    try:
        connection.request("GET", f"{path}?watch=true&timeoutSeconds=1&resourceVersion={since}")
        events = [json.loads(line) for line in connection.getresponse().read().splitlines()]
    finally:
        connection.close()
    return [(event["type"], event["object"]) for event in events]
