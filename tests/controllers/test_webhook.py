"""A webhook that cannot be reached."""

from tests.cluster.helpers import guarding, restart_writes_nothing
from tests.support.waiting import eventually


def test_a_tenant_that_cannot_reach_the_webhook_is_reported(sup, tenant, start):
    tenant_id, port = sup.register(tenant), 9443
    url = f"--webhook-url=https://127.0.0.1:{port}"
    daemon = start(url)
    eventually(lambda: "cannot reach" in tenant.summary())
    assert [sample.value for sample in daemon.samples("syncer_tenant_webhook_reachable")] == [0]
    assert daemon.logs(tenant=tenant_id, level="warning")
    restart_writes_nothing(daemon, lambda: start(url), tenant).stop()
    guarding(start(url, f"--webhook-bind-address=127.0.0.1:{port}"))
    eventually(lambda: "cannot reach" not in tenant.summary())
