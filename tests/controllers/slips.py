"""The slips that a daemon counts, and those that `syncer plan` shows."""

import json

from tests.support.waiting import eventually


def counted(daemon):
    return {each.labels["reason"]: each.value for each in daemon.samples("syncer_warnings") if each.value}


def warns(daemon, **expected):
    eventually(lambda: daemon.samples("syncer_warnings") and counted(daemon) == expected)


def planned(syncer, **settings):
    return json.loads(syncer("plan", "-o", "json", **settings).stdout)["warnings"]
