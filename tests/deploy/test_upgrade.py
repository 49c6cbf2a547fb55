"""The first release runs from its own chart, and today's daemon and chart take over."""

import pytest

from tests.cluster.helpers import come_to_rest, guarding, has_classes
from tests.deploy.chart import CHART, helm
from tests.faults.settling import recovered, times_said
from tests.support.objects import (
    CLAIMS,
    CLASSES,
    DEFAULT,
    NAMESPACE,
    SECRETS,
    claim,
    local_storage,
    published,
)
from tests.support.releases import FORMAT_1, Commit
from tests.support.statuses import is_ready, status_of
from tests.support.waiting import eventually

SETTINGS = {"sources": ["secret"], "mode": "enforce", "gracePeriod": "20s"}


def said(tenant):
    return {(each["reason"], each["involvedObject"]["name"], each["count"]) for each in tenant.events()}


# With --reuse-values, Helm gives the new chart the old chart's defaults, and none of its own.
@pytest.mark.parametrize("flags", [["--reuse-values"], pytest.param([], marks=pytest.mark.soak)])
def test_an_upgrade_loses_nothing_and_announces_nothing_twice(flags, sup, tenant, install, run_pod, tmp_path):
    release = Commit(FORMAT_1, tmp_path)
    sup.create(CLASSES, published("standard", annotations={**DEFAULT, "class-syncer/aliases": "gp2"}))
    tenant.create(CLASSES, local_storage(parameters={"path": "/mnt/disks"}))
    tenant.create(CLAIMS, claim("typo", storageClassName="standart"))
    tenant_id = sup.register(tenant)
    install(release.root / CHART, settings=SETTINGS)
    old = guarding(run_pod(program=release.command))
    assert not old.samples("syncer_reconcile_total"), "this is not the release"
    has_classes(tenant, "standard", "gp2", "local-storage")
    scheduled = tenant.event("RemovalScheduled", "local-storage")
    tenant.event("ClassNotOffered", "typo")
    come_to_rest(tenant)
    assert old.stop() == 0
    copies, events, log = tenant.classes(), said(tenant), tenant.log()
    secret, twin = sup.get(SECRETS, "class-syncer-webhook"), sup.get(CLASSES, "gp2")
    assert copies.pop("local-storage"), "the removal is no longer under way"

    values = None if flags else {"settings": SETTINGS}
    helm("upgrade", "class-syncer", f"--namespace={NAMESPACE}", CHART, *flags, values=values, cluster=sup)
    new = guarding(run_pod())
    assert recovered(tenant, "Removed", "local-storage")["parameters"] == {"path": "/mnt/disks"}
    assert tenant.event("Removed")["firstTimestamp"] >= scheduled["message"].split(" at ")[1][:20]
    status_of(sup, tenant_id, is_ready)
    come_to_rest(tenant)

    assert tenant.classes() == copies
    assert said(tenant) == events | {("Removed", "local-storage", 1)}
    assert times_said(tenant, "RemovalScheduled") == len(tenant.saved()) == 1
    assert (tenant.log()[:-1], tenant.log()[-1]["reason"]) == (log, "Removed")
    assert (sup.get(SECRETS, "class-syncer-webhook"), sup.get(CLASSES, "gp2")) == (secret, twin)
    assert eventually(lambda: tenant.call("POST", CLASSES, local_storage("another"))[0] == 403)
    assert not new.logs(level="error")
