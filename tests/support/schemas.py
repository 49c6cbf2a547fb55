"""CRDs with several versions, and schema changes whose outcome a real apiserver confirms."""

from tests.support.objects import crd

TEXT = {"type": "string"}
OPEN = {"x-kubernetes-preserve-unknown-fields": True}
EMBEDDED = {"x-kubernetes-embedded-resource": True}


def fields(**properties):
    return {"type": "object", "properties": properties}


def map_of(values):
    return {"type": "object", "additionalProperties": values}


def list_of(items):
    return {"type": "array", "items": items}


def version(name, *names, served=True, storage=False, schema=None):
    schema = schema or fields(spec=fields(**dict.fromkeys(names, TEXT)))
    return {"name": name, "served": served, "storage": storage, "schema": {"openAPIV3Schema": schema}}


def widgets(*versions, labels=None, **spec):
    definition = crd("example.com", "Widget", "widgets", labels=labels)
    definition["spec"] |= {"versions": list(versions), **spec}
    return definition


A, AB = fields(a=TEXT), fields(a=TEXT, b=TEXT)
POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}}

# The schema of field `f` before and after, its value, and what the apiserver then prunes.
PRUNING = [
    (AB, A, {"a": "1"}, None),
    (AB, A, {"b": ""}, ".f.b"),
    (AB, A | OPEN, {"b": "1"}, None),
    (AB, map_of(TEXT), {"b": "1"}, None),
    (list_of(AB), list_of(A), [{"a": "1"}, {}], None),
    (list_of(AB), list_of(A), [{"a": "1"}, {"b": "1"}], ".f[].b"),
    (map_of(AB), map_of(A), {"key": {"a": "1"}}, None),
    (map_of(AB), map_of(A), {"key": {"b": "1"}}, ".f.*.b"),
    (map_of(TEXT), A, {"a": "1"}, None),
    (map_of(TEXT), A, {"key": "1"}, ".f.*"),
    (map_of(A), map_of(True), {"key": {"a": "1"}}, ".f.*.a"),
    (OPEN, A, {"a": "1"}, None),
    (OPEN, A, {"b": "1"}, "the unlisted fields of .f"),
    (OPEN, fields(c=A) | OPEN, {"c": {"a": "1"}, "d": {"b": "1"}}, None),
    (OPEN, fields(c=A) | OPEN, {"c": {"b": "1"}}, "the unlisted fields of .f.c"),
    (list_of(AB), list_of(A) | OPEN, [{"b": "1"}], None),
    (list_of(A) | OPEN, list_of(A), [{"b": "1"}], "the unlisted fields of .f[]"),
    (AB | EMBEDDED, A | EMBEDDED, POD, None),
    (A | EMBEDDED, A, POD, ".f.apiVersion"),
]
