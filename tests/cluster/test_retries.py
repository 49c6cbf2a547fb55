"""A retry on real apiservers. The cases are in tests/controllers/test_retries.py."""

from tests.cluster.helpers import annotations, uid
from tests.controllers.held_claims import READS, RETRIED_AT, held, set_quota
from tests.support.objects import CLAIMS


def test_a_raised_quota_gets_its_claim_the_annotation_and_nothing_else(sup, tenant, start):
    writes = (["*"], ["storageclasses", "events", "configmaps", "validatingwebhookconfigurations"], ["*"])
    config = tenant.grant("daemon", [READS, writes, ([""], ["persistentvolumeclaims"], ["patch"])])
    held(sup, tenant, start, config, stallAfter="1s")
    before = tenant.get(CLAIMS, "data")
    set_quota(sup, "20Gi")
    assert tenant.event("Retried", "data")["involvedObject"]["uid"] == uid(before)
    after = tenant.get(CLAIMS, "data")
    assert annotations(after).keys() - annotations(before).keys() == {RETRIED_AT}
    assert (after["spec"], after["status"]) == (before["spec"], before["status"])

    # The daemon relies on this to spare a claim that was made again under the same name.
    of_another = {"metadata": {"uid": "another", "annotations": {RETRIED_AT: "later"}}}
    assert tenant.call("PATCH", f"{CLAIMS}/data", of_another)[0] in (409, 422)
