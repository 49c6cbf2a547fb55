"""Making certificates, and handing them to the ssl module."""

import ipaddress
import os
import ssl
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

CLOCK_SKEW = timedelta(hours=1)


@dataclass(frozen=True)
class KeyPair:
    """A certificate and its private key, as PEM."""

    cert: bytes
    key: bytes = field(repr=False)

    @property
    def certificate(self) -> x509.Certificate:
        return x509.load_pem_x509_certificate(self.cert)

    @property
    def hosts(self) -> set[str]:
        names = self.certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
        return {str(name.value) for name in names.value}


def issue(
    name: str,
    now: datetime,
    lifetime: timedelta,
    *,
    signer: KeyPair | None = None,
    hosts: Iterable[str] = (),
    groups: Iterable[str] = (),
) -> KeyPair:
    """Make a certificate for servers and clients; without a signer, make a CA."""
    key = ec.generate_private_key(ec.SECP256R1())
    signing_key = serialization.load_pem_private_key(signer.key, None) if signer else key
    if not isinstance(signing_key, ec.EllipticCurvePrivateKey):
        raise ValueError("the signer's key is not an elliptic-curve key")
    subject = x509.Name(
        [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
        + [x509.NameAttribute(NameOID.COMMON_NAME, name)]
    )
    is_ca = signer is None
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(signer.certificate.subject if signer else subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - CLOCK_SKEW)
        .not_valid_after(now + lifetime)
        .add_extension(x509.BasicConstraints(ca=is_ca, path_length=None), critical=True)
        .add_extension(x509.KeyUsage(True, False, False, False, False, is_ca, is_ca, False, False), True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signing_key.public_key()), False)
    )
    if signer:
        uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
        builder = builder.add_extension(x509.ExtendedKeyUsage(uses), critical=False)
    if names := [_host_name(host) for host in sorted(hosts)]:
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
    pem = serialization.Encoding.PEM
    return KeyPair(
        builder.sign(signing_key, hashes.SHA256()).public_bytes(pem),
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    )


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def load_into(context: ssl.SSLContext, pair: KeyPair) -> None:
    """The ssl module reads keys only from paths, so lend it a file that has no name on any disk."""
    in_memory = sys.platform == "linux"
    with os.fdopen(os.memfd_create("key"), "w+b") if in_memory else tempfile.TemporaryFile() as file:
        file.write(pair.cert + b"\n" + pair.key)
        file.seek(0)
        # The password keeps OpenSSL from prompting on the terminal for an encrypted key.
        context.load_cert_chain(f"/dev/fd/{file.fileno()}", password="")
