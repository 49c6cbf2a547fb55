"""A tenant that leaves takes its tasks, sockets, files and metric series with it."""

import pytest

from tests.support.objects import CLASSES, SECRETS, published
from tests.support.waiting import eventually


@pytest.mark.parametrize("count", [40, pytest.param(1000, marks=pytest.mark.soak)])
def test_tenants_that_join_and_leave_leak_nothing(sup, start, simulator, tmp_path, monkeypatch, count):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    sup.create(CLASSES, published("fast"))
    daemon = start(admission=True)

    def own_descriptors():
        # The pool to super outlives tenants, and callers decide how long their connections last.
        shared = {sup.plane.port, daemon.port, daemon.webhook_port}
        return [d for d in daemon.descriptors() if isinstance(d, str) or not shared & {*d}]

    def visit(healthy, hung):
        simulator.hang(hung)
        for tenant in (*healthy, *hung):
            sup.register(tenant)
        daemon.wait_for("synced", len(healthy), seconds=300)
        eventually(lambda: len(daemon.samples("syncer_tenant_synced")) == len(healthy) + len(hung))
        assert len(own_descriptors()) > len(healthy)
        busy = daemon.metric("syncer_tasks")
        sup.must("DELETE", SECRETS)
        eventually(lambda: daemon.metric("syncer_tenants") == 0, 120)
        eventually(lambda: all(isinstance(d, str) for d in own_descriptors()))
        return busy

    # The first visit opens what is opened once.
    visit([simulator.tenant("visitor-first")], [])
    tasks, files = daemon.metric("syncer_tasks"), len(own_descriptors())
    visitors = simulator.tenants(count, "visitor")
    assert visit(visitors[count // 10 :], visitors[: count // 10]) > tasks + count
    simulator.process.stop()  # closes the tenants' own connections to the webhook
    eventually(lambda: daemon.metric("syncer_tasks") <= tasks)
    eventually(lambda: len(own_descriptors()) <= files)
    assert "visitor" not in daemon.get("/metrics")[1]
    assert list(scratch.iterdir()) == []
