"""Making certificates, and handing them to the ssl module."""

import contextlib
import errno
import ipaddress
import os
import ssl
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from syncer import pem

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
        names = pem.extension(self.certificate, x509.SubjectAlternativeName) or ()
        return {str(name.value) for name in names if isinstance(name, x509.DNSName | x509.IPAddress)}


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
    signing_key = pem.private_key(signer.key) if signer else key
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
    )
    if signer:
        uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
        builder = builder.add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        # Copied, not computed: issuers derive the identifier in different ways, and it has to match.
        if signer_id := pem.extension(signer.certificate, x509.SubjectKeyIdentifier):
            builder = builder.add_extension(x509.AuthorityKeyIdentifier(signer_id.digest, None, None), False)
    if names := [_host_name(host) for host in sorted(hosts)]:
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
    digest = None if isinstance(signing_key, ed25519.Ed25519PrivateKey) else hashes.SHA256()
    encoding = serialization.Encoding.PEM
    return KeyPair(
        builder.sign(signing_key, digest).public_bytes(encoding),
        key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    )


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def load_into(context: ssl.SSLContext, pair: KeyPair) -> None:
    """The ssl module reads keys only from paths, so it gets /dev/fd paths, and no key touches a disk."""
    as_path = _memory_file if hasattr(os, "memfd_create") else _pipe
    # Two paths, because each can be read only once: on macOS, opening /dev/fd/N shares its offset.
    with as_path(pair.cert) as cert, as_path(pair.key) as key:
        # The password keeps OpenSSL from prompting on the terminal for an encrypted key.
        context.load_cert_chain(cert, key, password="")


@contextlib.contextmanager
def _memory_file(data: bytes) -> Iterator[str]:
    with os.fdopen(os.memfd_create("pem"), "wb") as file:
        file.write(data)
        file.flush()
        yield f"/dev/fd/{file.fileno()}"


@contextlib.contextmanager
def _pipe(data: bytes) -> Iterator[str]:
    """For macOS and conda-forge's Python, which have no memfd_create."""
    reading, writing = os.pipe()

    def feed() -> None:
        # OpenSSL stops reading once it has what it needs.
        with contextlib.suppress(BrokenPipeError), os.fdopen(writing, "wb") as pipe:
            pipe.write(data)

    feeder = threading.Thread(target=feed)  # a long chain does not fit in the pipe's buffer
    feeder.start()
    try:
        yield f"/dev/fd/{reading}"
    except OSError as error:
        # OpenSSL's harmless attempt to seek leaves errno set, and Python reports that for any later failure.
        if error.errno == errno.ESPIPE:
            raise ssl.SSLError("the key cannot be read, or is not the certificate's") from None
        raise
    finally:
        os.close(reading)
        feeder.join()
