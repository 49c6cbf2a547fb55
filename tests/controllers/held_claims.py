"""A claim that a quota keeps out of super, and the writes that retry it."""

import time

import yaml

from tests.cluster import platforms
from tests.cluster.platforms import HOME
from tests.cluster.stalls import of_size, quota
from tests.support.daemon import QUICK
from tests.support.objects import CLAIMS, CLASSES, NAMESPACES, claim, published
from tests.support.waiting import eventually

RETRIED_AT = "class-syncer/retried-at"
PUBLIC = "tenancy.x-k8s.io/super.public"
QUOTAS = f"{NAMESPACES}/{HOME}/resourcequotas"
VCLUSTER = {"sources": ["vcluster"]}
READS = (["*"], ["*"], ["get", "list", "watch"])


def set_quota(sup, hard, used="0", path=QUOTAS):
    status = {"hard": {"requests.storage": hard}, "used": {"requests.storage": used}}
    sup.patch(path, "storage", {"spec": {"hard": status["hard"]}})
    sup.patch(path, "storage/status", {"status": status})


def reconfigure(daemon, **settings):
    (daemon.folder / "settings.yaml").write_text(yaml.safe_dump(QUICK | VCLUSTER | settings))


def ask(tenant, name="data", size="5Gi", class_name="standard"):
    return tenant.create(CLAIMS, claim(name, storageClassName=class_name, **of_size(size)))


def patches(tenant):
    return [name for _, _, name, status in tenant.writes("persistentvolumeclaims") if status == 200]


def retried(tenant, *names):
    """Within seconds, these have been all the writes on claims, and no more follow."""
    eventually(lambda: sorted(patches(tenant)) == sorted(names), 10)
    time.sleep(10)
    assert sorted(patches(tenant)) == sorted(names)


def held(sup, tenant, start, config=None, used="0", hard="2Gi", **settings):
    """A daemon that has told the claim `data` of a quota."""
    sup.create(CLASSES, published("standard", allowVolumeExpansion=True))
    platforms.vcluster(sup, "red", config or tenant.config())
    quota(sup, HOME, "storage", {"requests.storage": hard}, {"requests.storage": used})
    daemon = start(**VCLUSTER, **settings).wait_for("synced")
    ask(tenant)
    tenant.event("QuotaExceeded", "data")
    return daemon
