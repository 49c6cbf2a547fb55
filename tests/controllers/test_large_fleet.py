"""A large fleet is served as a small one is. Paused tenants make up the number."""

import pytest

from tests.faults.settling import mirrors
from tests.support.objects import CLAIMS, CLASSES, claim, published
from tests.support.waiting import eventually

PAUSED = {"name": "paused", "tenantSelector": {"matchLabels": {"paused": "yes"}}, "paused": True}


@pytest.fixture
def proxy(sup, tenant, behind_proxy):
    sup.create(CLASSES, published("fast"))
    for number in range(200):
        sup.register(tenant, f"paused-{number}", {"paused": "yes"})
    proxy = behind_proxy(tenant)
    sup.register(proxy.config(), "red")
    return proxy


def test_what_a_tenant_does_right_after_its_first_sync_is_seen(sup, tenant, proxy, start):
    start(policies=[PAUSED])
    eventually(lambda: tenant.get(CLASSES, "fast"))
    tenant.delete(CLASSES, "fast")
    tenant.create(CLAIMS, claim("lost", storageClassName="missing"))
    tenant.event("Restored", "fast")
    tenant.event("ClassNotOffered", "lost")
    assert mirrors(tenant, sup)


def test_a_silent_watch_is_noticed(sup, tenant, proxy, start):
    start(policies=[PAUSED]).wait_for("synced")
    eventually(lambda: proxy.watching("storageclasses") and proxy.watching("persistentvolumeclaims"))
    proxy.silence_watches()
    tenant.delete(CLASSES, "fast")
    tenant.create(CLAIMS, claim("lost", storageClassName="missing"))
    eventually(lambda: mirrors(tenant, sup), 90)
    tenant.event("ClassNotOffered", "lost")
