"""The webhook configuration that super should have for `claims: enforce`."""

import re
from collections.abc import Iterable

from yarl import URL

from syncer.rules import objects
from syncer.rules.objects import Json
from syncer.rules.webhook import webhooks

NAME = "class-syncer-claims"
TOKEN_BYTES = 20
# The daemon's namespace. The name is the same for every installation, and one must not undo another's.
INSTALLATION = "class-syncer/namespace"
_PROBE_LABEL = "class-syncer/probe"
_TOKEN = re.compile(rf"/claims-([0-9a-f]{{{2 * TOKEN_BYTES}}})\Z")
_IS_EPHEMERAL_CLAIM = (
    "request.kind.kind != 'Pod' && has(object.metadata.ownerReferences) "
    "&& object.metadata.ownerReferences.exists(owner, owner.kind == 'Pod')"
)
_GAINS_A_CLASS = " || ".join(
    f"(has(object.{field}) && !(has(oldObject.{field}) && oldObject.{field} == object.{field}))"
    for field in ("spec.storageClassName", "spec.volumeAttributesClassName")
)
_ASKS_FOR_A_CLASS = (
    "request.kind.kind == 'Pod' "
    "? has(object.spec.volumes) "
    "&& object.spec.volumes.exists(volume, has(volume.ephemeral) || has(volume.csi)) "
    f": request.operation == 'CREATE' || {_GAINS_A_CLASS}"
)


def name_for(shard: int) -> str:
    return f"{NAME}-{shard}" if shard else NAME


def shard_of(name: str) -> int | None:
    """None if no shard's configuration has this name."""
    found = re.fullmatch(rf"{NAME}(?:-(\d+))?", name)
    return int(found[1] or 0) if found else None


def installation_of(configuration: Json) -> str | None:
    return objects.annotations(configuration).get(INSTALLATION)


def belongs_to(configuration: Json, namespace: str) -> bool:
    is_named = shard_of(objects.name_of(configuration)) is not None
    return is_named and installation_of(configuration) in (None, namespace)


def token_in(path: str) -> str | None:
    found = _TOKEN.search(path)
    return found[1] if found else None


def token_of(configuration: Json) -> str | None:
    target = (configuration.get("webhooks") or [{}])[0].get("clientConfig")
    return token_in(objects.dig(target, "url") or objects.dig(target, "service.path") or "")


def wanted(
    url: str, token: str, ca_bundle: bytes, marks: Iterable[tuple[str, str]], found: Json | None
) -> list[Json]:
    """`marks` are the labels and annotations, as (section, key), of which a tenant's object has one."""
    [webhook] = webhooks(f"{url}/claims-{token}", ca_bundle, found)
    is_marked = " || ".join(
        f"(has(object.metadata.{section}) && '{key}' in object.metadata.{section})"
        for section, key in (*marks, ("labels", _PROBE_LABEL))
    )
    changes = {
        "name": "claims.class-syncer.tenancy.x-k8s.io",
        "clientConfig": _by_service(webhook["clientConfig"]),
        "rules": [_rule("persistentvolumeclaims", "CREATE", "UPDATE"), _rule("pods", "CREATE")],
        # With these, no other request waits for the daemon.
        "matchConditions": [
            {"name": "counterpart", "expression": f"{is_marked} || ({_IS_EPHEMERAL_CLAIM})"},
            {"name": "asks-for-a-class", "expression": _ASKS_FOR_A_CLASS},
        ],
    }
    return [webhook | changes]


def without_match_conditions(hooks: list[Json]) -> list[Json]:
    """For an apiserver before 1.28, which drops them, and would call us for every pod and every update.

    An ephemeral volume is then refused when super's controller makes its claim.
    """
    rules = [_rule("persistentvolumeclaims", "CREATE")]
    return [{key: hook[key] for key in hook if key != "matchConditions"} | {"rules": rules} for hook in hooks]


def _rule(resource: str, *operations: str) -> Json:
    groups = {"apiGroups": [""], "apiVersions": ["v1"], "resources": [resource]}
    return {**groups, "operations": list(operations), "scope": "*"}


def _by_service(target: Json) -> Json:
    """Super's apiserver, unlike a tenant's, is usually outside the cluster's DNS."""
    url = URL(target["url"])
    if not (host := re.fullmatch(r"([^.]+)\.([^.]+)\.svc", url.host or "")):
        return target
    service = {"name": host[1], "namespace": host[2], "path": url.path, "port": url.port}
    return {"service": service, **{key: value for key, value in target.items() if key != "url"}}


def probe(shard: int) -> Json:
    """A claim for a dry run, which only this shard's webhook refuses."""
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return {
        "metadata": {"name": f"{name_for(shard)}-probe", "labels": {_PROBE_LABEL: "true"}},
        "spec": {**spec, "storageClassName": ""},
    }
