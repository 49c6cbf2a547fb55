"""A tenant's kubeconfig. Nothing in it is run, no file is read for it, and its cost is bounded."""

from collections.abc import Callable

from yarl import URL

from syncer import yamltext
from syncer.kube.auth import fields
from syncer.kube.auth.fields import Section
from syncer.kube.endpoint import Endpoint
from syncer.kube.errors import Unusable

_REFUSED = {
    "exec": "would run a command; embed a token or a client certificate",
    "auth-provider": "would run a plugin; embed a token or a client certificate",
    "tokenFile": "is a file path; embed the token",
    "client-certificate": "is a file path; use client-certificate-data",
    "client-key": "is a file path; use client-key-data",
    "certificate-authority": "is a file path; use certificate-authority-data",
    "proxy-url": "would send credentials through another host",
    **dict.fromkeys(fields.IMPERSONATION, "asks for impersonation, which is not supported"),
}
# Parsing runs on the event loop. These keep the worst kubeconfig to about 100 ms.
_MAX_NODES = 5000  # over 100 contexts, each with its cluster and user
_MAX_TOKEN_KIB = 64
_MAX_RSA_BITS = 6144  # with a crafted key, one signature at 8,192 bits takes 175 ms
# For each field, the most KiB once decoded and the most PEM blocks. A bundle of all public CAs fits.
_PEM_LIMITS = {
    "certificate-authority-data": (256, 200),
    "client-certificate-data": (32, 10),
    "client-key-data": (32, 10),
}


def parse(data: bytes, correct_server: Callable[[URL], URL] = lambda url: url) -> Endpoint:
    cluster, user = _current(data)
    for section in (cluster, user):
        for key, why in _REFUSED.items():
            if section.get(key):
                raise Unusable(f"the kubeconfig is unsafe: {key} {why}")
    if fields.is_true(cluster, "insecure-skip-tls-verify"):
        raise Unusable("the kubeconfig is unsafe: insecure-skip-tls-verify would trust an unverified server")
    server = fields.server(cluster)
    if server.scheme == "http":
        raise Unusable("the kubeconfig is unsafe: its server is plain http; use https")

    authority = fields.authority(_pem(cluster, "certificate-authority-data"))
    cert, key_pem = _pem(user, "client-certificate-data"), _pem(user, "client-key-data")
    identity = fields.identity(cert, key_pem, _MAX_RSA_BITS)
    token = fields.checked_token(fields.text(user, "token"))
    if not identity and not token:
        raise Unusable("the kubeconfig's user has neither a token nor client-certificate-data")
    if len(token) > _MAX_TOKEN_KIB * 1024:
        raise Unusable(f"the kubeconfig's token is larger than the limit of {_MAX_TOKEN_KIB} KiB")

    async def bearer() -> str:
        return f"Bearer {token}"

    return Endpoint(
        str(correct_server(server)).rstrip("/"),
        fields.tls(authority, identity),
        authority,
        bearer if token else None,
        fields.server_name(cluster),
    )


def _current(data: bytes) -> tuple[Section, Section]:
    """The current context's cluster and user."""
    try:
        config = yamltext.load(data, max_nodes=_MAX_NODES)
    except yamltext.BadYaml as error:
        raise Unusable(f"the kubeconfig cannot be read: {error}") from None
    if not isinstance(config, dict):
        raise Unusable("the kubeconfig is empty, or is not a YAML mapping (was it base64-encoded twice?)")
    context = _entry(config, "context", fields.text(config, "current-context", strip=False))
    cluster, user = (
        _entry(config, kind, fields.text(context, kind, strip=False)) for kind in ("cluster", "user")
    )
    return cluster, user


def _entry(config: Section, kind: str, name: str) -> Section:
    """Without a name, the only one."""
    sections = fields.named(config, kind)
    if not name and name not in sections:
        if len(sections) > 1:
            raise Unusable(f"the kubeconfig has several {kind}s, and current-context does not choose one")
        name = next(iter(sections), "")
    return fields.chosen(sections, kind, name)


def _pem(section: Section, key: str) -> bytes:
    data, (kib, blocks) = fields.decoded(section, key), _PEM_LIMITS[key]
    if len(data) > kib * 1024 or data.count(b"-----BEGIN ") > blocks:
        raise Unusable(f"the kubeconfig's {key} passes the limit of {kib} KiB or {blocks} PEM blocks")
    return data
