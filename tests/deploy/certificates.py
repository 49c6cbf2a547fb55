"""A webhook certificate that the operator brings."""

from datetime import UTC, datetime, timedelta

from syncer import pki


def own_certificate(host, days):
    """The three files, as cert-manager names them."""
    now, lifetime = datetime.now(UTC), timedelta(days=days)
    authority = pki.issue("own-ca", now, lifetime)
    pair = pki.issue("own", now, lifetime, signer=authority, hosts=[host])
    return {"ca.crt": authority.cert.decode(), "tls.crt": pair.cert.decode(), "tls.key": pair.key.decode()}
