"""Certificates and keys in PEM: reading those of others at a bounded cost, making ours, and loading them."""

import base64
import contextlib
import errno
import ipaddress
import os
import re
import ssl
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import InternalError, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

E = TypeVar("E", bound=x509.ExtensionType)
PrivateKey = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey

CLOCK_SKEW = timedelta(hours=1)
# What cryptography raises for a malformed certificate. It parses each part when that is first read.
MALFORMED = (
    ValueError,
    TypeError,
    KeyError,
    UnsupportedAlgorithm,
    x509.InvalidVersion,
    x509.DuplicateExtension,
    x509.UnsupportedGeneralNameType,
)
MAX_RSA_BITS = 8192  # every handshake signs on the event loop, and twice the size takes eight times as long
_CURVES = (ec.SECP256R1, ec.SECP384R1, ec.SECP521R1)
_BLOCK = re.compile(rb"-----BEGIN ([A-Z0-9 ]+)-----[^-]+-----END \1-----")
# How a PKCS #8 key starts if its algorithm is RSA, EC or Ed25519: a length, a version, and the OID.
_SUPPORTED_PKCS8 = re.compile(
    rb"\x30(?:[\x00-\x7f]|\x81.|\x82..)\x02\x01.\x30.\x06"
    rb"(?:\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01|\x07\x2a\x86\x48\xce\x3d\x02\x01|\x03\x2b\x65\x70)",
    re.DOTALL,
)
_UNSUPPORTED = "is not an unencrypted RSA, ECDSA (P-256, P-384, P-521) or Ed25519 key in PEM"


class BadKey(ValueError):
    """The message completes a sentence that begins "the key", and never quotes the key."""


def certificates(data: bytes) -> list[bytes]:
    return [block[0] + b"\n" for block in _BLOCK.finditer(data) if block[1] == b"CERTIFICATE"]


def keys(data: bytes) -> list[bytes]:
    return [block[0] + b"\n" for block in _BLOCK.finditer(data) if block[1].endswith(b"PRIVATE KEY")]


def extension(certificate: x509.Certificate, kind: type[E]) -> E | None:
    return next((found.value for found in certificate.extensions if isinstance(found.value, kind)), None)


def private_key(data: bytes, max_rsa_bits: int = MAX_RSA_BITS) -> PrivateKey:
    """The first key in `data`, if it is of a type that Kubernetes takes, and cheap to sign with."""
    block = next(iter(keys(data)), b"")
    try:
        # Validating an RSA key tests its primes, which takes seconds for a large one.
        key = _has_supported_type(block) and serialization.load_pem_private_key(
            block, None, unsafe_skip_rsa_key_validation=True
        )
    except (ValueError, TypeError, UnsupportedAlgorithm, InternalError):
        raise BadKey(_UNSUPPORTED) from None
    if isinstance(key, rsa.RSAPrivateKey):
        _check_rsa(key, max_rsa_bits)
        return key
    if isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, _CURVES):
        return key
    if isinstance(key, ed25519.Ed25519PrivateKey):
        return key
    raise BadKey(_UNSUPPORTED)


def _has_supported_type(block: bytes) -> bool:
    """Decided before loading, because merely loading a DSA or DH key does arithmetic of any size."""
    if block.startswith(b"-----BEGIN PRIVATE KEY"):
        return bool(_SUPPORTED_PKCS8.match(base64.b64decode(block.split(b"-----")[2])))
    return block.startswith((b"-----BEGIN RSA PRIVATE KEY", b"-----BEGIN EC PRIVATE KEY"))


def _check_rsa(key: rsa.RSAPrivateKey, max_bits: int) -> None:
    """Validation was skipped, so a small key could hold huge private numbers that make signing slow."""
    if key.key_size > max_bits:
        raise BadKey(f"is larger than the limit of {max_bits:,} bits")
    numbers = key.private_numbers()
    public, halves = numbers.public_numbers, (numbers.p, numbers.q, numbers.dmp1, numbers.dmq1, numbers.iqmp)
    if (
        max(halves).bit_length() > key.key_size // 2 + 64
        or numbers.p * numbers.q != public.n
        or numbers.d > public.n
        or public.e.bit_length() > 64
    ):
        raise BadKey("is a damaged RSA key")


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
        names = extension(self.certificate, x509.SubjectAlternativeName) or ()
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
    signing_key = private_key(signer.key) if signer else key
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
        if signer_id := extension(signer.certificate, x509.SubjectKeyIdentifier):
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
