"""Stands in for a platform that copies claims into a super cluster which may refuse them."""

from tests.cluster.stalls import marks
from tests.support.objects import (
    NAMESPACES,
    claim,
)
from tests.support.waiting import eventually


def enforcing(daemon):
    eventually(lambda: daemon.logs(event="claims are enforced in super"))
    return daemon


def copy_up(sup, source, tenant_name, original, query=""):
    """Create the counterpart as a platform does, with its own marks on top. Returns the refusal, if any."""
    namespace, name, annotations, labels = marks(source, tenant_name, original)
    metadata = original["metadata"]
    body = claim(name, metadata.get("annotations", {}) | annotations, metadata.get("labels", {}) | labels)
    body["spec"] |= original["spec"]
    body["metadata"]["managedFields"] = metadata.get("managedFields")
    path = f"{NAMESPACES}/{sup.namespace(namespace)}/persistentvolumeclaims"
    status, answer = sup.call("POST", path + query, body)
    if status == 201:
        return sup.adopt(path, name)
    assert status == 403, answer
    assert "claims.class-syncer" in answer["message"]
    return answer["message"]


def unsaved(name, class_name, *metadata):
    """A tenant's claim, for a test that does not look into the tenant."""
    made = claim(name, *metadata, storageClassName=class_name)
    made["metadata"]["uid"] = name
    return made


def is_refused(sup, source, tenant_name, class_name="premium"):
    return bool(copy_up(sup, source, tenant_name, unsaved("try", class_name), "?dryRun=All"))


def told(tenant, name):
    def refusals():
        return [e for e in tenant.events("ClassNotOffered", name) if "It is refused by" in e["message"]]

    return eventually(refusals)[0]


def verbs(sup):
    return [write[0] for write in sup.writes("validatingwebhookconfigurations")]


def denied(daemon):
    return daemon.metric("syncer_admission_requests_total", kind="PersistentVolumeClaim", decision="denied")
