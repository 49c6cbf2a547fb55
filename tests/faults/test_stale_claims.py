"""Under `safe`, a watch of claims that has fallen behind costs no claim its class."""

from tests.cluster.helpers import copy_of, has_classes
from tests.cluster.test_retirement import UNPUBLISH, is_retiring, use
from tests.support.objects import CLASSES, published
from tests.support.waiting import eventually


def test_a_copy_stays_for_a_claim_that_the_watch_has_not_shown(sup, tenant, behind_proxy, start):
    for name in ("used", "unused", "new"):
        sup.create(CLASSES, published(name))
    proxy = behind_proxy(tenant)
    sup.register(proxy.config(), "red")
    start(withdrawal="safe").wait_for("synced")
    before = has_classes(tenant, "used", "unused", "new")
    eventually(lambda: proxy.watching("persistentvolumeclaims"))

    proxy.hold_watches(lambda watch: watch.path.endswith("persistentvolumeclaims"))
    use(tenant, "data", "used")
    for name in ("used", "unused"):
        sup.patch(CLASSES, name, UNPUBLISH)
    has_classes(tenant, "used", "new")
    proxy.release_watches()
    assert copy_of(tenant, "used", is_retiring)["metadata"]["uid"] == before["used"]["metadata"]["uid"]
