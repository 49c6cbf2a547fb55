"""TenantStatus objects, as tests install and read them."""

import yaml

from syncer.rules.status import crd
from syncer.runtime import timings
from tests.support.objects import NAMESPACE
from tests.support.waiting import eventually

CRD_TEXT = yaml.safe_dump(crd.definition())
GROUP = "class-syncer.tenancy.x-k8s.io"
STATUSES = f"/apis/{GROUP}/v1alpha1/namespaces/{NAMESPACE}/tenantstatuses"
# Longer than a status can trail its tenant.
ALL_DELAYS = timings.STATUS_DELAY + timings.STATUS_COUNTS_DELAY + 5


def install_crd(sup):
    sup.install(crd.definition())


def status_of(sup, tenant_id, holds=lambda _: True):
    """Wait until the tenant has a status that satisfies `holds`."""

    def check():
        found = sup.get(STATUSES, tenant_id.replace("/", "."))
        assert found and holds(found["status"]), found
        return found["status"]

    return eventually(check, 75)


def named(entries, key="name"):
    return {each[key]: each for each in entries}


def ready(status):
    found = named(status["conditions"], "type")["Ready"]
    return found["status"], found["reason"]


def is_ready(status):
    return ready(status)[0] == "True"


def tenants_with_status(sup):
    return {item["status"]["tenant"] for item in sup.items(STATUSES)}
