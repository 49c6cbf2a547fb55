"""The fields of a kubeconfig, the operator's or a tenant's. No error quotes a possible credential."""

import base64
import re
import ssl
from datetime import UTC, datetime
from typing import Any

from yarl import URL

from syncer import pki
from syncer.kube.endpoint import tls_context
from syncer.kube.errors import Expired, Unusable

Section = dict[str, Any]

IMPERSONATION = ("as", "as-uid", "as-groups", "as-user-extra")
_MAX_ADDRESS = 512  # encoding an international host name takes quadratic time
_FALSE = ("false", "no", "n", "off")
_HOST_NAME = re.compile(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9a-fA-F:.]+", re.ASCII)
# VirtualCluster brackets DNS names as if they were IPv6 addresses.
_BRACKETED_NAME = re.compile(r"(?<=://)\[([^\]:]+)\]")


def named(config: Section, kind: str) -> dict[str, Section]:
    """The clusters, users or contexts, by name."""
    listed, found = config.get(f"{kind}s"), {}
    for entry in listed if isinstance(listed, list) else ():
        if isinstance(entry, dict):
            name, section = text(entry, "name", strip=False), entry.get(kind)
            if name in found:
                raise Unusable(f"the kubeconfig has two {kind}s named {name[:80]!r}")
            found[name] = section if isinstance(section, dict) else {}
    return found


def chosen(sections: dict[str, Section], kind: str, name: str) -> Section:
    if name not in sections:
        raise Unusable(f"the kubeconfig has no {kind}" + (f" named {name[:80]!r}" if name else ""))
    return sections[name]


def text(section: Section, key: str, *, strip: bool = True) -> str:
    value = section.get(key) or ""
    if not isinstance(value, str) or "\0" in value:
        raise Unusable(f"the kubeconfig's {key} is not text")
    return value.strip() if strip else value


def is_true(section: Section, key: str) -> bool:
    value = section.get(key)
    return bool(value) and not (isinstance(value, str) and value.lower() in _FALSE)


def decoded(section: Section, key: str) -> bytes:
    try:
        return base64.b64decode(text(section, key).encode().translate(None, b" \t\r\n"), validate=True)
    except ValueError:
        raise Unusable(f"the kubeconfig's {key} is not base64") from None


def server(cluster: Section) -> URL:
    """An http or https URL."""
    written = text(cluster, "server")
    if len(written) > _MAX_ADDRESS:
        raise Unusable(f"the kubeconfig's server is longer than the limit of {_MAX_ADDRESS} characters")
    if written and "://" not in written:
        # kubectl takes this for plain http, and sends no credentials.
        raise Unusable("the kubeconfig's server has no scheme; it must be https://host[:port][/path]")
    try:
        url = URL(_BRACKETED_NAME.sub(r"\1", written))
        host = url.host
    except ValueError:
        raise Unusable("the kubeconfig's server is not a URL") from None
    extras = url.user or url.password or url.query_string or url.fragment
    if url.scheme not in ("http", "https") or not host or extras:
        raise Unusable("the kubeconfig's server must be https://host[:port][/path]")
    return url


def server_name(cluster: Section) -> str | None:
    name = text(cluster, "tls-server-name")
    if name and (len(name) > 253 or not _HOST_NAME.fullmatch(name)):
        raise Unusable("the kubeconfig's tls-server-name is not a host name")
    return name or None


def checked_token(token: str) -> str:
    if not (token.isascii() and token.isprintable()):
        raise Unusable("the kubeconfig's token has characters that no token has")
    return token


def identity(cert: bytes, key: bytes, max_rsa_bits: int = pki.MAX_RSA_BITS) -> pki.KeyPair | None:
    """The client certificate with its chain, and its key, without whatever else their PEM holds."""
    if not cert:
        return None
    pair = pki.KeyPair(b"".join(pki.certificates(cert)), b"".join(pki.keys(key)[:1]))
    try:
        ends = pair.certificate.not_valid_after_utc
    except pki.MALFORMED:
        raise Unusable("the kubeconfig's client certificate is not a PEM certificate") from None
    if ends < datetime.now(UTC):
        raise Expired(f"the kubeconfig's client certificate expired at {ends:%Y-%m-%dT%H:%M:%SZ}")
    if not key:
        raise Unusable("the kubeconfig has a client certificate and no client key")
    try:
        pki.private_key(pair.key, max_rsa_bits)
    except pki.BadKey as error:
        raise Unusable(f"the kubeconfig's client key {error}") from None
    return pair


def authority(bundle: bytes) -> str:
    """The certificates in a bundle. Empty for no bundle, which means the system's."""
    found = b"".join(pki.certificates(bundle)).decode("ascii", "ignore")
    if bundle and not found:
        raise Unusable("the kubeconfig's certificate authority is not PEM, or holds no certificate")
    return found


def tls(authority: str, identity: pki.KeyPair | None) -> ssl.SSLContext:
    try:
        return tls_context(authority, identity)
    except ssl.SSLError as error:
        raise Unusable(
            "the kubeconfig's certificate authority, client certificate and client key "
            f"are not PEM that belongs together ({error})"
        ) from None
