"""Reading certificates and keys that somebody else made, at a bounded cost."""

import base64
import re
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import InternalError, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

E = TypeVar("E", bound=x509.ExtensionType)
PrivateKey = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey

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
