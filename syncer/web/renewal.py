"""The content of the webhook's Secret, and when each part is renewed. Later releases must read it.

`ca.crt` and `ca.key` hold the authorities in the same order, oldest first; `tls.crt` and `tls.key` the
serving pair. A new authority sits in `ca.crt` for a day before it signs, so every tenant trusts it by then.

What cannot be used may be somebody's only copy of a key. Before it is replaced, both halves of its pair are
copied to names such as `ca.crt.kept-DIGEST` and `ca.key.kept-DIGEST`, which only a person deletes.
"""

import hashlib
import ssl
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

import structlog
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.x509.oid import ExtendedKeyUsageOID

from syncer import pki
from syncer.kube.errors import OverLimit
from syncer.pki import KeyPair

IN_USE = ("ca.crt", "ca.key", "tls.crt", "tls.key")
MAX_KEPT = 32  # pairs
_KEPT = ".kept-"
_SERVING_NAME = "class-syncer"
CA_LIFETIME = timedelta(days=3650)
SERVING_LIFETIME = timedelta(days=365)
_CA_RENEWED_BEFORE = 2 * SERVING_LIFETIME
_SERVING_RENEWED_BEFORE = SERVING_LIFETIME / 3
_TRUSTED_AFTER = timedelta(days=1)
_MAX_AUTHORITIES = 8  # renewal needs two
_UNDERSTOOD = (x509.BasicConstraints, x509.KeyUsage, x509.ExtendedKeyUsage, x509.SubjectAlternativeName)
log = structlog.get_logger()


def is_usable(pair: KeyPair) -> bool:
    """Whether a server can be given this pair, and its expiry be read."""
    try:
        pki.load_into(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), pair)
        return bool(pair.certificate.not_valid_after_utc)
    except (ssl.SSLError, *pki.MALFORMED):
        return False


def renewed(data: Mapping[str, bytes], host: str, now: datetime) -> dict[str, bytes]:
    """The same content, unless something is missing, damaged or near its end. Each change is logged.

    Raises OverLimit if a key must be replaced and there is no room to keep a copy.
    """
    authorities = _authorities(data, now)
    if not authorities or authorities[-1].certificate.not_valid_after_utc - now < _CA_RENEWED_BEFORE:
        reason = "the newest one ends within two years" if authorities else "the Secret has no usable one"
        log.info("making an authority for the webhook", reason=reason)
        new = pki.issue(f"class-syncer CA {now:%Y-%m-%d}", now, CA_LIFETIME)
        authorities = [*authorities, new][-_MAX_AUTHORITIES:]
    trusted = [ca for ca in authorities if now - ca.certificate.not_valid_before_utc > _TRUSTED_AFTER]
    signer = trusted[-1] if trusted else authorities[0]

    serving = KeyPair(data.get("tls.crt", b""), data.get("tls.key", b""))
    problem = _problem(serving, now, is_authority=False) if serving.cert else "it is missing"
    if not problem and not any(_signed(serving, ca) for ca in authorities):
        problem = "no authority in the Secret signed it"
    # Keep the existing hosts: other shards, or replicas of another version, may serve under them.
    hosts = set() if problem else {name for name in serving.hosts if name.isascii()}
    is_disposable = not problem and _is_ours(serving)
    result = dict(data)
    if problem := problem or _why_due(serving, host, signer if trusted else None, now):
        if not is_disposable:
            result |= _kept(result, "tls", problem)
        log.info("issuing the webhook's certificate", reason=problem)
        serving = pki.issue(_SERVING_NAME, now, SERVING_LIFETIME, signer=signer, hosts={*hosts, host})
    certs, keys = [ca.cert for ca in authorities], [ca.key for ca in authorities]
    if _has_more(data.get("ca.crt", b""), certs) or _has_more(data.get("ca.key", b""), keys):
        result |= _kept(result, "ca", "not all of it can be used")
    return result | {
        "ca.crt": b"".join(certs),
        "ca.key": b"".join(keys),
        "tls.crt": serving.cert,
        "tls.key": serving.key,
    }


def _is_ours(serving: KeyPair) -> bool:
    return (
        serving.certificate.subject.rfc4514_string() == f"CN={_SERVING_NAME}"
        and not _has_more(serving.key, pki.keys(serving.key)[:1])
        and not _has_more(serving.cert, pki.certificates(serving.cert)[:1])
    )


def _has_more(content: bytes, blocks: Iterable[bytes]) -> bool:
    """Whether it holds anything but these PEM blocks. What does not parse may be a key too."""
    for block in blocks:
        content = content.replace(block.strip(), b"")
    return bool(content.strip())


