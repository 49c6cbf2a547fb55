"""What people do with a class: use it, grow a volume of it, and export it."""

from tests.support.objects import CLAIMS, claim


def use(cluster, name, class_name):
    """Make a claim, and bind it as the volume controller would."""
    cluster.create(CLAIMS, claim(name, storageClassName=class_name))
    bind(cluster, name)


def bind(cluster, name):
    bound = {"pv.kubernetes.io/bound-by-controller": "yes", "pv.kubernetes.io/bind-completed": "yes"}
    cluster.patch(CLAIMS, name, {"metadata": {"annotations": bound}, "spec": {"volumeName": f"pv-{name}"}})
    cluster.patch(CLAIMS, f"{name}/status", {"status": {"phase": "Bound", "capacity": {"storage": "1Gi"}}})


def can_grow(cluster, name):
    """The apiserver refuses a resize unless the claim's class exists and allows it."""
    larger = {"spec": {"resources": {"requests": {"storage": "2Gi"}}}}
    return cluster.call("PATCH", f"{CLAIMS}/{name}?dryRun=All", larger)[0] == 200


def exported(obj, name=None, **fields):
    """What `kubectl get -o yaml` prints, made fit to create, optionally under another name."""
    kept = {part: obj["metadata"].get(part, {}) for part in ("labels", "annotations")}
    return {**obj, "metadata": {"name": name or obj["metadata"]["name"], **kept}, **fields}
