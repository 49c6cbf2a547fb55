import time
from unittest import mock

from syncer.kube.events import Event, EventWriter


def about(name):
    return Event({"kind": "StorageClass", "name": name}, "Normal", "Published", "text", "")


def test_a_name_gets_25_events_then_one_in_five_minutes_whatever_other_names_get(monkeypatch):
    writer, now = EventWriter(None), 0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    assert sum(writer.allows(about("noisy")) for _ in range(30)) == 25
    now += 301
    assert writer.allows(about("other"))
    assert [writer.allows(about("noisy")) for _ in range(2)] == [True, False]


def test_names_that_have_been_quiet_are_forgotten(monkeypatch):
    writer, now = EventWriter(None), 0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    assert all(writer.allows(about(f"class-{number}")) for number in range(600))
    assert len(writer._allowances) == 512
    now += 301
    assert writer.allows(about("other"))
    assert len(writer._allowances) == 1


async def test_an_event_that_the_limit_holds_back_is_due_when_the_limit_allows_one(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 0)
    writer = EventWriter(mock.AsyncMock(**{"get.return_value": None}))
    results = [await writer.ensure(about("noisy")) for _ in range(26)]
    assert (results[24][0], results[25]) == (True, (False, 300))
