"""Stands in for a platform that copies claims into a super cluster which may refuse them."""

from tests.cluster.helpers import uid
from tests.cluster.stalls import bind, marks, reflect
from tests.support.objects import NAMESPACES, claim, published
from tests.support.statuses import named, status_of
from tests.support.waiting import eventually

ATTRIBUTES = "/apis/storage.k8s.io/v1/volumeattributesclasses"
PODS = f"{NAMESPACES}/default/pods"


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


def unjudged(daemon):
    return daemon.metric("syncer_admission_requests_total", decision="unjudged")


def attributes_class(name, labels):
    metadata = {"name": name, "labels": published(name, labels)["metadata"]["labels"]}
    return {"metadata": metadata, "driverName": "csi.example.com", "parameters": {"iops": name}}


def pod(name, **templates):
    """With an ephemeral volume of each name, whose value goes into the claim's spec."""
    volumes = [
        {"name": volume, "ephemeral": {"volumeClaimTemplate": {"spec": claim(volume, **spec)["spec"]}}}
        for volume, spec in templates.items()
    ]
    spec = {"containers": [{"name": "app", "image": "app"}], "volumes": volumes}
    return {"metadata": {"name": name, "uid": name}, "spec": {**spec, "automountServiceAccountToken": False}}


def run_pod(cluster, body, namespace="default"):
    """The pod, or the text of its refusal."""
    home = f"{NAMESPACES}/{cluster.namespace(namespace)}"
    cluster.call("POST", f"{home}/serviceaccounts", {"metadata": {"name": "default"}})
    status, answer = cluster.call(
        "POST", f"{home}/pods", {**body, "metadata": {**body["metadata"], "uid": None}}
    )
    if status == 201:
        cluster.adopt(f"{home}/pods", body["metadata"]["name"])
        return answer
    assert status == 403, answer
    return answer["message"]


def copy_pod_up(sup, source, tenant_name, original):
    """As VirtualCluster and k3k do, which leave its ephemeral volumes as they are."""
    namespace, name, annotations, labels = marks(source, tenant_name, original)
    metadata = {"name": name, "annotations": annotations, "labels": labels}
    return run_pod(sup, {"metadata": metadata, "spec": original["spec"]}, namespace)


def make_ephemeral_claim(sup, in_super, annotations=None, labels=None):
    """As super's controller does for the pod's first volume. The claim, or the text of its refusal."""
    metadata, volume = in_super["metadata"], in_super["spec"]["volumes"][0]
    spec = volume["ephemeral"]["volumeClaimTemplate"]["spec"]
    body = claim(f"{metadata['name']}-{volume['name']}", annotations, labels, **spec)
    owner = {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": uid(in_super)}
    body["metadata"]["ownerReferences"] = [{**owner, "controller": True}]
    path = f"{NAMESPACES}/{metadata['namespace']}/persistentvolumeclaims"
    status, answer = sup.call("POST", path, body)
    if status == 201:
        sup.adopt(path, body["metadata"]["name"])
        return answer
    assert status == 403, answer
    return answer["message"]


def volume_in_super(sup, source, tenant_name, name, class_name, **spec):
    """A bound counterpart."""
    original = unsaved(name, class_name)
    original["spec"] |= spec
    return bind(sup, reflect(sup, original, *marks(source, tenant_name, original)))


def condition(sup, tenant_id, type_, reason):
    """Wait for the condition to have this reason, and return it."""

    def of(status):
        return named(status["conditions"], "type").get(type_, {})

    return of(status_of(sup, tenant_id, lambda status: of(status).get("reason") == reason))
