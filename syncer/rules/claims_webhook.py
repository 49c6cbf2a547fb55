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


def name_for(shard: int) -> str:
    return f"{NAME}-{shard}" if shard else NAME


def installation_of(configuration: Json) -> str | None:
    return objects.annotations(configuration).get(INSTALLATION)


def belongs_to(configuration: Json, namespace: str) -> bool:
    is_named = re.fullmatch(rf"{NAME}(-\d+)?", objects.name_of(configuration))
    return bool(is_named) and installation_of(configuration) in (None, namespace)


def token_in(path: str) -> str | None:
    found = _TOKEN.search(path)
    return found[1] if found else None


def token_of(configuration: Json) -> str | None:
    target = (configuration.get("webhooks") or [{}])[0].get("clientConfig")
    return token_in(objects.dig(target, "url") or objects.dig(target, "service.path") or "")


def wanted(
    url: str, token: str, ca_bundle: bytes, marks: Iterable[tuple[str, str]], found: Json | None
) -> list[Json]:
    """`marks` are the labels and annotations, as (section, key), of which a counterpart has at least one."""
    [webhook] = webhooks(f"{url}/claims-{token}", ca_bundle, found)
    # With this, other claims do not wait for a daemon that hangs.
    is_marked = " || ".join(
        f"(has(object.metadata.{section}) && '{key}' in object.metadata.{section})"
        for section, key in (*marks, ("labels", _PROBE_LABEL))
    )
    changes = {
        "name": "claims.class-syncer.tenancy.x-k8s.io",
        "clientConfig": _by_service(webhook["clientConfig"]),
        "rules": [rule for rule in webhook["rules"] if rule["resources"] == ["persistentvolumeclaims"]],
        "matchConditions": [{"name": "counterpart", "expression": is_marked}],
    }
    return [webhook | changes]


def _by_service(target: Json) -> Json:
    """Super's apiserver, unlike a tenant's, is usually outside the cluster's DNS."""
    url = URL(target["url"])
    if not (host := re.fullmatch(r"([^.]+)\.([^.]+)\.svc", url.host or "")):
        return target
    service = {"name": host[1], "namespace": host[2], "path": url.path, "port": url.port}
    return {"service": service, **{key: value for key, value in target.items() if key != "url"}}


def is_aligned(found: Json, hooks: list[Json]) -> bool:
    """An apiserver older than 1.28 drops matchConditions."""
    older = [{key: value for key, value in hook.items() if key != "matchConditions"} for hook in hooks]
    return found.get("webhooks") in (hooks, older)


def probe(shard: int) -> Json:
    """A claim for a dry run, which only this shard's webhook refuses."""
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return {
        "metadata": {"name": f"{name_for(shard)}-probe", "labels": {_PROBE_LABEL: "true"}},
        "spec": {**spec, "storageClassName": ""},
    }
