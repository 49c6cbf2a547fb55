"""The content of the webhook's Secret, and when each part is renewed. Later releases must read it.

`ca.crt` and `ca.key` hold the authorities in the same order, oldest first; `tls.crt` and `tls.key` the
serving pair. A new authority sits in `ca.crt` for a day before it signs, so every tenant trusts it by then.
"""

import contextlib
import re
import ssl
from collections.abc import Mapping
from datetime import datetime, timedelta

from cryptography.exceptions import InvalidSignature

from syncer import pki
from syncer.pki import KeyPair

CA_LIFETIME = timedelta(days=3650)
SERVING_LIFETIME = timedelta(days=365)
_CA_RENEWED_BEFORE = 2 * SERVING_LIFETIME
_SERVING_RENEWED_BEFORE = SERVING_LIFETIME / 3
_TRUSTED_AFTER = timedelta(days=1)
_PEM = re.compile(rb"-----BEGIN [^\n]+\n.+?-----END [^\n]+\n?", re.DOTALL)


def is_usable(pair: KeyPair) -> bool:
    try:
        pki.load_into(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), pair)
    except ssl.SSLError:
        return False
    return True


def _signed(pair: KeyPair, authority: KeyPair) -> bool:
    with contextlib.suppress(ValueError, TypeError, InvalidSignature):
        pair.certificate.verify_directly_issued_by(authority.certificate)
        return True
    return False


def renewed(data: Mapping[str, bytes], host: str, now: datetime) -> dict[str, bytes]:
    """The same content, unless something is missing, damaged or near its end."""
    pairs = map(KeyPair, _PEM.findall(data.get("ca.crt", b"")), _PEM.findall(data.get("ca.key", b"")))
    authorities = [ca for ca in pairs if is_usable(ca) and ca.certificate.not_valid_after_utc > now]
    if not authorities or authorities[-1].certificate.not_valid_after_utc - now < _CA_RENEWED_BEFORE:
        authorities.append(pki.issue(f"class-syncer CA {now:%Y-%m-%d}", now, CA_LIFETIME))
    trusted = [ca for ca in authorities if now - ca.certificate.not_valid_before_utc > _TRUSTED_AFTER]
    signer = trusted[-1] if trusted else authorities[0]

    serving = KeyPair(data.get("tls.crt", b""), data.get("tls.key", b""))
    is_ours = is_usable(serving) and any(_signed(serving, ca) for ca in authorities)
    # Shards and replicas in an upgrade have other hosts, and must not undo each other.
    hosts = serving.hosts if is_ours else set()
    if (
        host not in hosts
        or serving.certificate.not_valid_after_utc - now < _SERVING_RENEWED_BEFORE
        or (trusted and not _signed(serving, signer))
    ):
        serving = pki.issue("class-syncer", now, SERVING_LIFETIME, signer=signer, hosts={*hosts, host})
    return {
        "ca.crt": b"".join(ca.cert for ca in authorities),
        "ca.key": b"".join(ca.key for ca in authorities),
        "tls.crt": serving.cert,
        "tls.key": serving.key,
    }
