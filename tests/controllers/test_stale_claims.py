"""A watch of claims that has fallen behind costs no claim its class."""

from tests.cluster.helpers import annotations, copy_of, has_classes, label, uid
from tests.cluster.stalls import bind
from tests.support.objects import CLAIMS, CLASSES, PUBLIC, claim, published
from tests.support.waiting import eventually


def test_a_copy_stays_for_a_claim_that_the_watch_has_not_shown(sup, tenant, behind_proxy, start):
    for name in ("used", "unused", "new"):
        sup.create(CLASSES, published(name))
    proxy = behind_proxy(tenant)
    sup.register(proxy.config(), "red")
    start().wait_for("synced")
    before = has_classes(tenant, "used", "unused", "new")
    eventually(lambda: proxy.watching("persistentvolumeclaims"))

    proxy.hold_watches(lambda watch: watch.path.endswith("persistentvolumeclaims"))
    bind(tenant, tenant.create(CLAIMS, claim("data", storageClassName="used")))
    for name in ("used", "unused"):
        sup.patch(CLASSES, name, label(**dict.fromkeys(PUBLIC)))
    has_classes(tenant, "used", "new")
    proxy.release_watches()
    retiring = copy_of(tenant, "used", lambda copy: "class-syncer/retiring" in annotations(copy))
    assert uid(retiring) == uid(before["used"])
