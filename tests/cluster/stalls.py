"""Stands in for a platform's syncer and for super's controllers, which do not run in these tests."""

from tests.cluster.helpers import uid
from tests.cluster.platforms import HOME
from tests.support.objects import NAMESPACES, claim

SOURCES = ["virtualcluster", "vcluster", "k3k"]
STATEFUL_SETS = "/apis/apps/v1/namespaces/default/statefulsets"


def marks(source, tenant_name, original):
    """The namespace, name, annotations and labels that the platform gives a claim's counterpart."""
    name = original["metadata"]["name"]
    if source == "virtualcluster":
        fields = {"cluster": f"root-{tenant_name}", "namespace": "default", "uid": uid(original)}
        return (
            f"root-{tenant_name}-default",
            name,
            {f"tenancy.x-k8s.io/{k}": v for k, v in fields.items()},
            {},
        )
    if source == "vcluster":
        fields = {"namespace": "default", "name": name, "uid": uid(original)}
        found = {f"vcluster.loft.sh/object-{key}": value for key, value in fields.items()}
        return HOME, f"{name}-x-default-x-{tenant_name}", found, {"vcluster.loft.sh/managed-by": tenant_name}
    found = {"k3k.io/namespace": "default", "k3k.io/name": name}
    return HOME, f"{name}-default-{tenant_name}", found, {"k3k.io/clusterName": tenant_name}


def reflect(sup, original, namespace, name, annotations, labels):
    body = claim(name, annotations, labels, **original["spec"])
    return sup.create(f"{NAMESPACES}/{sup.namespace(namespace)}/persistentvolumeclaims", body)


def report(sup, counterpart, reason, message, type_="Normal"):
    about = {key: counterpart["metadata"][key] for key in ("name", "namespace", "uid")}
    event = {"metadata": {"generateName": "report-"}, "type": type_, "reason": reason, "message": message}
    event["involvedObject"] = {"kind": "PersistentVolumeClaim", **about}
    sup.create(f"{NAMESPACES}/{about['namespace']}/events", event)


def fail(sup, counterpart, message):
    report(sup, counterpart, "ProvisioningFailed", message, "Warning")


def _place(obj):
    return f"{NAMESPACES}/{obj['metadata']['namespace']}/persistentvolumeclaims", obj["metadata"]["name"]


def bind(cluster, obj):
    path, name = _place(obj)
    bound = {"pv.kubernetes.io/bound-by-controller": "yes", "pv.kubernetes.io/bind-completed": "yes"}
    cluster.patch(path, name, {"metadata": {"annotations": bound}, "spec": {"volumeName": f"pv-{name}"}})
    status = {"phase": "Bound", "capacity": obj["spec"]["resources"]["requests"]}
    return cluster.patch(path, f"{name}/status", {"status": status})


def of_size(size):
    return {"resources": {"requests": {"storage": size}}}


def resize(cluster, obj, size):
    return cluster.patch(*_place(obj), {"spec": of_size(size)})


def quota(sup, namespace, name, hard, used=None, **spec):
    """With the status that the quota controller would give it. The apiserver then counts and enforces."""
    path = f"{NAMESPACES}/{sup.namespace(namespace)}/resourcequotas"
    sup.create(path, {"metadata": {"name": name}, "spec": {"hard": hard, **spec}})
    status = {"hard": hard, "used": dict.fromkeys(hard, "0") | (used or {})}
    return sup.patch(path, f"{name}/status", {"status": status})


def of_class(name, resource="requests.storage"):
    return f"{name}.storageclass.storage.k8s.io/{resource}"


def stateful_set(name, *templates, replicas=1):
    app = {"app": name}
    pod = {"metadata": {"labels": app}, "spec": {"containers": [{"name": "main", "image": "main"}]}}
    spec = {"selector": {"matchLabels": app}, "template": pod, "serviceName": name, "replicas": replicas}
    spec["volumeClaimTemplates"] = list(templates)
    return {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name}, "spec": spec}
