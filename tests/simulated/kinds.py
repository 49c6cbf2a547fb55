"""What the simulated apiserver knows of each kind: its names, defaults and immutable fields."""

import base64
from datetime import UTC, datetime
from typing import NamedTuple


class Kind(NamedTuple):
    api_version: str
    name: str
    plural: str
    has_status: bool = False  # as a subresource
    is_custom: bool = False

    @property
    def group(self):
        return self.api_version.rpartition("/")[0]

    @property
    def resource(self):
        """Its name in the store, which is the same in every version."""
        return f"{self.plural}.{self.group}" if self.is_custom else self.plural


BUILT_IN = [
    Kind("v1", "Namespace", "namespaces"),
    Kind("v1", "ConfigMap", "configmaps"),
    Kind("v1", "Secret", "secrets"),
    Kind("v1", "Event", "events"),
    Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", has_status=True),
    Kind("v1", "PersistentVolume", "persistentvolumes", has_status=True),
    Kind("v1", "ResourceQuota", "resourcequotas", has_status=True),
    Kind("v1", "LimitRange", "limitranges"),
    Kind("v1", "Pod", "pods", has_status=True),
    Kind("apps/v1", "StatefulSet", "statefulsets", has_status=True),
    Kind("apps/v1", "Deployment", "deployments", has_status=True),
    Kind("storage.k8s.io/v1", "StorageClass", "storageclasses"),
    Kind("storage.k8s.io/v1", "VolumeAttributesClass", "volumeattributesclasses"),
    Kind("storage.k8s.io/v1", "CSIDriver", "csidrivers"),
    Kind("storage.k8s.io/v1", "CSINode", "csinodes"),
    Kind("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles"),
    Kind("rbac.authorization.k8s.io/v1", "Role", "roles"),
    Kind("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings"),
    Kind("coordination.k8s.io/v1", "Lease", "leases"),
    Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions"),
    Kind(
        "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"
    ),
]
IMMUTABLE = {"storageclasses": ("provisioner", "parameters", "reclaimPolicy", "volumeBindingMode")}
SERVER_OWNED = ("uid", "resourceVersion", "creationTimestamp", "deletionTimestamp", "managedFields")
_MANAGED = ("labels", "annotations", "finalizers", "ownerReferences")
_WEBHOOK_DEFAULTS = {
    "failurePolicy": "Fail",
    "matchPolicy": "Equivalent",
    "namespaceSelector": {},
    "objectSelector": {},
    "timeoutSeconds": 10,
}


class Refusal(Exception):
    def __init__(self, code, reason, message, details=None):
        self.code = code
        self.status = {
            "kind": "Status",
            "apiVersion": "v1",
            "metadata": {},
            "status": "Failure",
            "message": message,
            "reason": reason,
            **({} if details is None else {"details": details}),
            "code": code,
        }


def defined_by(definition):
    """The kinds that a CRD has served, one for each version."""
    spec, names = definition["spec"], definition["spec"]["names"]
    return [
        Kind(
            f"{spec['group']}/{version['name']}",
            names["kind"],
            names["plural"],
            has_status="status" in version.get("subresources", {}),
            is_custom=True,
        )
        for version in spec["versions"]
        if version["served"]
    ]


def about(kind, name):
    """The `details` by which a Status names an object."""
    return {"name": name, **({"group": kind.group} if kind.group else {}), "kind": kind.plural}


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def typed(kind, item):
    """Objects are stored as a list shows them, without their type."""
    return {"kind": kind.name, "apiVersion": kind.api_version, **item}


def with_defaults(resource, body):
    item = _without_empty(body, "kind", "apiVersion")
    item["metadata"] = _without_empty(body.get("metadata", {}), *SERVER_OWNED)
    if resource == "storageclasses":
        return {"reclaimPolicy": "Delete", "volumeBindingMode": "Immediate", **item}
    if resource == "persistentvolumeclaims":
        return {
            "status": {"phase": "Pending"},
            **item,
            "spec": merged({"volumeMode": "Filesystem"}, item["spec"]),
        }
    if resource == "customresourcedefinitions":
        return {**item, "status": {"conditions": [{"type": "Established", "status": "True"}]}}
    if resource == "secrets":
        encoded = {
            key: base64.b64encode(text.encode()).decode() for key, text in item.pop("stringData", {}).items()
        }
        return {"type": "Opaque", **item, "data": item.get("data", {}) | encoded}
    if resource == "validatingwebhookconfigurations":
        item["webhooks"] = [
            {**_WEBHOOK_DEFAULTS, **hook, "rules": [{"scope": "*", **rule} for rule in hook["rules"]]}
            for hook in item.get("webhooks", ())
        ]
    return item


def _without_empty(fields, *dropped):
    return {key: value for key, value in fields.items() if value not in (None, {}, []) and key not in dropped}


def managed_fields(kind, old, new, manager):
    """Whoever changes a field takes it from its other managers."""
    before, after = (dict(_leaves(_manageable(item))) for item in (old, new))
    changed = {path for path, value in after.items() if path not in before or before[path] != value}
    entries = {entry["manager"]: entry for entry in old["metadata"].get("managedFields", ())}
    owned = {
        name: (dict(_leaves(entry["fieldsV1"], prefix="")).keys() & after.keys()) - changed
        for name, entry in entries.items()
    }
    if changed:
        owned[manager] = owned.get(manager, set()) | changed
        entries[manager] = {
            "manager": manager,
            "operation": "Update",
            "apiVersion": kind.api_version,
            "time": now(),
            "fieldsType": "FieldsV1",
        }
    return [{**entry, "fieldsV1": _tree(owned[name])} for name, entry in entries.items() if owned[name]]


def _manageable(item):
    return {**item, "metadata": {key: item["metadata"][key] for key in _MANAGED if key in item["metadata"]}}


def _leaves(fields, prefix="f:", path=()):
    for key, value in fields.items():
        if value and isinstance(value, dict):
            yield from _leaves(value, prefix, (*path, prefix + key))
        elif key != "metadata":
            yield (*path, prefix + key), value


def _tree(paths):
    root = {}
    for path in sorted(paths):
        node = root
        for key in path:
            node = node.setdefault(key, {})
    return root


def merged(target, patch):
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result
