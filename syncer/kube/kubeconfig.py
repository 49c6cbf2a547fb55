"""A kubeconfig that somebody else wrote. Nothing in it is run, and no file is read for it."""

import base64
import re
import ssl
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from yarl import URL

from syncer import pki, yamltext
from syncer.kube.endpoint import Endpoint, tls_context
from syncer.kube.errors import Expired, Unusable

_REFUSED = {
    "exec": "would run a command; embed a token or a client certificate",
    "auth-provider": "would run a plugin; embed a token or a client certificate",
    "tokenFile": "is a file path; embed the token",
    "client-certificate": "is a file path; use client-certificate-data",
    "client-key": "is a file path; use client-key-data",
    "certificate-authority": "is a file path; use certificate-authority-data",
    "insecure-skip-tls-verify": "would send credentials to an unverified server",
    "proxy-url": "would send credentials through another host",
    "as": "asks for impersonation, which is not supported",
    "as-groups": "asks for impersonation, which is not supported",
}
# VirtualCluster brackets DNS names as if they were IPv6 addresses.
_BRACKETED_NAME = re.compile(r"(?<=://)\[([^\]:]+)\]")


def parse(data: bytes, correct_server: Callable[[URL], URL] = lambda url: url) -> Endpoint:
    try:
        config = yamltext.load(data)
    except yamltext.BadYaml as error:
        raise Unusable(f"the kubeconfig cannot be read: {error}") from None
    if not isinstance(config, dict):
        raise Unusable("the kubeconfig is empty, or is not a YAML mapping (was it base64-encoded twice?)")
    context = _entry(config, "context", config.get("current-context"))
    cluster = _entry(config, "cluster", context.get("cluster"))
    user = _entry(config, "user", context.get("user"))
    for section in (cluster, user):
        for key, why in _REFUSED.items():
            if section.get(key) and str(section[key])[:6].lower() not in ("false", "no"):
                raise Unusable(f"the kubeconfig is unsafe: {key} {why}")

    server = correct_server(_server(_text(cluster, "server")))
    authority = _decoded(cluster, "certificate-authority-data").decode("ascii", "ignore")
    identity, token = _identity(user), _text(user, "token")
    if not identity and not token:
        raise Unusable("the kubeconfig's user has neither a token nor client-certificate-data")
    if not (token.isascii() and token.isprintable()):
        raise Unusable("the kubeconfig's token has characters that no token has")
    try:
        tls = tls_context(authority, identity)
    except (ssl.SSLError, ValueError) as error:
        raise Unusable(
            "the kubeconfig's certificate-authority-data, client-certificate-data and client-key-data "
            f"are not PEM that belongs together ({error})"
        ) from None

    async def bearer() -> str:
        return f"Bearer {token}"

    name = _text(cluster, "tls-server-name") or None
    return Endpoint(str(server).rstrip("/"), tls, authority, bearer if token else None, name)


def _entry(config: dict[str, Any], kind: str, name: object) -> dict[str, Any]:
    listed = config.get(f"{kind}s")
    entries = [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list) else []
    found = [entry.get(kind) for entry in entries if not name or entry.get("name") == name]
    if len(found) > 1 and not name:
        raise Unusable(f"the kubeconfig has several {kind}s, and current-context does not choose one")
    if len(found) != 1 or not isinstance(found[0], dict):
        raise Unusable(f"the kubeconfig has no {kind}" + (f" named {name!r:.80}" if name else ""))
    return found[0]


def _text(section: dict[str, Any], key: str) -> str:
    value = section.get(key) or ""
    if not isinstance(value, str):
        raise Unusable(f"the kubeconfig's {key} is not text")
    return value.strip()


def _decoded(section: dict[str, Any], key: str) -> bytes:
    try:
        return base64.b64decode("".join(_text(section, key).split()), validate=True)
    except ValueError:
        raise Unusable(f"the kubeconfig's {key} is not base64") from None


def _server(text: str) -> URL:
    try:
        url = URL(_BRACKETED_NAME.sub(r"\1", text))
        host = url.host
    except ValueError:
        raise Unusable("the kubeconfig's server is not a URL") from None
    if url.scheme == "http":
        raise Unusable("the kubeconfig is unsafe: its server is plain http; use https")
    if url.scheme != "https" or not host or url.user or url.password or url.query_string or url.fragment:
        raise Unusable("the kubeconfig's server must be https://host[:port][/path]")
    return url


def _identity(user: dict[str, Any]) -> pki.KeyPair | None:
    pair = pki.KeyPair(_decoded(user, "client-certificate-data"), _decoded(user, "client-key-data"))
    if not pair.cert:
        return None
    try:
        ends = pair.certificate.not_valid_after_utc
    except ValueError:
        raise Unusable("the kubeconfig's client-certificate-data is not a PEM certificate") from None
    if ends < datetime.now(UTC):
        raise Expired(f"the kubeconfig's client certificate expired at {ends:%Y-%m-%dT%H:%M:%SZ}")
    return pair