def _kept(data: Mapping[str, bytes], pair: str, reason: str) -> dict[str, bytes]:
    """Copies of both halves of a pair. They are named by content, so every replica makes the same."""
    halves = {name: data[name] for name in (f"{pair}.crt", f"{pair}.key") if data.get(name, b"").strip()}
    if not halves:
        return {}
    digest = hashlib.sha256(repr(halves).encode()).hexdigest()[:12]
    earlier = {name.partition(_KEPT)[2] for name in data if _KEPT in name}
    if digest not in earlier and len(earlier) >= MAX_KEPT:
        raise OverLimit(
            f"{pair}.crt and {pair}.key must be replaced ({reason}), and the Secret is at its limit of "
            f"{MAX_KEPT} kept pairs; delete the *{_KEPT}* entries that you do not need"
        )
    copies = {f"{name}{_KEPT}{digest}": content for name, content in halves.items()}
    log.warning("keeping what is replaced in the webhook's Secret", kept_as=list(copies), reason=reason)
    return copies


def _authorities(data: Mapping[str, bytes], now: datetime) -> list[KeyPair]:
    """The usable CAs. Every key is tried with each, so that one stray entry does not invalidate the rest."""
    certs, keys = pki.certificates(data.get("ca.crt", b"")), pki.keys(data.get("ca.key", b""))
    if data.get("ca.crt") and not 0 < len(certs) <= _MAX_AUTHORITIES:
        reason = f"it holds {len(certs)} PEM certificates, not 1 to {_MAX_AUTHORITIES}"
        log.warning("rewriting ca.crt in the webhook's Secret", reason=reason)
    found = []
    for position, cert in list(enumerate(certs, 1))[-_MAX_AUTHORITIES:]:
        pairs = (KeyPair(cert, key) for key in keys[-_MAX_AUTHORITIES:])
        pair = next(filter(_has_its_key, pairs), KeyPair(cert, b""))
        if problem := _problem(pair, now, is_authority=True):
            log.warning("dropping an authority from the webhook's Secret", position=position, reason=problem)
        else:
            found.append(pair)
    return found


def _has_its_key(pair: KeyPair) -> bool:
    try:
        return pki.private_key(pair.key).public_key() == pair.certificate.public_key()
    except pki.MALFORMED:
        return False


def _problem(pair: KeyPair, now: datetime, *, is_authority: bool) -> str | None:
    """Why an apiserver would not accept this certificate, or one that it signs."""
    try:
        certificate = pair.certificate
        starts, ends = certificate.not_valid_before_utc, certificate.not_valid_after_utc
        extensions, subject = certificate.extensions, certificate.subject
    except pki.MALFORMED:
        return "it is not a well-formed certificate"
    if not _has_its_key(pair) or not is_usable(pair):
        return "its key is missing, encrypted, too weak or of an unsupported type"
    if starts > now + pki.CLOCK_SKEW or ends <= now:
        return "it has expired, or is not valid yet"
    purposes = pki.extension(certificate, x509.ExtendedKeyUsage)
    if purposes is not None and ExtendedKeyUsageOID.SERVER_AUTH not in purposes:
        return "it is not for servers"
    if pki.extension(certificate, x509.NameConstraints) or any(
        extension.critical and not isinstance(extension.value, _UNDERSTOOD) for extension in extensions
    ):
        return "it has name constraints, or an unknown critical extension"
    if is_authority:
        basic = pki.extension(certificate, x509.BasicConstraints)
        usage = pki.extension(certificate, x509.KeyUsage)
        if not (subject and basic and basic.ca) or (usage and not usage.key_cert_sign):
            return "it is not a CA"
        if not _can_sign(pair, now):
            return "what it signs does not verify"
    return None


def _can_sign(authority: KeyPair, now: datetime) -> bool:
    try:
        return _signed(pki.issue("trial", now, SERVING_LIFETIME, signer=authority), authority)
    except pki.MALFORMED:
        return False


def _signed(pair: KeyPair, authority: KeyPair) -> bool:
    try:
        pair.certificate.verify_directly_issued_by(authority.certificate)
    except (InvalidSignature, *pki.MALFORMED):
        return False
    return True


def _why_due(serving: KeyPair, host: str, signer: KeyPair | None, now: datetime) -> str | None:
    if host not in serving.hosts:
        return f"it does not name {host}"
    if serving.certificate.not_valid_after_utc - now < _SERVING_RENEWED_BEFORE:
        return "it is near its end"
    if signer and not _signed(serving, signer):
        return "a newer authority is trusted by now"
    return None
