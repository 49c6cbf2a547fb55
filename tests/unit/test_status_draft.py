"""When a new leader is ready to write a tenant's status."""

import time
from unittest import mock

import pytest

from syncer.runtime import timings
from syncer.tenant.status_draft import StatusDraft
from tests.unit.virtual_time import virtual_time

FLEET_START = 60


@pytest.mark.parametrize(
    ("state", "condition", "start_takes", "expected"),
    [
        ("synced", "True", FLEET_START, timings.STATUS_REDISCOVERY),
        ("synced", "False", FLEET_START, FLEET_START),
        ("synced", "False", 0, timings.STATUS_REDISCOVERY),
        ("unreachable", "False", FLEET_START, 0),
    ],
)
@virtual_time
async def test_a_stored_problem_stays_until_the_fleet_has_started(state, condition, start_takes, expected):
    stored = {"state": state, "conditions": [{"type": "OnlySupportedClasses", "status": condition}]}
    draft = StatusDraft(mock.Mock(state="synced"))
    assert draft.seconds_to_wait(stored, time.monotonic() + start_takes) == pytest.approx(expected)
