"""What vcluster and super's controllers would do. The sandbox runs only apiservers, so the tour does it.

Each tenant stands for a vcluster of its name, in a namespace of that name.
"""

import json
import shlex

from syncer.kube.client import Json
from syncer.sandbox.binaries import SandboxError
from syncer.sandbox.planes import ControlPlane


def run(plane: ControlPlane, *words: str, body: Json | None = None) -> str:
    if (result := plane.kubectl(*words, stdin=json.dumps(body) if body else "")).returncode:
        raise SandboxError(f"kubectl {shlex.join(words)} failed: {result.stderr}")
    return result.stdout


def register(in_super: ControlPlane, tenant: ControlPlane) -> None:
    name = tenant.name
    metadata = {"name": f"vc-{name}", "namespace": name, "labels": {"app": "vcluster", "vcluster-name": name}}
    secret = {"metadata": metadata, "stringData": {"config": tenant.kubeconfig.read_text()}}
    run(in_super, "create", "namespace", name)
    run(in_super, "create", "-f", "-", body={"apiVersion": "v1", "kind": "Secret", **secret})


def put_quota_in_force(in_super: ControlPlane, namespace: str, name: str) -> None:
    """For a namespace that holds no claims."""
    hard = json.loads(run(in_super, "-n", namespace, "get", "quota", name, "-o", "json"))["spec"]["hard"]
    _set_status(in_super, namespace, f"quota/{name}", {"hard": hard, "used": dict.fromkeys(hard, "0")})


def provision(in_super: ControlPlane, tenant: ControlPlane, name: str) -> None:
    """Copies a claim into super, where it must fit the quota, and binds it on both sides."""
    claim = json.loads(run(tenant, "get", "pvc", name, "-o", "json"))
    origin = {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
    metadata = {
        "name": (copy := f"{name}-x-{origin['namespace']}-x-{tenant.name}"),
        "labels": {"vcluster.loft.sh/managed-by": tenant.name},
        "annotations": {f"vcluster.loft.sh/object-{key}": value for key, value in origin.items()},
    }
    run(in_super, "-n", tenant.name, "create", "-f", "-", body={**claim, "metadata": metadata})
    spec, volume = claim["spec"], json.dumps({"spec": {"volumeName": f"pv-{name}"}})
    bound = {"phase": "Bound", "capacity": spec["resources"]["requests"], "accessModes": spec["accessModes"]}
    for plane, namespace, each in ((in_super, tenant.name, copy), (tenant, origin["namespace"], name)):
        run(plane, "-n", namespace, "patch", "pvc", each, "-p", volume)
        _set_status(plane, namespace, f"pvc/{each}", bound)


def _set_status(plane: ControlPlane, namespace: str, what: str, status: Json) -> None:
    patch = json.dumps({"status": status})
    run(plane, "-n", namespace, "patch", what, "--subresource=status", "--type=merge", "-p", patch)
