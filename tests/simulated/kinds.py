"""What the simulated apiserver knows of each kind: its names, defaults and immutable fields."""

from datetime import UTC, datetime

KINDS = {
    "storageclasses": ("storage.k8s.io/v1", "StorageClass"),
    "validatingwebhookconfigurations": ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
    "namespaces": ("v1", "Namespace"),
    "configmaps": ("v1", "ConfigMap"),
    "events": ("v1", "Event"),
    "persistentvolumeclaims": ("v1", "PersistentVolumeClaim"),
}
IMMUTABLE = {"storageclasses": ("provisioner", "parameters", "reclaimPolicy", "volumeBindingMode")}
SERVER_OWNED = ("uid", "resourceVersion", "creationTimestamp", "deletionTimestamp", "managedFields")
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


def about(resource, name):
    """The `details` by which a Status names an object."""
    group = KINDS[resource][0].rpartition("/")[0]
    return {"name": name, **({"group": group} if group else {}), "kind": resource}


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def typed(resource, item):
    """Objects are stored as a list shows them, without their type."""
    version, kind = KINDS[resource]
    return {"kind": kind, "apiVersion": version, **item}


def with_defaults(resource, body):
    item = _without_empty(body, "kind", "apiVersion")
    item["metadata"] = _without_empty(body.get("metadata", {}), *SERVER_OWNED)
    if resource == "storageclasses":
        return {"reclaimPolicy": "Delete", "volumeBindingMode": "Immediate", **item}
    if resource == "persistentvolumeclaims":
        return {"status": {"phase": "Pending"}, **item, "spec": {"volumeMode": "Filesystem", **item["spec"]}}
    if resource == "validatingwebhookconfigurations":
        item["webhooks"] = [
            {**_WEBHOOK_DEFAULTS, **hook, "rules": [{"scope": "*", **rule} for rule in hook["rules"]]}
            for hook in item.get("webhooks", ())
        ]
    return item


def _without_empty(fields, *dropped):
    return {key: value for key, value in fields.items() if value not in (None, {}, []) and key not in dropped}


def managed_fields(resource, item, manager):
    """These make up much of a real object's size, which the daemon has to parse."""
    owned = {key: value for key, value in item["metadata"].items() if key in ("labels", "annotations")}
    return [
        {
            "manager": manager,
            "operation": "Update",
            "apiVersion": KINDS[resource][0],
            "time": now(),
            "fieldsType": "FieldsV1",
            "fieldsV1": _field_set({**item, "metadata": owned}),
        }
    ]


def _field_set(value):
    return {f"f:{key}": _field_set(inner) for key, inner in value.items()} if isinstance(value, dict) else {}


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
