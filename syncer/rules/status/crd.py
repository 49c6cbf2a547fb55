"""The CustomResourceDefinition of TenantStatus, generated from its model."""

from typing import Annotated, Any, Literal, NotRequired, Required, get_args, get_origin, is_typeddict

from syncer.rules.objects import Json
from syncer.rules.status.model import GROUP, KIND, PLURAL, PRINTER_COLUMNS, VERSION, TenantStatus

_DESCRIPTION = "What class-syncer knows of one tenant. The daemon writes it, and editing it steers nothing."
_SCALARS = {str: "string", int: "integer", bool: "boolean"}


def definition() -> Json:
    """It has no status subresource: there is no spec to protect, and a create would take two writes."""
    fields = {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
        "status": _schema(TenantStatus),
    }
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "additionalPrinterColumns": PRINTER_COLUMNS,
        "schema": {"openAPIV3Schema": {"description": _DESCRIPTION, "type": "object", "properties": fields}},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{PLURAL}.{GROUP}", "labels": {"app.kubernetes.io/name": "class-syncer"}},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": KIND, "listKind": f"{KIND}List", "plural": PLURAL, "singular": KIND.lower()},
            "versions": [version],
        },
    }


def _schema(hint: Any) -> Json:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Required, NotRequired):
        return _schema(arguments[0])
    if origin is Annotated:
        schema = _schema(arguments[0])
        for note in arguments[1:]:
            schema |= {"description": note} if isinstance(note, str) else note
        return schema
    if origin is list:
        return {"type": "array", "items": _schema(arguments[0])}
    if is_typeddict(hint):
        fields = {name: _schema(each) for name, each in hint.__annotations__.items()}
        required = [name for name in fields if name in hint.__required_keys__]
        return {"type": "object", "required": required, "properties": fields}
    # A Literal gets no enum, so that a newer daemon may write a value that this CRD does not know.
    return {"type": _SCALARS[str if origin is Literal else hint]}
