"""The webhook configuration that a tenant should have."""

import base64

from syncer.rules import objects
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.objects import Json

_NAMESPACE_NAME = "kubernetes.io/metadata.name"


def webhooks(url: str, ca_bundle: bytes, found: Json | None = None) -> list[Json]:
    """With every default spelled out, so that what the server stores compares equal.

    With no `ca_bundle`, the apiserver uses the system's roots.
    """

    def rule(group: str, resource: str, *operations: str) -> Json:
        groups = {"apiGroups": [group], "apiVersions": ["v1"], "resources": [resource]}
        return {**groups, "operations": list(operations), "scope": "*"}

    trust = {"caBundle": base64.b64encode(ca_bundle).decode()} if ca_bundle else {}
    webhook = {
        "name": "class-syncer.tenancy.x-k8s.io",
        "clientConfig": {"url": url, **trust},
        "rules": [
            rule(STORAGE_CLASS.group, STORAGE_CLASS.plural, "CREATE", "UPDATE", "DELETE"),
            rule("", "persistentvolumeclaims", "CREATE"),
            rule("apps", "statefulsets", "CREATE"),  # its claim templates cannot change afterwards
        ],
        "failurePolicy": "Ignore",
        "timeoutSeconds": 2,
        "sideEffects": "NoneOnDryRun",
        "admissionReviewVersions": ["v1"],
        "matchPolicy": "Equivalent",
        "namespaceSelector": _namespace_selector(found),
        "objectSelector": {},
    }
    return [webhook]


def _namespace_selector(found: Json | None) -> Json:
    """Managed platforms such as AKS exempt their own namespaces from every webhook, and do so again after
    each write. Such a selector stays, as long as it admits an ordinary namespace.
    """
    hooks = (found or {}).get("webhooks")
    selector = objects.dig(hooks[0], "namespaceSelector") if isinstance(hooks, list) and hooks else None
    rules = objects.dig(selector, "matchExpressions")
    if not isinstance(rules, list) or objects.dig(selector, "matchLabels"):
        return {}
    return {"matchExpressions": rules} if all(map(_only_exempts, rules)) else {}


def _only_exempts(rule: object) -> bool:
    key, operator, values = (objects.dig(rule, field) for field in ("key", "operator", "values"))
    if operator == "DoesNotExist":
        return bool(key != _NAMESPACE_NAME)  # every namespace has this label
    if operator != "NotIn" or not isinstance(values, list):
        return False
    return not (key == _NAMESPACE_NAME and "default" in values)
