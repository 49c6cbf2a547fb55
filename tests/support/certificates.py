"""Certificates as other issuers make them: any key type, any extensions."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from syncer.pki import KeyPair

CA = x509.BasicConstraints(ca=True, path_length=None)
UNENCRYPTED = serialization.NoEncryption()


def rsa_key(bits=2048):
    return rsa.generate_private_key(65537, bits)


def key_pem(key, form=serialization.PrivateFormat.PKCS8, encryption=UNENCRYPTED):
    return key.private_bytes(serialization.Encoding.PEM, form, encryption)


def certify(name, *extensions, key=None, signer=None, start=None, days=3650):
    """Self-signed without a signer. The key is P-256 unless given."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    signing_key = serialization.load_pem_private_key(signer.key, None) if signer else key
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    start = start or datetime.now(UTC) - timedelta(hours=1)
    builder = x509.CertificateBuilder(
        signer.certificate.subject if signer else subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
    )
    builder = builder.not_valid_before(start).not_valid_after(start + timedelta(days=days))
    for extension in extensions:
        builder = builder.add_extension(extension, critical=extension is CA)
    digest = hashes.SHA256() if hasattr(signing_key, "key_size") else None
    return KeyPair(builder.sign(signing_key, digest).public_bytes(serialization.Encoding.PEM), key_pem(key))


def for_hosts(*names):
    return x509.SubjectAlternativeName([x509.DNSName(name) for name in names])
